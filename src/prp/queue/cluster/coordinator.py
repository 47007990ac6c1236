"""Hand each task of a queue to the next free worker, and deliver the outcomes."""

import logging
import secrets
import time
from collections import defaultdict
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import filelock
from distributed import Client, KilledWorker, wait

from prp.errors import DeviceError, InputError, PrpError, StorageError
from prp.files.store import BusyError
from prp.files.workers import Worker, write_workers
from prp.queue.cluster.roster import Member, Roster
from prp.queue.cluster.worker import Keeper, Survey, perform, survey
from prp.queue.worklist import FAILURES_IN_A_ROW, POLL_SECONDS, Queue
from prp.running.order import Order
from prp.running.task import Setup
from prp.system.disk import delete, explaining, make_folder
from prp.version import __version__

_REFUSED_SECONDS = 60.0  # before a line that could not start is tried again, with --wait
_ANSWER_SECONDS = 30.0

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, client: Client, queue: Queue, setup: Setup, waits: bool) -> None:
        self._client, self._queue, self._setup, self._waits = client, queue, setup, waits
        self._roster = Roster(setup.options)
        self._not_before: dict[Order, float] = {}
        self._refusals: dict[Order, str] = {}
        self._failed_on: dict[Order, list[tuple[str, str]]] = defaultdict(list)  # with an error
        self._losses: dict[Order, int] = defaultdict(int)
        self._said: set[str] = set()

    def _survey(self, addresses: list[str]) -> dict[str, Survey]:
        with ExitStack() as held:
            locked: list[Path] = []
            for folder in self._queue.folders():
                locked.append(folder / "checkpoints" / f"survey-{secrets.token_hex(8)}.lock")
                make_folder(locked[-1].parent)
                held.callback(delete, locked[-1:])
                with explaining("lock", locked[-1]):
                    held.enter_context(filelock.FileLock(locked[-1]))
            arguments = locked, __version__, self._setup.options
            answers = self._client.run(survey, *arguments, workers=addresses, on_error="return")
        return {
            address: answer
            if isinstance(answer, Survey)
            else Survey(address, "", 0, {}, "cpu", f"cannot run prp ({answer!r})")
            for address, answer in answers.items()
        }

    def _muster(self) -> None:
        if self._client.status != "running":
            raise ConnectionError("the connection was lost")
        present, members = self._client.nthreads(), self._roster.members
        for address in members.keys() - present:
            member = members.pop(address)
            log.warning("The %s has gone.", member)
            if member.order:
                member.future.cancel()
                self._lost(member, member.order)
        if new := list(present.keys() - members):
            self._roster.enrol(self._survey(new))

    def _lost(self, member: Member, order: Order) -> None:
        """Another worker goes on from its checkpoint, unless the task itself seems to kill them."""
        self._roster.failed(member)
        self._losses[order] += 1
        if self._losses[order] >= FAILURES_IN_A_ROW:
            self._queue.give_up(order, DeviceError(f"{FAILURES_IN_A_ROW} workers were lost."))

    def _failed(self, member: Member, order: Order, error: PrpError) -> None:
        if isinstance(error, BusyError):
            self._not_before[order] = time.monotonic() + POLL_SECONDS
        elif isinstance(error, InputError):
            self._refusals[order] = str(error)
            self._not_before[order] = time.monotonic() + (_REFUSED_SECONDS if self._waits else 1e9)
        elif isinstance(error, DeviceError):
            log.warning("The %s failed the %s: %s", member, order.task, error)
            self._failed_on[order].append(member.hardware)
            self._roster.failed(member)
        else:
            raise error

    def _collect(self) -> bool:
        """Take in what workers have ended, and give whether there was any."""
        ended = [m for m in self._roster.members.values() if m.order and m.future.done()]
        for member in ended:
            order, future, member.order = member.order, member.future, None
            assert order
            try:
                answer = future.result(timeout=_ANSWER_SECONDS)
            except (CancelledError, KilledWorker, TimeoutError):  # its outcome is on disk, if any
                future.cancel()
                continue
            if isinstance(answer, PrpError):
                self._failed(member, order, answer)
            elif answer:
                self._roster.succeeded(member)
            else:
                member.unfit = "is stopping"
        return bool(ended)

    def _dispatch(self) -> bool:
        """Give work to the free workers, and tell whether any more is left to give."""
        fit, left = self._roster.fit(), False
        free = [member for member in fit if not member.order]
        taken = {m.order.store.folder for m in self._roster.members.values() if m.order}
        for order in self._queue.orders():
            assert order.line
            resting, failures = (
                time.monotonic() < self._not_before.get(order, 0),
                self._failed_on.get(order, []),
            )
            if resting and order in self._refusals:
                self._queue.refuse(order.desk.work, order.line.text, self._refusals[order])
                continue
            if len(failures) >= FAILURES_IN_A_ROW or (
                fit and all(m.hardware in failures for m in fit)
            ):
                self._queue.give_up(order, DeviceError(f"{len(failures)} devices have failed it."))
                continue
            left = True
            if not free:
                break
            member = next((m for m in free if m.hardware not in failures), None)
            if member and not resting and order.store.folder not in taken:
                self._start(member, order)
                free.remove(member)
                taken.add(order.store.folder)
        return left

    def _start(self, member: Member, order: Order) -> None:
        settings = self._setup.settings
        settings = replace(settings, cross_check=settings.cross_check and not member.on_cpu)
        arguments = order, self._roster.options_for(member), settings
        member.future = self._client.submit(
            perform, *arguments, workers=[member.address], pure=False
        )
        member.order = order
        self._refusals.pop(order, None)
        log.info("The %s goes to the %s.", order.task, member)

    def _publish(self, running: bool) -> None:
        def state(member: Member) -> str:
            if member.unfit or self._roster.is_retired(member):
                return "retired"
            return "busy" if member.order else "idle"

        workers = [
            Worker(
                m.survey.name,
                m.survey.host,
                m.device,
                state(m),
                str(m.order.task) if m.order else None,
            )
            for m in self._roster.members.values()
        ]
        write_workers(self._queue.folders()[0], workers if running else [])

    def _futures(self) -> list[object]:
        return [member.future for member in self._roster.members.values() if member.order]

    def _require_workers(self) -> None:
        members = self._roster.members.values()
        if self._client.cluster and members and all(member.unfit for member in members):
            raise DeviceError("Every worker has been stopped. The same command goes on.")
        if members and all(map(self._roster.is_retired, members)):
            raise DeviceError("Every device keeps failing. The checkpoints are kept.")
        if not members and self._is_news("no workers"):
            log.info("Waiting for workers to join the scheduler.")

    def _is_news(self, topic: str) -> bool:
        news = topic not in self._said
        self._said.add(topic)
        return news

    def _work_through(self) -> None:
        due = 0.0
        while True:
            self._setup.stop.raise_if_requested()
            if self._collect() or time.monotonic() >= due:
                if time.monotonic() >= due:
                    self._muster()
                    due = time.monotonic() + POLL_SECONDS
                self._queue.deliver_finished()
                left = self._dispatch()
                self._publish(running=True)
                if left or self._futures():
                    self._require_workers()
                    self._said.discard("empty")
                elif self._is_news("empty"):
                    self._queue.say_empty(self._waits)
                    if not self._waits:
                        return self._queue.end()
            if futures := self._futures():
                with suppress(TimeoutError, CancelledError):
                    wait(futures, timeout=0.2, return_when="FIRST_COMPLETED")
            else:
                self._setup.stop.sleep(0.05)

    def run(self) -> None:
        client = self._client
        try:
            self._muster()
            for member in self._roster.members.values():
                if member.unfit:
                    raise StorageError(
                        f"The {member} {member.unfit}. Every worker needs prp {__version__}, and "
                        "the work folder at the same path, on storage with working locks."
                    )
            client.register_plugin(Keeper(heeds_signals=client.cluster is not None))
            client.forward_logging("prp", logging.INFO)
            try:
                self._work_through()
            finally:
                self._publish(running=False)
                if client.status == "running":  # the plugin's end has every task saved
                    client.unregister_worker_plugin(Keeper.name)
        except OSError as error:
            raise DeviceError(
                f"The scheduler is out of reach ({error}). The same command goes on."
            ) from error
