"""Follow an engine through an operation pass by pass, and have big integers judge each pass."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from prp.diagnostics.matrices import matrix_holds
from prp.diagnostics.operations import Operation
from prp.engine import Engine, Reg
from prp.errors import ComputeError
from prp.modulus import SpecialModulus
from prp.reference import BigintEngine, Number
from prp.transform.passes import Pass, TransformEngine


class Place(NamedTuple):
    """Where an operation went wrong. docs/trust.md lists the stages."""

    product: int  # counted from 1
    stage: str


class _Step(NamedTuple):
    """The right numbers for one product, or for one `prepare`."""

    before: int
    product: int
    after: int


class _Recorder(BigintEngine):
    def __init__(self, modulus: SpecialModulus) -> None:
        super().__init__(modulus)
        self.steps: deque[_Step] = deque()

    def _set_to_product(self, x: Number, product: int, factor: int = 1, addend: int = 0) -> None:
        before = x.value
        super()._set_to_product(x, product, factor, addend)
        self.steps.append(_Step(before, self.modulus.reduce(product), x.value))

    def prepare(self, y: Number, into: Number | None = None) -> Number:
        self.steps.append(_Step(y.value, y.value, y.value))
        return super().prepare(y, into)


class _WrongPassError(Exception):
    def __init__(self, place: Place) -> None:
        self.place = place


class _Judge:
    """Looks at an engine after each pass. A spectrum is judged only by the products made of it."""

    def __init__(self, engine: TransformEngine[Any, Any], steps: deque[_Step]) -> None:
        self._engine, self._steps = engine, steps
        self._products, self._after_carry = 0, 0
        self._is_making_a_sum = False

    def __call__(self, done: Pass, x: Reg) -> None:
        engine = self._engine
        if done == Pass.RESTORE or self._is_making_a_sum:  # `convolve` makes only spectra
            self._is_making_a_sum = done != Pass.PREPARE
            return
        if done == Pass.PREPARE:
            self._steps.popleft()
            return
        if done == Pass.COLUMNS:
            place = Place(self._products + 1, "columns")
            right = matrix_holds(engine, self._steps[0].before, is_product=False)
        elif done in (Pass.FUSED, Pass.SAMPLED):
            place = Place(self._products, "carry")
            right = matrix_holds(engine, self._after_carry, is_product=False)
        elif done == Pass.CARRY:
            place = Place(self._products, "carry")
            right = engine.sum_of_digits(x) == self._after_carry
        else:
            step = self._steps.popleft()
            self._products, self._after_carry = self._products + 1, step.after
            place = Place(self._products, "product")
            right = matrix_holds(engine, step.product, is_product=True)
        if not right:
            raise _WrongPassError(place)


def first_bad_pass(engine: Engine, operation: Operation, start: int) -> Place | None:
    """Run an operation from a value, and give the first place where it goes wrong, if it does."""
    recorder = _Recorder(engine.modulus)
    expected = recorder.read(operation(recorder, recorder.load(start)))
    has_passes = isinstance(engine, TransformEngine)
    if isinstance(engine, TransformEngine):
        engine.after_each_pass = _Judge(engine, recorder.steps)
    try:
        with np.errstate(all="ignore"):  # a wrong matrix may hold anything
            if engine.read(operation(engine, engine.load(start))) == expected:
                return None
        return Place(1, "memory" if has_passes else "unknown")
    except _WrongPassError as error:
        return error.place
    except ComputeError:
        return Place(1, "carry" if has_passes else "unknown")
    finally:
        if isinstance(engine, TransformEngine):
            engine.after_each_pass = None
