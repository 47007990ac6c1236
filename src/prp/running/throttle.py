"""`--throttle`: an engine that works in short bursts, and rests after each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from prp.engine import Engine, Prepared, Reg
from prp.system import workclock
from prp.system.stopping import Stop, Stopped

BURST_SECONDS = 0.015  # about one frame, so that a GPU is soon free to draw the desktop


class ThrottledEngine:
    """It keeps another engine busy for `percent` of the time. A step is one product or copy."""

    def __init__(self, engine: Engine, percent: int, stop: Stop) -> None:
        self._engine, self._stop = engine, stop
        self.modulus, self.info = engine.modulus, engine.info
        self.prepared_bytes, self.max_roundoff = engine.prepared_bytes, engine.max_roundoff
        self._rest_per_second = (100 - percent) / percent
        self._burst_steps = 1
        self._steps, self._busy_seconds = 0, 0.0  # so far in this burst

    @contextmanager
    def _working(self, steps: int) -> Iterator[None]:
        began = workclock.seconds()
        yield
        self._steps += steps
        burst_is_over = self._steps >= self._burst_steps
        if burst_is_over:
            self._engine.wait()  # or else a GPU would work through its queue during the rest
        self._busy_seconds += workclock.seconds() - began
        if burst_is_over:
            self._rest()

    def _rest(self) -> None:
        # A stop only cuts the rest short, since an algorithm cannot be saved in mid-operation.
        with suppress(Stopped):
            self._stop.sleep(self._busy_seconds * self._rest_per_second)
        fitting = int(self._steps * BURST_SECONDS / max(self._busy_seconds, 1e-9))
        self._burst_steps = max(1, min(fitting, 2 * self._steps))
        self._steps, self._busy_seconds = 0, 0.0

    def _pieces(self, steps: int) -> Iterator[range]:
        """Cut a run of steps wherever a burst ends."""
        done = 0
        while done < steps:
            end = min(steps, done + self._burst_steps - self._steps)
            yield range(done, end)
            done = end

    def load(self, value: int) -> Reg:
        with self._working(1):
            return self._engine.load(value)

    def verify(self, y: Reg) -> None:
        with self._working(0):
            self._engine.verify(y)

    def read(self, y: Reg) -> int:
        with self._working(1):
            value = self._engine.read(y)
        self.max_roundoff = self._engine.max_roundoff
        return value

    def copy(self, y: Reg) -> Reg:
        with self._working(1):
            return self._engine.copy(y)

    def add(self, x: Reg, y: Reg, factor: int = 1) -> None:
        with self._working(1):
            self._engine.add(x, y, factor)

    def square(
        self, x: Reg, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        for piece in self._pieces(count):
            shift_so_far = self.modulus.shift_after(shift, piece.start)
            with self._working(len(piece)):
                self._engine.square(x, len(piece), plus=plus, shift=shift_so_far, covered=covered)

    def square_and_triple(self, x: Reg, bits: Sequence[int]) -> None:
        for piece in self._pieces(len(bits)):
            with self._working(len(piece)):
                self._engine.square_and_triple(x, bits[piece.start : piece.stop])

    def prepare(self, y: Reg, into: Prepared | None = None) -> Prepared:
        with self._working(1):
            return self._engine.prepare(y, into)

    def mul(self, x: Reg, y: Prepared, minus: Prepared | None = None) -> None:
        with self._working(1):
            self._engine.mul(x, y, minus=minus)

    def bank(self, count: int) -> list[Prepared]:
        return self._engine.bank(count)

    def mul_each(
        self,
        x: Reg,
        factors: Sequence[Prepared],
        slots: Sequence[Prepared] = (),
        minus: Prepared | None = None,
    ) -> None:
        for piece in self._pieces(len(factors)):
            now = slice(piece.start, piece.stop)
            with self._working(len(piece)):
                self._engine.mul_each(x, factors[now], slots[now], minus)

    def mul_pairs(
        self, outputs: Sequence[Prepared], first: Sequence[Prepared], second: Sequence[Prepared]
    ) -> None:
        for piece in self._pieces(len(outputs)):
            now = slice(piece.start, piece.stop)
            with self._working(len(piece)):
                self._engine.mul_pairs(outputs[now], first[now], second[now])

    def convolve(
        self,
        outputs: Sequence[Prepared],
        first: Sequence[Prepared],
        second: Sequence[Prepared],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        """The work between two calls of `between` counts as a step."""
        began = workclock.seconds()

        def after_a_step() -> None:
            nonlocal began
            self._busy_seconds += workclock.seconds() - began
            with self._working(1):
                pass
            between()
            began = workclock.seconds()

        self._engine.convolve(outputs, first, second, start, after_a_step, plain)
        after_a_step()

    def wait(self) -> None:
        with self._working(0):
            self._engine.wait()
