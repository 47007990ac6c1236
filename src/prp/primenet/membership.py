"""A folder's part in GIMPS: joining, what it still owes PrimeNet, and leaving."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from prp.errors import InputError, NetworkError, StorageError
from prp.files.gimps import primeini
from prp.files.gimps.primeini import PrimeIni, ini_path
from prp.files.gimps.sent import record_what_prime95_sent, unsent_lines
from prp.files.gimps.sharedlock import shared_lock
from prp.files.gimps.workpaths import TRIAL_LAYOUTS, WorkPaths, find_work_paths
from prp.files.records import Count, read_record, write_record
from prp.files.textfile import TextFile
from prp.primenet.client import Client, Round
from prp.primenet.download import VERSION
from prp.primenet.proposal import Machine, Work
from prp.system.disk import (
    append_line,
    delete,
    explaining,
    make_subfolder,
    read_if_present,
    replace_file,
)
from prp.system.stopping import Stop
from prp.units import counted

BUSY_PAUSES = (10.0, 30.0)  # seconds, before each further try to register
_RECORD_VERSION = 1
_RECORD_NAME = "joined.json"
_MODES = ("prpll", "gpuowl", "mlucas", "prmers", "cudalucas", "mfaktc", "mfakto")  # in prime.ini
_ASSIGNED_LINE = re.compile(r"\s*\w[^#]*=\s*[0-9A-Fa-f]{32},")
_BUSY, _NO_SUCH_USER = "PrimeNet error 3:", "PrimeNet error 21:"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Membership:
    """joined.json. While a folder has one, `prp run` keeps AutoPrimeNet at work there."""

    script: str  # AutoPrimeNet's path, which may be relative to the folder
    layout: str  # whose file names are used, which is also AutoPrimeNet's mode
    workers: Count
    leaving: bool = False  # whether to take no more work

    def save(self, folder: Path) -> None:
        write_record(folder / _RECORD_NAME, _RECORD_VERSION, self)

    def client(self, folder: Path, stop: Stop) -> Client:
        return Client(folder, folder / self.script, stop)


def read_membership(folder: Path) -> Membership | None:
    return read_record(folder / _RECORD_NAME, _RECORD_VERSION, Membership, "Run `prp join` again.")


def end_membership(folder: Path) -> None:
    delete([folder / _RECORD_NAME])


def turn_lock(folder: Path) -> filelock.BaseFileLock:
    """Whichever prp holds this lock is the only one that may start AutoPrimeNet."""
    make_subfolder(folder / "checkpoints")
    return filelock.FileLock(folder / "checkpoints" / "primenet.lock", timeout=0)


@contextmanager
def _taking_the_turn(folder: Path) -> Iterator[None]:
    lock = turn_lock(folder)
    with explaining("lock", Path(lock.lock_file)):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise StorageError(
                f"Another prp is talking to PrimeNet in {folder}. End it with `prp stop`."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in TextFile(path).lines]


def _assigned_lines(path: Path) -> list[str]:
    return list(filter(_ASSIGNED_LINE.match, _lines(path)))


def _cert_files(folder: Path) -> list[Path]:
    """A Cert's line waits in such a file until its start value is downloaded."""
    return sorted(folder.glob("certwork*.txt"))


@dataclass(frozen=True)
class Debts:
    """What PrimeNet still expects from a folder."""

    assignments: int
    results: frozenset[str]
    proofs: frozenset[Path]

    def __bool__(self) -> bool:
        return bool(self.assignments or self.results or self.proofs)

    def __str__(self) -> str:
        parts = (
            (self.assignments, "assignment", "to finish"),
            (len(self.results), "result", "to send"),
            (len(self.proofs), "proof", "to upload"),
        )
        return ", ".join(f"{counted(count, noun)} {duty}" for count, noun, duty in parts if count)


def read_debts(folder: Path, layout: str) -> Debts:
    """Read the work files first: a task's result is written before its line goes."""
    all_paths = find_work_paths(folder, layout)
    work_files = [*_cert_files(folder), *(paths.work_file for paths in all_paths)]
    return Debts(
        assignments=sum(len(_assigned_lines(path)) for path in work_files),
        results=frozenset(unsent_lines(paths.results_file for paths in all_paths)),
        proofs=frozenset(all_paths[0].proof_folder.glob("*.proof")),
    )


