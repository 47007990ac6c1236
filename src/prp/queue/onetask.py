"""Compute one assignment. The command line, the queue and a cluster's workers all do it here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from prp.backends import Backend
from prp.errors import PrpError, SkippedError, StorageError
from prp.files.foreign.owllog import SignsOfLife
from prp.files.gimps.workpaths import find_work_paths
from prp.files.gimps.worktodo import WorkFile
from prp.files.heartbeat import HeartbeatWriter
from prp.files.logfile import logging_to
from prp.queue.control import obeying_requests, skip_requested, withdraw_skip
from prp.queue.delivery import deliver_waiting, prepare_for_results
from prp.running.driver import Driver
from prp.running.pausing import stop_or_pause
from prp.running.progress import Progress
from prp.running.settings import Settings
from prp.system.disk import NOWHERE, make_folder, make_subfolder
from prp.system.stopping import Stopped
from prp.units import require_count
from prp.worktypes.result import Result
from prp.worktypes.table import lines_of_number
from prp.worktypes.task import Assignment, Task

GOES_ON = "It goes on, so that no work is thrown away. `prp skip` saves it and takes the next task."

log = logging.getLogger(__name__)


class _LineWatch:
    """Notices when the line of a running task leaves its work file."""

    def __init__(self, assignment: Assignment) -> None:
        self._task, self._path = assignment.task, assignment.paths.work_file
        self._was_there = True
        self._stamp = self._read_stamp()

    def _read_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_mtime_ns, status.st_size
        return None

    def _is_there(self) -> bool:
        lines = lines_of_number(WorkFile(self._path).lines, self._task.modulus)
        return any(self._task in line.tasks for _, line in lines)

    def look(self) -> None:
        """This is called often, so it reads the file only after a change."""
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        with suppress(PrpError):  # delivery will report a file that cannot be read
            is_there = self._is_there()
            if self._was_there and not is_there:
                log.warning("The line of the %s has left %s. %s", self._task, self._path, GOES_ON)
            self._was_there = is_there


def _choose_backend(assignment: Assignment, settings: Settings) -> Backend:
    modulus = assignment.task.modulus
    require_count(settings.shift, "--shift", 0, modulus.exponent - 1)
    least_length = assignment.line.least_length if assignment.line else 0
    return settings.backend_for(modulus, least_length)


def _followed(assignment: Assignment, settings: Settings, heartbeat: HeartbeatWriter) -> Settings:
    """Pass progress on to `prp status`. For a work line, also heed AutoPrimeNet and `prp skip`."""
    signs_of_life = SignsOfLife(assignment.paths.progress_log, assignment.task.modulus)
    line_watch = _LineWatch(assignment)

    def on_progress(progress: Progress) -> None:
        heartbeat.update(progress.stage, progress.iteration, progress.total, progress.ms_per_iter)
        if assignment.line:
            signs_of_life.note(progress.stage)
            line_watch.look()
        settings.report(progress)

    def on_pause(reason: str | None) -> None:
        heartbeat.update_pause(reason)
        settings.report_pause(reason)

    stop = settings.stop
    if assignment.line:
        stop = stop.or_when(partial(skip_requested, assignment.task_folder.path))
    return replace(settings, on_progress=on_progress, on_pause=on_pause, stop=stop)


def compute(assignment: Assignment, settings: Settings, backend: Backend | None = None) -> Result:
    """Run the task. The caller holds the lock on its folder.

    Unless the result's status is "stopped", an outcome then waits there for delivery.
    """
    task, folder = assignment.task.with_inputs(assignment.paths.folder), assignment.task_folder
    backend = backend or _choose_backend(assignment, settings)
    line = assignment.line.text if assignment.line else None
    heartbeat = HeartbeatWriter(folder.path, str(task), str(backend), line)
    withdraw_skip(folder.path)  # such a request was meant for an earlier run
    result = None
    with heartbeat.running(), suppress(Stopped):
        log.info("Working on the %s.", task)
        driver = Driver(backend, _followed(assignment, settings, heartbeat), folder)
        stop_or_pause(driver.settings)
        result = task.run(assignment, driver)
    is_done = result is not None and result.status != "stopped"
    if not is_done and skip_requested(folder.path):
        withdraw_skip(folder.path)
        raise SkippedError(f"The {task} is saved and skipped.")
    if result is None:  # it was stopped before it had a state to report
        raise Stopped
    return result


@contextmanager
def keeping_a_log(folder: Path) -> Iterator[None]:
    """Copy messages to prp.log, and also the error that ends the command."""
    make_folder(folder)
    with logging_to(folder):
        try:
            yield
        except PrpError as error:
            log.error("%s", error)
            raise


def log_if_stopped(result: Result) -> None:
    if result.status == "stopped":
        log.info("The work is saved. The same command goes on.")


def compute_in_memory(task: Task, settings: Settings) -> Result:
    """Run a task without a work folder. After an error it goes back to a state that it has kept."""
    assignment = Assignment(task, find_work_paths(NOWHERE)[0])
    driver = Driver(_choose_backend(assignment, settings), settings, assignment.task_folder)
    return task.run(assignment, driver)


def compute_and_deliver(assignment: Assignment, settings: Settings) -> Result:
    """Run a task that was given on the command line, or through the API."""
    backend = _choose_backend(assignment, settings)  # refuses bad input before anything is written
    folder = assignment.task_folder
    with (
        keeping_a_log(folder.work_folder),
        folder.locked(),
        obeying_requests(folder.work_folder, settings) as settings,
    ):
        prepare_for_results([assignment.paths])
        earlier = deliver_waiting(folder, [assignment.paths], settings.stop)
        if earlier and earlier.task == assignment.task.key:
            return earlier.result
        make_subfolder(folder.path)  # a delivery removes it
        result = compute(assignment, settings, backend)
        delivered = deliver_waiting(folder, [assignment.paths], settings.stop)
        if delivered is None and result.status != "stopped":
            raise StorageError(
                f"The result was damaged in {folder.path}, and is not reported. "
                "The same command gives it again, from the checkpoints."
            )
        log_if_stopped(result)
        return result
