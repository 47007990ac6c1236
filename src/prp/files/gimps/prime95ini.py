"""prime.txt and local.txt: the settings of Prime95."""

from collections import defaultdict
from pathlib import Path

from prp.errors import PrpError
from prp.files.textfile import TextFile

# Prime95 moves the lines of local.txt into prime.txt, since its version 30.10.
NAMES = ("prime.txt", "local.txt")
RESULTS_NAME = "results.json.txt"
_LARGEST_FILE = 2**20


def read_sections(folder: Path, names: tuple[str, ...] = NAMES) -> dict[str, dict[str, str]]:
    """Give each section's settings, with names in lower case. The first section's name is ""."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        try:
            lines = TextFile(folder / name, _LARGEST_FILE).lines
        except PrpError:  # a file of this name may hold anything, such as the digits of a prime
            continue
        section = ""
        for line in map(str.strip, lines):
            key, _, value = line.partition("=")
            if line.startswith("["):
                section = line.strip("[]").lower()
            elif value.strip() and "\0" not in value:
                sections[section][key.strip().lower()] = value.strip()
    return sections


def read_settings(folder: Path) -> dict[str, str]:
    """Give the settings above the first section, by their keys in lower case."""
    return read_sections(folder)[""]


def is_prime95s(folder: Path) -> bool:
    """Prime95 writes at least one of these settings when it first starts."""
    sections = read_sections(folder)
    return bool({"stresstester", "useprimenet"} & sections[""].keys() or sections["internals"])