def require_usual_files(folder: Path, layout: str, all_paths: list[WorkPaths]) -> None:
    """Refuse flags that would put results where AutoPrimeNet does not look."""
    used, usual = all_paths[0].results_file, find_work_paths(folder, layout)[0].results_file
    if used.resolve() != usual.resolve():
        raise InputError(
            f"Results would go to {used}, but AutoPrimeNet sends those in {usual}. Omit --pool, "
            f"--results and any --layout but {layout}, also in config.txt."
        )


def reported_workers(layout: str, workers: int) -> int:
    """AutoPrimeNet counts a worker for each work file, and only PRPLL's layout has several."""
    return workers if layout == "prpll" else 1


def _served_names(folder: Path, layout: str, workers: int) -> set[str]:
    """Name the work files and results files that AutoPrimeNet looks after."""
    if layout == "prpll":
        return {f"{kind}-{n}.txt" for kind in ("worktodo", "results") for n in range(workers)}
    paths = find_work_paths(folder, layout)[0]
    return {paths.work_file.name, paths.results_file.name}


def choose_layout(folder: Path, work: Work, workers: int) -> str:
    """Take the best layout in which no assignment that is already here would be forgotten."""
    if any("directory" in section for section in PrimeIni(ini_path(folder)).values()):
        raise InputError(
            f"{ini_path(folder)} has AutoPrimeNet serve other folders. Join in a new --dir."
        )
    in_use = {path.name for path in folder.glob("worktodo*.txt") if _assigned_lines(path)}
    for path in (*folder.glob("results.*txt"), *folder.glob("results-*.txt")):
        if any('"aid"' in line for line in unsent_lines([path])):
            in_use.add(path.name)
    for layout in work.layouts:
        if in_use <= _served_names(folder, layout, workers):
            return layout
    forgotten = min(in_use - _served_names(folder, work.layouts[0], workers))
    raise InputError(
        f"{folder / forgotten} holds assigned work, which AutoPrimeNet would no longer report with "
        "this --work and --workers. Finish that work first, or join in a new folder, with --dir."
    )


def _write_settings(folder: Path, layout: str, machine: Machine) -> None:
    """Flags would not do: their names differ between versions, and they cannot undo a mode."""
    ini = PrimeIni(ini_path(folder))
    for key in (*_MODES, "username"):  # a setting that is new to it makes AutoPrimeNet register
        ini.settings.pop(key, None)
    files = reported_workers(layout, machine.workers)
    # Left to itself, AutoPrimeNet takes 20 trial factoring assignments before it knows the speed.
    needs_count = files != machine.workers or layout in TRIAL_LAYOUTS
    values = {
        layout: True,
        "workfile": "worktodo.txt",
        "resultsfile": find_work_paths(folder, layout)[0].results_file.name,
        "CertWork": layout == "prpll",
        "NumWorkers": files,
        "num_cache": machine.workers if needs_count else 0,  # spare assignments
        "ComputerID": machine.name,
        "CpuBrand": machine.processor,
        "NumCores": machine.cores,
        "memory": machine.memory // 2**20,
        "Memory": machine.stage_2_memory // 2**20,
        "WorkerDiskSpace": round(machine.disk_per_worker / 2**30, 3),
        "version_check": False,  # it would ask other hosts, and about another program
    }
    ini.settings.update({key: str(value) for key, value in values.items()})
    ini.save()


def _has_error(this_round: Round, start: str) -> bool:
    return any(error.startswith(start) for error in this_round.errors)


def _cause(this_round: Round) -> str:
    silent_end = f"AutoPrimeNet ended with status {this_round.exit_status}"
    return this_round.errors[0] if this_round.errors else silent_end


