"""The workers that a coordinator knows, each bound to a GPU or to a share of the cores."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

from prp.backends import Options
from prp.queue.cluster.worker import Survey
from prp.queue.worklist import FAILURES_IN_A_ROW
from prp.worktypes.task import Assignment

log = logging.getLogger(__name__)


@dataclass
class Member:
    address: str
    survey: Survey
    options: Options
    unfit: str | None  # why it gets no work
    assignment: Assignment | None = None  # the one that it is working on
    future: Any = None  # Dask's handle on that work
    makes_way_for: Assignment | None = None  # if it has been asked to save its task and leave it

    @property
    def on_cpu(self) -> bool:
        return self.options.on_host

    @property
    def hardware(self) -> tuple[str, str]:
        """Its host and device. Unlike its address, they stay the same if it is restarted."""
        return self.survey.host, self.survey.name if self.on_cpu else str(self.options.device)

    @property
    def device(self) -> str:
        if self.on_cpu:
            return "CPU"
        selector = str(self.options.device or "")
        return f"{self.survey.gpus.get(selector, 'OpenCL')} {selector}".strip()

    def __str__(self) -> str:
        return f"worker {self.survey.name} ({self.survey.host}, {self.device})"


class Roster:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.members: dict[str, Member] = {}  # by address
        # For each piece of hardware, the tasks that it has failed since its last success.
        self._failures: dict[tuple[str, str], set[Assignment]] = defaultdict(set)

    def _on_same_host(self, host: str) -> list[Member]:
        return [member for member in self.members.values() if member.survey.host == host]

    def _bind(self, survey: Survey) -> Options:
        """Choose a new worker's hardware.

        Each GPU gets one worker. Further workers take the CPU, or with --backend gpu share a GPU.
        """
        options = self._options
        if survey.wish == "cpu":
            return replace(options, backend="cpu", device=None)
        if options.on_host:
            return options
        if (device := survey.wish or options.device) is not None:
            return replace(options, backend="gpu", device=device)
        users = Counter(member.options.device for member in self._on_same_host(survey.host))
        gpu = min(survey.gpus, key=lambda selector: users[selector], default=None)
        if options.backend == "gpu" or (gpu and not users[gpu]):
            return replace(options, backend="gpu", device=gpu)
        return replace(options, backend="cpu")

    def enrol(self, surveys: dict[str, Survey]) -> None:
        """Add workers, by address. Those that name a device come first, so that they get it."""
        for address in sorted(surveys, key=lambda one: (not surveys[one].wish, surveys[one].name)):
            survey = surveys[address]
            member = Member(address, survey, self._bind(survey), unfit=survey.problem)
            self.members[address] = member
            if survey.problem:
                log.warning("The %s %s, so it gets no work.", member, survey.problem)
            else:
                log.info("The %s has joined.", member)

    def is_retired(self, member: Member) -> bool:
        return len(self._failures[member.hardware]) >= FAILURES_IN_A_ROW

    def fit(self) -> list[Member]:
        """List those that can be given work, GPUs first."""
        fit = [m for m in self.members.values() if not (m.unfit or self.is_retired(m))]
        return sorted(fit, key=lambda member: member.on_cpu)

    def busy(self) -> list[Member]:
        return [member for member in self.members.values() if member.assignment]

    def options_for(self, member: Member) -> Options:
        """A core is left to feed each GPU, and the CPU workers share the rest."""
        if member.options.threads or member.options.backend != "cpu":
            return member.options
        neighbours = self._on_same_host(member.survey.host)
        cpu_workers = sum(other.on_cpu for other in neighbours)
        gpu_workers = len(neighbours) - cpu_workers
        threads = max(1, (member.survey.cores - gpu_workers) // cpu_workers)
        return replace(member.options, threads=threads)

    def succeeded(self, member: Member) -> None:
        self._failures[member.hardware].clear()

    def failed(self, member: Member, assignment: Assignment) -> None:
        self._failures[member.hardware].add(assignment)
        if self.is_retired(member):
            log.warning("The %s keeps failing, and is retired until the next `prp run`.", member)
