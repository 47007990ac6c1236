"""Strike one fault into the memory of a fast engine, at a chosen moment of its work."""

import contextlib
import ctypes
from dataclasses import replace
from unittest import mock

import numpy as np

from prp.cpu import convolution
from prp.cpu.engine import CpuEngine
from prp.diagnostics import startup
from prp.engine import line_length
from prp.gpu import layout, source
from prp.gpu.bank import AcrossTransform
from prp.gpu.engine import GpuEngine
from prp.transform import checked, passes
from prp.transform.passes import CARRYING_PASSES, PLAIN, Pass

PLACES = ("digits", "carries", "matrix", "spectrum", "load", "read")
LINES = "lines"  # the place of a fault inside a transform across spectra
_CPU_RUN = CpuEngine.run
_LEAVING_A_MATRIX = set(Pass) - {Pass.CARRY, Pass.SETTLE, Pass.PREPARE}


@contextlib.contextmanager
def _editing_array(array):
    copy = array.copy()
    yield copy.reshape(-1).view(np.uint8)
    array[...] = copy


@contextlib.contextmanager
def _editing_buffer(engine, buffer, start=0, size=None):
    raw = engine._fetch(buffer, np.uint8, size or buffer.size - start, start)
    yield raw
    engine._write(buffer, raw, start)


def editing_stored(engine, stored):
    """Give the bytes of a register's digits, or of a spectrum."""
    if isinstance(engine, CpuEngine):
        return _editing_array(stored.array)
    return _editing_buffer(engine, stored, start=4 * source.STRAIN_SLOTS)


def editing_matrix(engine, field=-1):
    if isinstance(engine, GpuEngine):
        return _editing_buffer(engine, engine._matrix)
    rows = engine._rows[engine.plan.ring.fields[field]]
    return _editing_array(rows.matrix[:, : 2 * rows.shape.strips])


def _editing_gpu_carries(engine):
    """Find them in the tables by laying those out again, with the carries marked."""
    real = layout.carry_tables

    def marked(plan, variant):
        tables = real(plan, variant)
        tables["carries"].values.view(np.uint8)[:] = 0xA5
        return tables

    if not hasattr(engine, "carry_bytes"):
        with mock.patch.object(layout, "carry_tables", marked):
            data = source.carry_source(engine.plan, engine.variant, engine._checksum)[1]
        size = real(engine.plan, engine.variant)["carries"].values.nbytes
        engine.carry_bytes = data.index(b"\xa5" * size), size
    return _editing_buffer(engine, engine._carry_tables, *engine.carry_bytes)