def _ask_to_register(client: Client, user: str, work: Work, stop: Stop) -> Round:
    flags = f"--username={user}", f"--workpref={work.preference}"
    this_round = client.run(*flags, takes_work=False)
    for seconds in BUSY_PAUSES:
        if not (this_round.exit_status and _has_error(this_round, _BUSY)):
            break
        log.info("PrimeNet is busy. prp tries again in %.0f s.", seconds)
        stop.sleep(seconds)
        ini = PrimeIni(ini_path(client.folder))
        ini.settings.pop("username", None)
        ini.save()
        this_round = client.run(*flags, takes_work=False)
    return this_round


def _require_registration(folder: Path, user: str, this_round: Round) -> None:
    settings = PrimeIni(ini_path(folder)).settings
    is_registered = not this_round.exit_status and "ComputerGUID" in settings
    # AutoPrimeNet takes whichever user the server names in its answer.
    is_other_user = is_registered and settings.get("username", "").lower() != user.lower()
    if is_other_user or _has_error(this_round, _NO_SUCH_USER):
        raise InputError(
            f"PrimeNet does not know the user {user}. Check the spelling, make an account at "
            "https://www.mersenne.org/update/, or join as ANONYMOUS."
        )
    if is_registered:
        return
    if this_round.was_cut_off:
        cure = "Check the network, and run the same command again."
    elif _has_error(this_round, _BUSY):
        cure = "Run the same command again later."
    else:
        cure = f"See {folder / 'prp.log'}, and check that the script is AutoPrimeNet {VERSION}."
    raise NetworkError(f"This computer is not registered. {_cause(this_round)}. {cure}")


def register(
    folder: Path, script: Path, user: str, work: Work, layout: str, machine: Machine, stop: Stop
) -> Membership:
    """Give the membership, for the caller to save. After a failure, prime.ini is as it was."""
    is_inside = script.resolve().is_relative_to(folder.resolve())  # the folder can then be moved
    name = os.path.relpath(script.resolve(), folder.resolve()) if is_inside else script.resolve()
    membership = Membership(str(name), layout, machine.workers)
    client = membership.client(folder, stop)
    with _taking_the_turn(folder):
        with client.idle():
            earlier = read_if_present(ini_path(folder))
        try:
            record_what_prime95_sent(folder)
            _write_settings(folder, layout, machine)
            _require_registration(folder, user, _ask_to_register(client, user, work, stop))
        except BaseException:
            if earlier is None:
                delete([ini_path(folder)])
            else:
                replace_file(ini_path(folder), [earlier])
            raise
        primeini.keep_a_copy(folder)
        for name in _served_names(folder, layout, machine.workers):
            if name.startswith("worktodo"):
                with explaining("write", folder / name):
                    (folder / name).touch()
    return membership


def _unreserve(client: Client, work_files: list[Path], stop: Stop) -> Round:
    with client.idle(), shared_lock(work_files[0], stop):
        for path in _cert_files(client.folder):  # AutoPrimeNet gives back only what work files have
            for line in _assigned_lines(path):
                append_line(work_files[0], line)
            delete([path])
    before = {path: _lines(path) for path in work_files}
    try:
        return client.run("--unreserve-all", takes_work=False)
    finally:  # it also deletes the user's own lines, which have no assignment ID
        for path, lines in before.items():
            left = _lines(path)
            for line in lines:
                if line not in left and not _ASSIGNED_LINE.match(line):
                    append_line(path, line)


def give_back(folder: Path, membership: Membership, stop: Stop) -> None:
    """Send what is finished, return the other assignments, and leave. No task may be running."""
    client, last_round = membership.client(folder, stop), Round()
    with _taking_the_turn(folder):
        debts = read_debts(folder, membership.layout)
        if debts.results or debts.proofs:
            last_round = client.run("--upload-proofs", takes_work=False)
        if debts.assignments and not last_round.was_cut_off:
            work_files = [paths.work_file for paths in find_work_paths(folder, membership.layout)]
            unreserving = _unreserve(client, work_files, stop)
            last_round = last_round if last_round.errors else unreserving
    if debts := read_debts(folder, membership.layout):
        cure = f"Run the same command again later, or delete {_RECORD_NAME} to leave as it is."
        raise NetworkError(f"This folder still has {debts}. {_cause(last_round)}. {cure}")
    end_membership(folder)
