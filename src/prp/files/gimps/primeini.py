"""Edit prime.ini, which holds AutoPrimeNet's settings and this computer's ID at PrimeNet."""

import configparser
import io
import logging
import sys
from pathlib import Path

from prp.errors import InputError
from prp.system.disk import read_if_present, rename, replace_file
from prp.version import __version__

_SYSTEM = {"win32": "Windows64", "darwin": "Mac OS X 64-bit"}.get(sys.platform, "Linux64")

log = logging.getLogger(__name__)


def ini_path(folder: Path) -> Path:
    return folder / "prime.ini"


def _copy_path(folder: Path) -> Path:
    return folder / "checkpoints" / "prime.ini"


class PrimeIni(configparser.RawConfigParser):
    """A missing file has no settings."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.read_dict({"PrimeNet": {}, "Internals": {}})
        try:
            self.read_string((read_if_present(path) or b"").decode("utf-8-sig"))
        except (configparser.Error, UnicodeDecodeError) as error:
            reason = " ".join(str(error).split())[:120]
            raise InputError(f"{path} is damaged: {reason}. Correct it, or delete it.") from None
        self.settings = self["PrimeNet"]

    def optionxform(self, optionstr: str) -> str:
        """Letter case matters: `memory` is the machine's, and `Memory` is for stage 2."""
        return optionstr

    def name_prp(self) -> None:
        """Left alone, AutoPrimeNet would register the program whose file names prp uses."""
        self["Internals"]["program"] = f"prp {__version__}"
        # AutoPrimeNet changes `program` when it sends another program's result, but never this.
        self.settings["sw_version"] = f"{_SYSTEM},prp,v{__version__}"

    def save(self) -> None:
        text = io.StringIO()
        self.write(text)
        replace_file(self._path, [text.getvalue().encode()])


def _is_registered(path: Path) -> bool:
    try:
        return "ComputerGUID" in PrimeIni(path).settings
    except InputError:
        return False


def keep_a_copy(folder: Path) -> None:
    """AutoPrimeNet rewrites the file in place, so a kill or a power cut can empty it."""
    if _is_registered(ini_path(folder)):
        replace_file(_copy_path(folder), [read_if_present(ini_path(folder)) or b""])


def restore_if_lost(folder: Path) -> None:
    path, copy = ini_path(folder), read_if_present(_copy_path(folder))
    if copy and not _is_registered(path):
        if path.exists():
            rename(path, path.with_name(f"{path.name}.damaged"))
        replace_file(path, [copy])
        log.warning("%s was damaged or missing, so prp has put back its last good copy.", path)