class Fault:
    """It strikes at the nth chance that its place gives. `how` is "flip" (one bit) or "zero".

    `chances` counts them all. The start-up test, timings, and engines that `strikes_in` rejects
    give none.
    """

    def __init__(self, how, place, nth, rng, strikes_in=lambda engine: True):
        self._how, self._place, self._nth, self._rng = how, place, nth, rng
        self._strikes_in, self._is_resting = strikes_in, False
        self.chances, self.has_struck = 0, False

    def _spoil(self, editing):
        self.has_struck = True
        with editing as raw:
            if self._how == "zero":
                raw[:] = 0
            else:
                raw[self._rng.randrange(len(raw))] ^= 1 << self._rng.randrange(8)

    def _take_chances(self, engine, count=1):
        """Give which of the next chances is the one, if any is."""
        if self._is_resting or not self._strikes_in(engine):
            return None
        before, self.chances = self.chances, self.chances + count
        return self._nth - before if before <= self._nth < self.chances else None

    def _is_chance(self, steps, spectra):
        return {
            "digits": steps[0] in (Pass.COLUMNS, Pass.SETTLE),
            "carries": CARRYING_PASSES.intersection(steps),
            "matrix": _LEAVING_A_MATRIX.intersection(steps),
            "spectrum": spectra,
        }.get(self._place)

    @contextlib.contextmanager
    def _spoiling_carries(self, engine):
        """Strike between the part of a carry that hands carries on, and that which takes them."""
        if isinstance(engine, CpuEngine):
            share_out = engine._share_out

            def in_two_parts(job, sampled):
                share_out(job._replace(duties=job.duties[:1]), sampled)
                self._spoil(_editing_array(job.spans.carries[0]))
                share_out(job._replace(duties=job.duties[1:]), sampled)

            patch = mock.patch.object(engine, "_share_out", in_two_parts)
        else:
            launch = engine.queue.launch

            def in_two_parts(launches, values):
                makers = int(launches[0].name == "carry")  # or else `add` has made them
                for part in (launches[:makers], launches[makers:]):
                    if part:
                        launch(part, values)
                    if not self.has_struck:
                        self._spoil(_editing_gpu_carries(engine))

            patch = mock.patch.object(engine.queue, "launch", in_two_parts)
        with patch:
            yield

    def _run_with_fault(self, run, engine, steps, x, extra, spectra):
        place, rng = self._place, self._rng
        if place == "digits":
            self._spoil(editing_stored(engine, x))
        if place == "spectrum" and Pass.PREPARE not in steps and rng.random() < 0.5:
            self._spoil(editing_stored(engine, rng.choice(spectra)))
        after = rng.choice([step for step in steps if step in _LEAVING_A_MATRIX] or [None])
        for step in steps:
            with contextlib.ExitStack() as patches:
                if place == "carries" and step in CARRYING_PASSES:
                    patches.enter_context(self._spoiling_carries(engine))
                run(engine, [step], x, extra, spectra)
            if place == "matrix" and step == after:
                self._spoil(editing_matrix(engine, rng.randrange(len(engine.plan.ring.fields))))
        if place == "spectrum" and not self.has_struck:
            self._spoil(editing_stored(engine, spectra[-1]))

    def _running(self, run):
        def run_faultily(engine, steps, x, extras=PLAIN, spectra=()):
            is_chance = self._is_chance(steps, spectra)
            nth = self._take_chances(engine, len(extras)) if is_chance else None
            if nth is None:
                return run(engine, steps, x, extras, spectra)
            if nth:
                run(engine, steps, x, extras[:nth], spectra)
            self._run_with_fault(run, engine, steps, x, extras[nth : nth + 1], spectra)
            if nth + 1 < len(extras):
                run(engine, steps, x, extras[nth + 1 :], spectra)

        return run_faultily

    def _running_each(self, run_each):
        """The CPU engine runs many products in one call. Only the one that is struck runs alone."""

        def run_faultily(engine, steps, x, operands):
            is_chance = self._is_chance(steps, operands[0])
            nth = self._take_chances(engine, len(operands)) if is_chance else None
            if nth is None:
                return run_each(engine, steps, x, operands)
            if nth:
                run_each(engine, steps, x, operands[:nth])
            self._run_with_fault(_CPU_RUN, engine, steps, x, PLAIN, operands[nth])
            if operands[nth + 1 :]:
                run_each(engine, steps, x, operands[nth + 1 :])

        return run_faultily

    def _striking_lines(self, sum_products):
        """Strike the room of a transform across spectra, between two of its steps."""
        run_tiles, launch, rng = convolution._run_tiles, AcrossTransform._launch, self._rng

        def faulty(engine, outputs, first, second, start, between, plain):
            length = line_length(len(outputs), len(first), len(second), start)

            def on_cpu(table, visits, first, end, room):
                tile, step = rng.randrange(first, end), rng.randrange(1, len(table))
                run_tiles(table, visits, first, tile, room)
                run_tiles(table[:step], visits, tile, tile + 1, room)
                if not self.has_struck:
                    raw = (ctypes.c_uint8 * (length * engine._convolver._entry_bytes)).from_address
                    self._spoil(_editing_array(np.ctypeslib.as_array(raw(room))))
                run_tiles(table[step:], visits, tile, tile + 1, room)
                run_tiles(table, visits, tile + 1, end, room)

            def on_gpu(across, name, threads, *given):
                if name != "gather" and not self.has_struck and rng.random() < 0.4:
                    used = 4 * length * given[1] * engine.plan.ring.point_bytes
                    self._spoil(_editing_buffer(engine, across._room, size=used))
                launch(across, name, threads, *given)

            with contextlib.ExitStack() as patches:
                if self._place == LINES and self._take_chances(engine) is not None:
                    patches.enter_context(mock.patch.object(convolution, "_run_tiles", on_cpu))
                    patches.enter_context(mock.patch.object(AcrossTransform, "_launch", on_gpu))
                sum_products(engine, outputs, first, second, start, between, plain)

        return faulty

    def _converting(self, module):
        """A load strikes the digits that are cut from a number, and a read the other way round."""
        to_digits, from_digits = module.to_digits, module.from_digits
        engine = mock.Mock(_checksum=module is checked)

        def cut(value, plan):
            digits = to_digits(value, plan)
            if self._place == "load" and self._take_chances(engine) is not None:
                self._spoil(_editing_array(digits))
            return digits

        def add_up(digits, plan):
            value = from_digits(digits, plan)
            if self._place == "read" and self._take_chances(engine) is not None:
                self.has_struck, value = True, value ^ 1 << self._rng.randrange(plan.exponent)
            return value

        return mock.patch.multiple(module, to_digits=cut, from_digits=add_up)

    def _sparing(self, name):
        real = getattr(startup, name)

        def undisturbed(*arguments):
            self._is_resting = True
            result = real(*arguments)
            self._is_resting = False
            return result

        return mock.patch.object(startup, name, undisturbed)

    @contextlib.contextmanager
    def armed(self):
        with (
            mock.patch.object(CpuEngine, "run", self._running(CpuEngine.run)),
            mock.patch.object(GpuEngine, "run", self._running(GpuEngine.run)),
            mock.patch.object(CpuEngine, "run_each", self._running_each(CpuEngine.run_each)),
            mock.patch.object(
                CpuEngine, "_sum_products", self._striking_lines(CpuEngine._sum_products)
            ),
            mock.patch.object(
                GpuEngine, "_sum_products", self._striking_lines(GpuEngine._sum_products)
            ),
            self._sparing("check_known_answer"),
            self._sparing("rough_seconds"),
            self._converting(checked),
            self._converting(passes),
        ):
            yield self


def has_checksums(engine):
    return bool(engine._checksum)


@contextlib.contextmanager
def stitching_carries():
    """The relay hands carries on within one launch, where no test can reach them."""
    real = GpuEngine.__init__

    def stitching(engine, plan, device, variant, checksum=None):
        carry = "stitch" if variant.carry == "relay" else variant.carry
        real(engine, plan, device, replace(variant, carry=carry), checksum)

    with mock.patch.object(GpuEngine, "__init__", stitching):
        yield
