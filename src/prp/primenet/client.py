"""Run AutoPrimeNet for one round of exchanges with the server, and read what it prints."""

import logging
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
import filelock
import psutil

from prp.errors import InputError, StorageError
from prp.files.gimps import primeini
from prp.files.gimps.sent import LOG_NAME, keep_receipts
from prp.files.gimps.sharedlock import shared_lock
from prp.system.disk import delete, explaining, make_subfolder
from prp.system.helper import OWN_CONSOLE
from prp.system.stopping import Stop

GRACE_SECONDS = 3.0  # for a round to end by itself after prp has stopped
UNREACHABLE = "PrimeNet cannot be reached"
_LAUNCHER = Path(__file__).with_name("launcher.py")
# With --timeout 0 it ends after one round. Only with --debug does its log quote each result.
_ALWAYS = ("--timeout", "0", "--debug")
_MESSAGE = re.compile(r"\] +(DEBUG|INFO|WARNING|ERROR|CRITICAL): (.*)")
_NEWS = re.compile(r"Got assignment|Proof file .* successfully uploaded")
_NETWORK_ERROR = re.compile(r"\b(Connection|Proxy|SSL|ChunkedEncoding)Error:|Timeout:")
_SYSTEM_REASON = re.compile(r"\[(?:Errno|WinError|SSL:) [-\w]+\] ([^'\"()]+)")
_PROGRAM_NAME = re.compile(r"primenet(\.py|\.exe)?$", re.IGNORECASE)
_LOGS_OF_PRP = ("prp", "gpuowl")  # how their names start

log = logging.getLogger(__name__)


@dataclass
class Round:
    """How one run of AutoPrimeNet went. It may exit with status 0 after errors."""

    exit_status: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def was_cut_off(self) -> bool:
        return any(error.startswith(UNREACHABLE) for error in self.errors)


def _in_brief(error: str) -> str:
    """A network error quotes the whole request, which says nothing about the cause."""
    if not _NETWORK_ERROR.search(error):
        return error[:200].rstrip(".")
    reason = _SYSTEM_REASON.search(error)
    return f"{UNREACHABLE}: {reason[1].strip().rstrip('.')}" if reason else UNREACHABLE


def _follow(output: Iterable[str], on_error: Callable[[str], None]) -> str:
    """Pass on news and errors. Give the last line if it is no message, as after a crash."""
    last_words = ""
    for line in filter(None, (click.unstyle(line).strip() for line in output)):
        message = _MESSAGE.search(line)
        last_words = "" if message else line
        if message and message[1] in ("ERROR", "CRITICAL"):
            on_error(_in_brief(message[2]))
        elif message and _NEWS.match(message[2]):
            log.info("AutoPrimeNet: %s", message[2])
        elif message and message[1] == "WARNING":
            log.debug("AutoPrimeNet: %s", message[2])
    return last_words


def _keeps_its_log_in(process: psutil.Process, folder: Path) -> bool:
    with suppress(psutil.Error):
        paths = (Path(file.path) for file in process.open_files())
        logs = (path for path in paths if path.parent == folder and path.suffix == ".log")
        return any(not path.name.startswith(_LOGS_OF_PRP) for path in logs)
    return False


def _refuse_another_copy(folder: Path) -> None:
    """One that the user started holds no lock of prp's, but it keeps its log open."""
    for process in psutil.process_iter(["cmdline"]):
        is_named_so = any(map(_PROGRAM_NAME.search, process.info["cmdline"] or []))
        if is_named_so and _keeps_its_log_in(process, folder):
            raise StorageError(
                f"AutoPrimeNet is already running in {folder}, as process {process.pid}. "
                "Stop it: prp starts its own, and two would send results twice."
            )


class Client:
    """AutoPrimeNet in one folder."""

    def __init__(self, folder: Path, script: Path, stop: Stop) -> None:
        self.folder, self._script, self._stop = folder.resolve(), script.resolve(), stop
        self._lock_file = self.folder / "checkpoints" / "autoprimenet.lock"

    @contextmanager
    def idle(self) -> Iterator[None]:
        """Wait until no copy is running, and mend what a killed one left.

        The copy of a killed prp ends within seconds.
        """
        make_subfolder(self._lock_file.parent)
        lock = filelock.FileLock(self._lock_file, timeout=0.1)
        while not lock.is_locked:
            with explaining("lock", self._lock_file), suppress(filelock.Timeout):
                lock.acquire()
            if not lock.is_locked:
                self._stop.raise_if_requested()
        try:
            _refuse_another_copy(self.folder)
            self._clear_stale_locks()
            primeini.restore_if_lost(self.folder)
            yield
        finally:
            lock.release()

    def _clear_stale_locks(self) -> None:
        """AutoPrimeNet's locks are empty files. A killed prp's are cleared by taking them."""
        for lock in self.folder.glob("*.lck"):
            with suppress(FileNotFoundError):
                if lock.stat().st_size == 0:
                    delete([lock])
            with shared_lock(lock.with_suffix(""), self._stop):
                pass

    def _start(self, flags: Iterable[str]) -> "subprocess.Popen[str]":
        launcher = [sys.executable, "-P", "-X", "utf8", _LAUNCHER, self._lock_file, GRACE_SECONDS]
        script = [self._script, "--workdir", self.folder, *_ALWAYS, *flags]
        with explaining("start", self._script):
            return subprocess.Popen(
                [str(word) for word in (*launcher, *script)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                # Ctrl-C and a closing console are for prp, which then stops this process.
                start_new_session=True,
                creationflags=OWN_CONSOLE,
            )

    def _run_process(self, flags: Iterable[str], on_error: Callable[[str], None]) -> int:
        with self._start(flags) as process, ThreadPoolExecutor(1) as reader:
            assert process.stdin and process.stdout
            last_words = reader.submit(_follow, process.stdout, on_error)
            try:
                while not last_words.done():
                    self._stop.sleep(0.02)
            finally:
                process.stdin.close()  # on which the launcher stops it
        if process.returncode and last_words.result():
            on_error(_in_brief(last_words.result()))
        return process.returncode

    def run(
        self, *flags: str, takes_work: bool, on_error: Callable[[str], object] = log.debug
    ) -> Round:
        """Without flags, it sends results and progress, fetches work, and uploads proofs."""
        if not self._script.is_file():
            raise InputError(f"{self._script} is gone. Put it back, or run `prp join` again.")
        with self.idle():
            ini = primeini.PrimeIni(primeini.ini_path(self.folder))
            ini.name_prp()
            ini.settings["logfile"] = LOG_NAME
            ini.settings["QuitGIMPS"] = "0" if takes_work else "1"
            ini.save()
        this_round = Round()

        def note(error: str) -> None:
            this_round.errors.append(error)
            on_error(error)

        try:
            this_round.exit_status = self._run_process(flags, note)
        finally:
            with self.idle():
                self._report_receipts()
        return this_round

    def _report_receipts(self) -> None:
        for receipt in keep_receipts(self.folder):
            if receipt.credit is not None:
                log.info("PrimeNet has taken a result, for %g GHz-days of credit.", receipt.credit)
            else:
                log.warning(
                    "PrimeNet has refused a result (%s). It stays in the results file. If that "
                    "happens again, ask GIMPS whether it takes the results of prp.",
                    receipt.refusal,
                )
