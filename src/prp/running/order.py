"""A task with the place that it came from, and the outcome that it leaves there."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from prp.files import results
from prp.files.desk import Desk
from prp.files.outcome import Outcome
from prp.files.results import Fields
from prp.files.store import Store
from prp.files.workline import Line
from prp.running.computation import Work
from prp.running.driver import Driver
from prp.running.task import Task
from prp.running.watchers import AutoPrimeNetReport, InterimLog


@dataclass(frozen=True)
class Order:
    task: Task
    desk: Desk
    line: Line | None = None
    takes_over: bool = False  # whether to go on from gpuOwl's or PRPLL's savefiles

    @property
    def store(self) -> Store:
        return Store(self.desk.folder, self.task.kind, self.task.p)

    @property
    def key(self) -> str:
        return json.dumps(asdict(replace(self.task, least_length=0)))

    def relative(self, path: Path) -> str:
        try:
            return os.path.relpath(path.resolve(), self.desk.folder.resolve())
        except ValueError:  # on another drive
            return str(path.resolve())

    def watched(self, work: Work, driver: Driver) -> Work:
        if driver.setup.settings.log and work.stage != "stage 2":
            work.watchers.append(InterimLog(work, driver.setup.settings.log))
        if self.line:
            work.watchers.append(AutoPrimeNetReport(work, self.desk, lambda: driver.errors))
        return work

    def outcome(self, driver: Driver, summary: Fields, fields: Fields, shift: int = 0) -> Outcome:
        """With no `fields`, there is to be no result line."""
        desk = self.desk
        if fields:
            fields = fields | results.run_fields(
                self.task, driver.info.length, shift, driver.errors
            )
            fields |= results.sender_fields(driver.setup.settings, desk.layout)
        outcome = Outcome(self.key, summary, fields, self.relative(desk.results))
        if self.line:
            outcome.work, outcome.work_line = desk.work.name, self.line.text
        return outcome
