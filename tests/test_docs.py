"""The manual's links lead somewhere, its chart is current, and its worked squaring is right."""

import re
from pathlib import Path

import numpy as np
import pytest

from prp import oracle
from tools import speed_chart

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_chart_shows_the_readmes_table():
    drawn = speed_chart.PICTURE.read_text("utf-8")
    assert drawn == speed_chart.readme_chart(), "Run: python -m tools.speed_chart"


def shown(label):
    """Give the numbers in that row of the tour's tables."""
    cells = re.search(rf"(?m)^\| {re.escape(label)} \|(.*)\|$", prose(ROOT / "docs/tour.md"))[1]
    return [complex(cell.replace(" ", "").replace("i", "j")) for cell in cells.split("|")]


def test_the_squaring_by_hand():
    starts, weights = oracle.word_starts(13, 4), oracle.word_weights(13, 4)
    roots, digits = oracle.roots_of_unity(2), np.real(shown("Digit")).astype(int)
    points = oracle.neighbour_points(digits * weights)
    matrix = oracle.columns(points, roots, 2)
    spectrum = oracle.prepare(matrix, roots, 2)
    squared = oracle.product(spectrum, spectrum, roots, 2, True)
    back = oracle.columns_back(squared, roots, 2)
    sums, _ = oracle.rounded(back.view(float) / (2 * weights))
    result, _ = oracle.balance(sums, starts, 1)
    carries = [0]
    for value, width in zip(sums, np.diff(starts), strict=True):
        carries.append(oracle.take_digit(value + carries[-1], width)[1])
    for label, values in {
        "Starts at bit": starts[:4],
        "Weight": weights,
        "Digit \N{MULTIPLICATION SIGN} weight": digits * weights,
        "The points": points,
        "After `columns`": matrix[:, 0, 0],
        "After `product`": squared[:, 0, 0],
        "After `columns_back`": back,
        "After `rounded`": sums,
        "Carry out": carries[1:],
        "After `balance`": result,
    }.items():
        assert shown(label) == list(np.round(values, 3)), label
    assert sum(digits << starts[:4]) == 1234
    assert sum(result << starts[:4]) == -770 and -770 % 8191 == 1234**2 % 8191 == 7421
