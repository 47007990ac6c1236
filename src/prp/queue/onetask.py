"""Compute one assignment. The command line, the queue and a cluster's workers all do it here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from prp.errors import PrpError, SkippedError, StorageError
from prp.files.foreign.owllog import SignsOfLife
from prp.files.foreign.prime95folder import require_prime95_stopped
from prp.files.gimps.worktodo import WorkFile
from prp.files.heartbeat import HeartbeatWriter
from prp.files.logfile import logging_to
from prp.queue.control import obeying_requests, skip_requested, withdraw_skip
from prp.queue.delivery import deliver_waiting, prepare_for_results
from prp.running.context import Context
from prp.running.progress import Listener, Progress
from prp.system.disk import change_stamp, make_folder, make_subfolder
from prp.system.stopping import Stopped
from prp.worktypes.result import Result
from prp.worktypes.table import lines_of_number
from prp.worktypes.task import Assignment, ReadyTask

GOES_ON = "It goes on, so that no work is thrown away. `prp skip` saves it and takes the next task."

log = logging.getLogger(__name__)


class _LineWatch:
    """Notices when the line of a running task leaves its work file."""

    def __init__(self, assignment: Assignment) -> None:
        self._task, self._path = assignment.task, assignment.paths.work_file
        self._was_there = True
        self._stamp = change_stamp(self._path)

    def _is_there(self) -> bool:
        lines = lines_of_number(WorkFile(self._path).lines, self._task.modulus)
        return any(self._task in line.tasks for _, line in lines)

    def look(self) -> None:
        """This is called often, so it reads the file only after a change."""
        stamp = change_stamp(self._path)
        if stamp == self._stamp:
            return
        self._stamp = stamp
        with suppress(PrpError):  # delivery will report a file that cannot be read
            is_there = self._is_there()
            if self._was_there and not is_there:
                log.warning("The line of the %s has left %s. %s", self._task, self._path, GOES_ON)
            self._was_there = is_there


class _Reporter(Listener):
    """Passes progress on to `prp status`. For a work line, it also watches that line's files."""

    def __init__(self, assignment: Assignment, heartbeat: HeartbeatWriter) -> None:
        self._heartbeat, self._has_line = heartbeat, assignment.line is not None
        self._signs_of_life = SignsOfLife(assignment.paths.progress_log, assignment.task.modulus)
        self._line_watch = _LineWatch(assignment)

    def on_progress(self, progress: Progress) -> None:
        stage = progress.stage
        self._heartbeat.update(stage, progress.iteration, progress.total, progress.ms_per_iter)
        if self._has_line:
            self._signs_of_life.note(stage)
            self._line_watch.look()

    def on_pause(self, reason: str | None) -> None:
        self._heartbeat.update_pause(reason)


def compute(assignment: Assignment, context: Context, ready: ReadyTask | None = None) -> Result:
    """Run the task. The caller holds the lock on its folder, and may have chosen its hardware.

    Unless the result's status is "stopped", an outcome then waits there for delivery.
    """
    task, folder = assignment.task, assignment.task_folder
    if assignment.takes_over:
        require_prime95_stopped(folder.work_folder)
    ready = ready or assignment.choose_hardware(context.settings)
    line = assignment.line.text if assignment.line else None
    heartbeat = HeartbeatWriter(folder.path, str(task), ready.hardware, line)
    withdraw_skip(folder.path)  # such a request was meant for an earlier run
    if assignment.line:
        context = context.stopping_when(partial(skip_requested, folder.path))
    result = None
    with heartbeat.running(), suppress(Stopped):
        log.info("Working on the %s.", task)
        result = ready.run(context.with_listener(_Reporter(assignment, heartbeat)))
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


def compute_and_deliver(assignment: Assignment, context: Context) -> Result:
    """Run a task that was given on the command line, or through the API."""
    ready = assignment.choose_hardware(context.settings)  # bad input must leave no files
    folder = assignment.task_folder
    with (
        keeping_a_log(folder.work_folder),
        folder.locked(),
        obeying_requests(folder.work_folder, context) as context,
    ):
        prepare_for_results([assignment.paths])
        earlier = deliver_waiting(folder, [assignment.paths], context.stop)
        if earlier and earlier.task == assignment.task.key:
            return earlier.result
        make_subfolder(folder.path)  # a delivery removes it
        result = compute(assignment, context, ready)
        delivered = deliver_waiting(folder, [assignment.paths], context.stop)
        if delivered is None and result.status != "stopped":
            raise StorageError(
                f"The result was damaged in {folder.path}, and is not reported. "
                "The same command gives it again, from the checkpoints."
            )
        log_if_stopped(result)
        return result
