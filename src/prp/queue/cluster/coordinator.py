"""Hand each task of a queue to the next free worker, and deliver the outcomes."""

import logging
import math
import secrets
import time
from collections import defaultdict
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock
from distributed import Client, KilledWorker, wait

from prp.errors import DeviceError, InputError, PrpError, SkippedError, StorageError
from prp.files.taskfolder import BusyError
from prp.queue.cluster.roster import Member, Roster
from prp.queue.cluster.worker import Keeper, Survey, perform, survey
from prp.queue.cluster.workers import Worker, write_workers
from prp.queue.control import request_skip
from prp.queue.worklist import FAILURES_IN_A_ROW, MAKES_WAY, POLL_SECONDS, Queue
from prp.running.context import Context
from prp.system.disk import delete, explaining, make_subfolder
from prp.version import __version__
from prp.worktypes.task import Assignment

_REFUSED_SECONDS = 60.0  # with --wait, a task that could not start is tried again after this long
_ANSWER_SECONDS = 30.0

log = logging.getLogger(__name__)


@dataclass
class _Setbacks:
    """What has gone wrong with one assignment so far."""

    not_before: float = 0.0  # when it may be tried again
    refusal: str | None = None  # why it could not start
    failed_on: list[tuple[str, str]] = field(default_factory=list)  # hardware that gave an error
    lost_workers: int = 0


