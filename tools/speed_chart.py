"""Draw the README's table of speeds as docs/pictures/speed.svg.

    python -m tools.speed_chart

Each row has the cells: exponent, hardware, prp's time, and the peer's name followed by its time.
"""

from html import escape
from pathlib import Path

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "pictures" / "speed.svg"
OURS, THEIRS = "#2f81f7", "#7d8590"  # both show on a light page and on a dark one
WIDTH, ROW_HEIGHT, LONGEST_BAR = 720, 68, 480


def speed_rows(readme: str) -> list[list[str]]:
    section = readme.split("\n## Speed\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def _text(x: float, y: int, colour: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}">{escape(words, quote=False)}</text>'


def _bar(y: int, length: float, colour: str, label: str) -> str:
    bar = f'<rect x="8" y="{y}" width="{length:.0f}" height="15" rx="2" fill="{colour}"/>'
    return bar + _text(length + 16, y + 12, colour, label)


def chart(rows: list[list[str]]) -> str:
    """Scale each pair of bars by its slower one, since the rows' times are far apart."""
    parts = [
        _text(8, 18, THEIRS, "Time per iteration. Shorter is faster. Each pair has its own scale.")
    ]
    for index, (exponent, hardware, ours, peer) in enumerate(rows):
        name, theirs = peer.rsplit(" ", 1)
        top, scale = 50 + index * ROW_HEIGHT, LONGEST_BAR / max(float(ours), float(theirs))
        parts += [
            f'<g font-weight="bold">{_text(8, top, THEIRS, f"{hardware}: M{exponent}")}</g>',
            _bar(top + 7, float(ours) * scale, OURS, f"prp, {ours} ms"),
            _bar(top + 25, float(theirs) * scale, THEIRS, f"{name}, {theirs} ms"),
        ]
    size = f'width="{WIDTH}" height="{32 + len(rows) * ROW_HEIGHT}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def readme_chart() -> str:
    return chart(speed_rows((ROOT / "README.md").read_text("utf-8")))


if __name__ == "__main__":
    PICTURE.write_text(readme_chart(), "utf-8", newline="\n")
