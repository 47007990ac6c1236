"""A folder that Prime95 has worked in: whether it still does, and what it has left unsent."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from prp.errors import PrpError, StorageError
from prp.files.gimps import prime95ini
from prp.files.gimps.proof import open_proof
from prp.files.gimps.sent import prime95s_lines, unsent_lines

_PROGRAM_NAME = re.compile("mprime|prime95", re.IGNORECASE)
_EXPONENT = re.compile(r'"exponent": ?([0-9]{1,10})')
# By the first letter of a savefile's name.
_OTHER_WORK = {"c": "Cert", "e": "ECM", "f": "trial factoring", "n": "P+1"}
_SAVEFILE_NAME = re.compile(rf"([{''.join(_OTHER_WORK)}])[0-9A-Z]{{3}}[0-9]{{4,7}}(_[0-9]+)?")
_CLOCK_SLACK = 2.0  # seconds; a process's start and a file's time come from different clocks


def _running_pid(folder: Path) -> int | None:
    """mprime keeps its process ID in its settings while it works. Prime95 on Windows does not."""
    noted = prime95ini.read_sections(folder)["internals"].get("pid")
    files = (folder / name for name in prime95ini.NAMES)
    noted_at = max((path.stat().st_mtime for path in files if path.exists()), default=0)
    for process in psutil.process_iter():
        try:
            facts = process.as_dict(["name", "cwd", "create_time", "status"])
        except (psutil.Error, OSError):  # it has just ended, or Windows will not describe it
            continue
        # After a crash, a later process may get the same ID.
        is_noted = (
            str(process.pid) == noted and (facts["create_time"] or 0) <= noted_at + _CLOCK_SLACK
        )
        has_the_name = bool(_PROGRAM_NAME.match(facts["name"] or ""))
        if facts["cwd"]:
            is_at_work = Path(facts["cwd"]) == folder.resolve() and (is_noted or has_the_name)
        else:  # the folder of another user's process cannot be seen
            is_at_work = is_noted and has_the_name and facts["status"] != psutil.STATUS_ZOMBIE
        if is_at_work:
            return process.pid
    return None


def require_prime95_stopped(folder: Path) -> None:
    if prime95ini.is_prime95s(folder) and (pid := _running_pid(folder)):
        raise StorageError(
            f"Prime95 is still running in {folder.absolute()}, as process {pid}. Exit it first: "
            "otherwise both programs would do the same work, and both would edit worktodo.txt."
        )


def unsent_results(folder: Path) -> list[str]:
    """Name the Mersenne numbers whose results neither Prime95 nor AutoPrimeNet has sent."""
    unsent = unsent_lines([folder / prime95ini.RESULTS_NAME])
    exponents = (_EXPONENT.search(line) for line in prime95s_lines(folder) if line in unsent)
    return [f"M{exponent[1]}" for exponent in exponents if exponent]


def unreadable_savefiles(folder: Path) -> list[str]:
    """Name the savefiles of the kinds of work that prp cannot take over, each with its kind."""
    names = (_SAVEFILE_NAME.fullmatch(path.name) for path in sorted(folder.iterdir()))
    return [f"{name[0]}: {_OTHER_WORK[name[1]]}" for name in names if name]


def unsent_proofs(folder: Path) -> list[Path]:
    """Prime95 removes a proof once it is uploaded. PrimeNet takes only a Mersenne number's."""
    found = []
    for path in sorted(folder.glob("p*.proof")):
        with suppress(PrpError):
            if open_proof(path).modulus.is_mersenne:
                found.append(path)
    return found
