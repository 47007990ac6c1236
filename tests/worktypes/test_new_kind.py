"""A kind of work needs only a subclass of Task and a row in the table, even with no engine."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from prp.files.outcome import write_outcome
from prp.modulus import SpecialModulus
from prp.worktypes import table
from prp.worktypes.cert import Cert
from prp.worktypes.pm1.task import Factoring
from prp.worktypes.primality import LucasTest, PrpTest
from prp.worktypes.result import Result
from prp.worktypes.task import ReadyTask, Task, WorkLine
from tests.support import result_lines, run_cli, run_queue, write_work

pytestmark = pytest.mark.quick


@dataclass(frozen=True, kw_only=True)
class DivisionResult(Result):
    factors: list[str]

    @property
    def new_factors(self):
        return self.factors

    def verdict(self):
        return f"has the factors {self.factors}"


@dataclass(frozen=True)
class Division(Task):
    kind, title, result_type = "division", "Division", DivisionResult
    total_iterations = 100

    @classmethod
    def parse(cls, line):
        return WorkLine.of(line, cls(line.modulus))

    def choose_hardware(self, assignment, settings):
        return ReadyTask("an abacus", lambda context: self._divide(assignment, context))

    def _divide(self, assignment, context):
        p = self.modulus.exponent
        factors = [str(q) for q in range(3, 100) if pow(2, p, q) == 1]
        result = DivisionResult(
            exponent=p,
            kind=self.kind,
            status="F",
            known_factors=[],
            iterations=100,
            resumed_from=0,
            backend="host",
            device="an abacus",
            errors=0,
            factors=factors,
        )
        fields = assignment.result_fields({"exponent": p, "factors": factors}, context.settings)
        write_outcome(assignment.task_folder.path, assignment.outcome(result, fields))
        return result


def test_a_task_with_no_engine_is_listed_run_and_delivered(monkeypatch):
    monkeypatch.setitem(table.BY_KIND, "division", Division)
    monkeypatch.setitem(table._BY_KEYWORD, "divide", Division)
    monkeypatch.setattr("prp.running.settings.choose_backend", None)
    write_work("Divide=11", "PRP=11")
    assert "Division of M11" in run_cli("status").out
    outcome = run_queue("--json").outcome
    (line,) = result_lines()
    assert outcome["factors"] == line["factors"] == ["23", "89"]
    assert "ring" not in outcome and "fft-length" not in line
    assert not Path("worktodo.txt").read_text()  # the factors have ended the test's line too


M11, F4 = SpecialModulus(11), SpecialModulus(16, 1)


@pytest.mark.parametrize(
    ("task", "changes"),
    [
        (PrpTest(M11, (), 3), {"kind": "prp", "residue_type": 3}),
        (PrpTest(F4), {"kind": "prp", "p": 16, "c": 1}),
        (LucasTest(M11), {"kind": "ll"}),
        (Cert(M11, squarings=5), {"kind": "cert", "squarings": 5}),
        (Factoring(M11, b1=7, bits=2.0), {"kind": "pm1", "b1": 7, "bits": 2.0}),
    ],
)
def test_the_keys_in_stored_outcomes_keep_their_text(task, changes):
    released = (
        '{"kind": "", "p": 11, "factors": [], "squarings": 0, "b1": 0, "b2": 0, "b2_start": 0, '
        '"bits": null, "saved": 0.0, "least_length": 0}'
    )
    assert task.key == json.dumps(json.loads(released) | changes)
