"""Keep AutoPrimeNet at work beside `prp run`, on a thread that no computation waits for."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from prp.errors import PrpError
from prp.files.gimps import primeini
from prp.files.gimps.sent import LOG_NAME
from prp.files.gimps.workpaths import find_work_paths
from prp.files.textfile import TextFile
from prp.primenet.membership import (
    Debts,
    Membership,
    end_membership,
    read_debts,
    read_membership,
    turn_lock,
)
from prp.running.context import Context
from prp.system.stopping import Stop, Stopped
from prp.units import format_duration
from prp.worktypes.table import looks_like_work

LOOK_SECONDS = 5.0  # between looks at the folder
SHORTEST_PAUSE_SECONDS = 60.0  # between rounds. It doubles with each failure in a row.
CHECK_IN_SECONDS = 3600.0  # AutoPrimeNet promises the server a report this often

log = logging.getLogger(__name__)


def _lacks_work(folder: Path, membership: Membership) -> bool:
    work_files = (paths.work_file for paths in find_work_paths(folder, membership.layout))
    lines = sum(looks_like_work(line) for path in work_files for line in TextFile(path).lines)
    return lines < membership.workers and not membership.leaving


class _Supervisor:
    def __init__(self, folder: Path, stop: Stop) -> None:
        self._folder, self._stop = folder, stop
        self._turn = turn_lock(folder)
        self._checked_in_at = -math.inf  # by the calendar, since a laptop's sleep counts too
        self._pause_seconds = 0.0  # after the last failure, or 0 after a success
        self._shown_errors: set[str] = set()
        self.has_left = False

    def _show_error(self, error: str) -> None:
        """An outage repeats the same few errors, so show each once while it lasts."""
        level = logging.DEBUG if error in self._shown_errors else logging.WARNING
        log.log(level, "AutoPrimeNet: %s.", error)
        self._shown_errors.add(error)

    def _run_round(self, membership: Membership, before: Debts, is_full: bool) -> str | None:
        """Give what went wrong, if anything did."""
        this_round = membership.client(self._folder, self._stop).run(
            *(() if is_full else ("--upload-proofs",)),  # this only sends what is finished
            takes_work=not membership.leaving,
            on_error=self._show_error,
        )
        if this_round.exit_status:
            return f"AutoPrimeNet has ended with status {this_round.exit_status}."
        primeini.keep_a_copy(self._folder)
        if not this_round.errors:
            self._shown_errors.clear()
        if this_round.was_cut_off:
            return "The connection to PrimeNet has failed."
        if is_full:
            self._checked_in_at = time.time()
        after = read_debts(self._folder, membership.layout)
        stuck = Debts(0, before.results & after.results, before.proofs & after.proofs)
        if stuck:
            return f"AutoPrimeNet still has {stuck}."
        has_got_nothing = (
            after.assignments <= before.assignments and after.results <= before.results
        )
        if is_full and has_got_nothing and _lacks_work(self._folder, membership):
            return "PrimeNet has given no work."
        return None

    def _pause_after(self, failure: str) -> float:
        doubled = max(2 * self._pause_seconds, SHORTEST_PAUSE_SECONDS)
        self._pause_seconds = min(doubled, CHECK_IN_SECONDS)
        log.warning(
            "%s Nothing is lost: prp goes on, and tries again in %s. %s has the details.",
            failure,
            format_duration(self._pause_seconds),
            LOG_NAME,
        )
        return self._pause_seconds

    def _has_the_turn(self) -> bool:
        """Of several runs in a folder, one has it. Another takes over when that one ends."""
        with suppress(filelock.Timeout):
            if not self._turn.is_locked:
                self._turn.acquire()
        return self._turn.is_locked

    def _step(self) -> float:
        """Start a round if one is due. Give the seconds until the next look."""
        membership = read_membership(self._folder)
        if membership is None:
            log.info("This folder has left GIMPS, so this run ends.")
            self.has_left = True
            return 0
        if not self._has_the_turn():
            return LOOK_SECONDS
        debts = read_debts(self._folder, membership.layout)
        if membership.leaving and not debts:
            end_membership(self._folder)
            log.info("Every assignment is finished and sent.")
            return 0
        is_check_in_due = abs(time.time() - self._checked_in_at) >= CHECK_IN_SECONDS
        is_full = is_check_in_due or _lacks_work(self._folder, membership)
        if not (is_full or debts.results or debts.proofs):
            return LOOK_SECONDS
        if failure := self._run_round(membership, debts, is_full):
            return self._pause_after(failure)
        if self._pause_seconds:
            log.info("AutoPrimeNet works again.")
        self._pause_seconds = 0
        return 0 if membership.leaving else SHORTEST_PAUSE_SECONDS

    def supervise(self) -> None:
        with suppress(Stopped):
            while not self.has_left:
                try:
                    seconds = self._step()
                except (PrpError, OSError) as error:
                    seconds = self._pause_after(str(error))
                self._stop.raise_if_requested()
                self._stop.sleep(seconds)
        self._turn.release()


@contextmanager
def supervising(folder: Path, context: Context) -> Iterator[Context]:
    """Run AutoPrimeNet until the block ends. The new context stops once the folder has left."""
    is_over = threading.Event()
    supervisor = _Supervisor(folder, Stop().or_when(is_over.is_set))
    thread = threading.Thread(target=supervisor.supervise, daemon=True)
    thread.start()
    try:
        yield context.stopping_when(lambda: supervisor.has_left)
    finally:
        is_over.set()
        thread.join()
