"""prime.txt and local.txt: the settings of Prime95."""

import re
from pathlib import Path

from prp.errors import PrpError
from prp.files.textfile import TextFile

# Prime95 moves the lines of local.txt into prime.txt, since its version 30.10.
_NAMES = ("prime.txt", "local.txt")


def read_settings(folder: Path) -> dict[str, str]:
    """Give the settings above the first section, by their keys in lower case."""
    settings = {}
    for name in _NAMES:
        try:
            lines = TextFile(folder / name).lines
        except PrpError:  # a file of this name may hold anything, such as the digits of a prime
            continue
        for line in lines:
            if line.lstrip().startswith("["):
                break
            key, _, value = line.partition("=")
            if value.strip() and "\0" not in value:
                settings[key.strip().lower()] = value.strip()
    return settings


def read_flags(folder: Path) -> dict[str, str]:
    """Give the values of prp's flags that Prime95's settings stand for."""
    settings = read_settings(folder)
    flags = {"--user": settings.get("v5userid"), "--computer": settings.get("computerid")}
    # The MiB may depend on the hour, as in "2048 during 7:30-23:30 else 8192". The least is safe.
    amounts = re.findall(r"(?:^|else )([0-9]{1,9})", settings.get("memory", ""), re.IGNORECASE)
    flags["--memory"] = min(amounts, key=int, default=None)
    return {flag: value for flag, value in flags.items() if value}