class Coordinator:
    def __init__(self, client: Client, queue: Queue, context: Context, waits: bool) -> None:
        self._client, self._queue, self._waits = client, queue, waits
        self._settings, self._stop, self._run = context.settings, context.stop, context.run
        self._roster = Roster(context.settings.options)
        self._setbacks: dict[Assignment, _Setbacks] = defaultdict(_Setbacks)
        self._said_no_workers = self._said_empty = False

    def _survey(self, addresses: list[str]) -> dict[str, Survey]:
        """Ask new workers about themselves, while holding locks that they should be able to see."""
        with ExitStack() as held:
            locked: list[Path] = []
            for folder in self._queue.folders():
                path = folder / "checkpoints" / f"survey-{secrets.token_hex(8)}.lock"
                make_subfolder(path.parent)
                held.callback(delete, [path])
                with explaining("lock", path):
                    held.enter_context(filelock.FileLock(path))
                locked.append(path)
            options = self._settings.options
            answers = self._client.run(
                survey, locked, __version__, options, workers=addresses, on_error="return"
            )
        surveys = {}
        for address, answer in answers.items():
            if not isinstance(answer, Survey):
                problem = f"cannot run prp ({answer!r})"
                answer = Survey(address, host="", cores=0, gpus={}, wish="cpu", problem=problem)
            surveys[address] = answer
        return surveys

    def _update_roster(self) -> None:
        """Drop the workers that have gone, and enrol the new ones."""
        if self._client.status != "running":
            raise ConnectionError("the connection was lost")
        present, members = self._client.nthreads().keys(), self._roster.members
        for address in members.keys() - present:
            member = members.pop(address)
            log.warning("The %s has gone.", member)
            if member.assignment:
                member.future.cancel()
                self._lost(member, member.assignment)
        if new := list(present - members.keys()):
            self._roster.enrol(self._survey(new))

    def _lost(self, member: Member, assignment: Assignment) -> None:
        """Another worker will go on from the checkpoint, unless the task seems to kill workers."""
        self._roster.failed(member, assignment)
        self._setbacks[assignment].lost_workers += 1
        if self._setbacks[assignment].lost_workers >= FAILURES_IN_A_ROW:
            self._set_aside(assignment, f"{FAILURES_IN_A_ROW} workers were lost.")

    def _set_aside(self, assignment: Assignment, reason: str) -> None:
        del self._setbacks[assignment]  # if it comes back after a pause, any worker may try it
        self._queue.set_aside.failed(assignment, DeviceError(reason))

    def _failed(self, member: Member, assignment: Assignment, error: PrpError) -> None:
        setbacks = self._setbacks[assignment]
        if isinstance(error, BusyError):
            setbacks.not_before = time.monotonic() + POLL_SECONDS
        elif isinstance(error, InputError):
            setbacks.refusal = str(error)
            setbacks.not_before = time.monotonic() + _REFUSED_SECONDS if self._waits else math.inf
        elif isinstance(error, DeviceError):
            log.warning("The %s failed the %s: %s", member, assignment.task, error)
            setbacks.failed_on.append(member.hardware)
            self._roster.failed(member, assignment)
        elif isinstance(error, SkippedError):
            self._queue.set_aside.skipped(assignment, error)
        else:
            raise error

    def _collect(self) -> bool:
        """Take the answers of the workers that have ended a task. Give whether there were any."""
        ended = [member for member in self._roster.busy() if member.future.done()]
        for member in ended:
            assignment, member.assignment = member.assignment, None
            urgent, member.makes_way_for = member.makes_way_for, None
            assert assignment
            try:
                answer = member.future.result(timeout=_ANSWER_SECONDS)
            except (CancelledError, KilledWorker, TimeoutError):
                member.future.cancel()  # if the task did finish, its outcome is on the disk
                continue
            if urgent and isinstance(answer, SkippedError):
                log.info(MAKES_WAY, assignment.task, urgent.task)
            elif isinstance(answer, PrpError):
                self._failed(member, assignment, answer)
            elif answer:
                self._roster.succeeded(member)
            else:
                member.unfit = "is stopping"
        return bool(ended)

    def _running(self) -> list[Assignment]:
        return [member.assignment for member in self._roster.busy() if member.assignment]

    def _workers_on(self, work_file: Path) -> int:
        return sum(one.paths.work_file == work_file for one in self._running())

    def _make_way(self) -> None:
        """If a task that goes first has found no free worker, have one leave its task for now."""
        if any(one.task.goes_first for one in self._running()):  # that worker is soon free
            return
        member = next((member for member in self._roster.busy() if member.makes_way_for), None)
        if member is None and (urgent := self._queue.next_interruption()):
            setbacks = self._setbacks[urgent]
            setbacks.not_before = 0  # it may have been refused before its inputs came
            able = [one for one in self._roster.fit() if one.hardware not in setbacks.failed_on]
            if all(one.assignment for one in able):
                # A task whose line has been deleted would never be taken up again.
                keeps_its_line = self._queue.still_wanted
                member = next(
                    (m for m in able if m.assignment and keeps_its_line(m.assignment)), None
                )
            if member:
                member.makes_way_for = urgent
        if member and member.assignment:
            # Ask at every poll, since a task that is only just starting discards the request.
            with suppress(StorageError):  # its folder may not be there yet
                request_skip(member.assignment.task_folder.path)

    def _dispatch(self) -> bool:
        """Give tasks to the free workers. Give whether the queue holds any task that can run."""
        fit = self._roster.fit()
        free = [member for member in fit if not member.assignment]
        # Two lines may share a task folder, and must not run at once.
        taken = {one.task_folder.path for one in self._running()}
        has_work = False
        for assignment in self._queue.assignments(self._workers_on):
            setbacks = self._setbacks.get(assignment) or _Setbacks()
            too_soon = time.monotonic() < setbacks.not_before
            if too_soon and setbacks.refusal:
                self._queue.refuse(assignment, setbacks.refusal)
                continue
            failed_on = setbacks.failed_on
            failed_on_all = fit and all(member.hardware in failed_on for member in fit)
            if len(failed_on) >= FAILURES_IN_A_ROW or failed_on_all:
                self._set_aside(assignment, f"{len(failed_on)} devices have failed it.")
                continue
            has_work = True
            if not free:
                break
            member = next((member for member in free if member.hardware not in failed_on), None)
            if member and not too_soon and assignment.task_folder.path not in taken:
                self._start(member, assignment)
                setbacks.refusal = None
                free.remove(member)
                taken.add(assignment.task_folder.path)
        return has_work

    def _start(self, member: Member, assignment: Assignment) -> None:
        settings = replace(
            self._settings,
            options=self._roster.options_for(member),
            cross_check=self._settings.cross_check and not member.on_cpu,
        )
        member.future = self._client.submit(
            perform, assignment, settings, self._run, workers=[member.address], pure=False
        )
        member.assignment = assignment
        self._queue.take_turn(assignment)
        log.info("The %s goes to the %s.", assignment.task, member)

    def _describe(self, member: Member) -> Worker:
        state = "busy" if member.assignment else "idle"
        if member.unfit or self._roster.is_retired(member):
            state = "retired"
        return Worker(
            worker=member.survey.name,
            host=member.survey.host,
            device=member.device,
            state=state,
            task=str(member.assignment.task) if member.assignment else None,
        )

    def _publish(self, members: list[Member]) -> None:
        """Leave the list of workers for `prp status`."""
        write_workers(self._queue.folders()[0], [self._describe(member) for member in members])

    def _require_workers(self) -> None:
        members = self._roster.members.values()
        if not members:
            if not self._said_no_workers:
                log.info("Waiting for workers to join the scheduler.")
                self._said_no_workers = True
        elif self._client.cluster and all(member.unfit for member in members):
            raise DeviceError("Every worker has been stopped. The same command goes on.")
        elif all(map(self._roster.is_retired, members)):
            raise DeviceError("Every device keeps failing. The checkpoints are kept.")

    def _deliver_and_dispatch(self) -> bool:
        """Give whether any task is still running or waiting."""
        self._queue.deliver_finished()
        has_work = self._dispatch() or bool(self._roster.busy())
        self._make_way()
        self._publish(list(self._roster.members.values()))
        if has_work:
            self._require_workers()
        elif not self._said_empty:
            self._queue.say_empty(self._waits)
        self._said_empty = not has_work
        return has_work

    def _pause(self) -> None:
        """Wait a moment, or until a worker ends its task."""
        if futures := [member.future for member in self._roster.busy()]:
            with suppress(TimeoutError, CancelledError):
                wait(futures, timeout=0.2, return_when="FIRST_COMPLETED")
        else:
            self._stop.sleep(0.05)

    def _work_through(self) -> None:
        next_poll = 0.0
        while True:
            self._stop.raise_if_requested()
            some_ended = self._collect()
            poll_due = time.monotonic() >= next_poll
            if poll_due:
                self._update_roster()
                next_poll = time.monotonic() + POLL_SECONDS
            if some_ended or poll_due:
                has_work = self._deliver_and_dispatch()
                if not has_work and not self._waits:
                    self._queue.raise_if_work_is_left()
                    return
            self._pause()

    def run(self) -> None:
        client = self._client
        try:
            self._update_roster()
            for member in self._roster.members.values():
                if member.unfit:
                    raise StorageError(
                        f"The {member} {member.unfit}. Every worker needs prp {__version__}, and "
                        "the work folder at the same path, on storage with working locks."
                    )
            client.register_plugin(Keeper(catches_signals=client.cluster is not None))
            client.forward_logging("prp", logging.DEBUG)
            try:
                self._work_through()
            finally:
                self._publish([])
                if client.status == "running":
                    client.unregister_worker_plugin(Keeper.name)  # this saves every task
        except OSError as error:
            raise DeviceError(
                f"The scheduler is out of reach ({error}). The same command goes on."
            ) from error
