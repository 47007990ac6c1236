"""Expected values from big integers alone, and ways to run and to sabotage prp."""

import contextlib
import errno
import hashlib
import io
import itertools
import json
import logging
import os
import random
import re
import shutil
import sys
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from unittest import mock

import gmpy2
import pytest

from prp import Options, cli
from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PrpSquarings
from prp.modulus import SpecialModulus
from prp.transform.plan import MIN_BITS, Plan, max_exponent
from prp.transform.rings import FP32M31M61, FP64, M31M61, RINGS

PRIME, COMPOSITE = 4423, 4441  # exponents that most tests share, to spare kernel builds
AID = "0123456789ABCDEF0123456789ABCDEF"  # an assignment ID
BIGINT = Options(backend="bigint")
FIXTURES = Path(__file__).parent / "fixtures"
# Exponents with a factor, found by trial division, and the smallest B1 and B2 that find it.
SMALLEST_BOUNDS = [
    (10223, 1846703167, 17, 23),
    (23993, 4585110287, 47, 107),
    (26479, 5511656809, 49, 59),
    (67867, 4984831151, 25, 113),
    (85193, 16206264391, 17, 373),
    (88609, 70654512767, 421, 947),
    (165701, 73683589279, 13, 5701),
    (187091, 42778357151, 25, 269),
    (188579, 43327911041, 64, 359),
    (195161, 70555775687, 11, 16433),
    (238157, 10701822953, 41, 137),
]


def in_the_sweep(*arguments):
    """A case that only `pytest -m sweep` runs, since it takes long."""
    return pytest.param(*arguments, marks=pytest.mark.sweep)


# By itself the CPU engine takes only fp64 and m31m61. One hybrid stands for the other rings.
_ALWAYS_ON_THE_CPU = [*itertools.product((FP64, M31M61), (-1, 1)), (FP32M31M61, -1)]
each_ring_and_sign_on_the_cpu = pytest.mark.parametrize(
    ("ring", "c"),
    [
        case if case in _ALWAYS_ON_THE_CPU else in_the_sweep(*case)
        for case in itertools.product(RINGS.values(), (-1, 1))
    ],
    ids=lambda it: getattr(it, "name", None),
)


def hex64(value):
    return f"{int(value) % 2**64:016x}"


@cache
def prp_residue(p, iterations):
    return int(gmpy2.powmod(3, 2**iterations, 2**p - 1))


def plus_one_residue(n, iterations):
    return int(gmpy2.powmod(3, 2**iterations, 2**n + 1))


@cache
def ll_residue(p, iterations):
    s, modulus = gmpy2.mpz(4), 2**p - 1
    for _ in range(iterations):
        s = (s * s - 2) % modulus
    return int(s % modulus)


@cache
def final_res64(p, ll=False):
    return hex64(ll_residue(p, p - 2) if ll else gmpy2.powmod(3, 2**p - 2, 2**p - 1))


def proof_holds(path):
    """A verifier on big integers that shares nothing with prp's."""
    *header, body = Path(path).read_bytes().split(b"\n", 5)
    power, p = int(header[3][6:]), int(header[4][8:].split(b"/")[0])
    size, modulus = (p + 7) // 8, gmpy2.mpz(2) ** p - 1
    assert len(body) == (power + 1) * size
    final, *middles = (body[i : i + size] for i in range(0, len(body), size))
    a, b, span = 3, int.from_bytes(final, "little"), p
    digest = hashlib.sha3_256(final).digest()
    for middle in middles:
        digest = hashlib.sha3_256(digest + middle).digest()
        h, m = int.from_bytes(digest[:8], "little"), int.from_bytes(middle, "little")
        a = gmpy2.powmod(a, h, modulus) * m % modulus
        b = gmpy2.powmod(m, h, modulus) * b ** (1 + span % 2) % modulus
        span = (span + 1) // 2
    return b != 0 and gmpy2.powmod(a, 2**span, modulus) == b


@lru_cache(maxsize=1)  # the next engine often has the same number
def _arithmetic_case(p, c, seed):
    """Give two operands and a shift, and what `assert_arithmetic` must make of them."""
    rng, modulus = random.Random(seed), gmpy2.mpz(2) ** p + c
    a, b, shift = gmpy2.mpz(rng.getrandbits(p)), gmpy2.mpz(rng.getrandbits(p)), rng.randrange(p)

    def times(x, y):
        """2^p is -c. Using that first spares a long division, which costs several products."""
        high, low = gmpy2.f_divmod_2exp(x * y, p)
        return (low - c * high) % modulus

    def squared(x):
        return times(x, x)

    value = eighth_power = squared(squared(squared(a)))
    for step in (1, 2, 3):
        value = (squared(value) - (gmpy2.mpz(2) << (shift << step) % (2 * p))) % modulus
    value = squared(3 * squared(times(value, b)))
    value = 3 * squared(times(value, b - a))
    expected = eighth_power, value, a, b, b + squared(a - b)
    return int(a), int(b), shift, [one % modulus for one in expected]


def assert_arithmetic(engine, seed=0):
    """Try every operation on dense values, fused and not, against GMP."""
    a, b, shift, expected = _arithmetic_case(engine.modulus.exponent, engine.modulus.c, seed)
    eighth_power, after_products, first, second, after_sums = expected
    x, y = engine.load(a), engine.load(b)
    kept, factor, other = engine.copy(x), engine.prepare(y), engine.prepare(x)
    engine.square(x, 2)
    engine.square(x, covered=True)
    assert engine.read(x) == eighth_power
    engine.square(x, 3, plus=-2, shift=shift)
    engine.mul(x, factor)
    engine.square_and_triple(x, [1, 0])
    engine.mul(x, factor, minus=other)
    engine.square_and_triple(x, [1])
    assert engine.read(x) == after_products
    assert (engine.read(kept), engine.read(y)) == (first, second)
    engine.add(kept, y, -1)
    engine.square(kept)
    engine.add(y, kept)
    assert engine.read(y) == after_sums


def assert_polynomial_arithmetic(engine, degree=5, outputs=11, plain=False, seed=0):
    """Multiply polynomials in two rounds, as stage 2 does. The engine must have bits to spare."""
    p, rng = engine.modulus.exponent, random.Random(seed)
    modulus = gmpy2.mpz(2) ** p + engine.modulus.c
    slots = engine.bank(4 * degree + 1 + outputs)
    first, second = slots[: 2 * degree + 1], slots[2 * degree + 1 :]
    values = {slot_id: gmpy2.mpz(rng.getrandbits(p)) for slot_id in map(id, slots)}
    for slot in slots:
        engine.prepare(engine.load(int(values[id(slot)])), into=slot)
    if plain:
        first = first[degree:0:-1] + first[: degree + 1]
    x, expected = engine.load(7), 7
    for start in (2 * degree, 2 * degree if plain else rng.randrange(4 * degree)):
        engine.convolve(second[:outputs], first, second, start, lambda: None, plain)
        sums = [0] * (len(first) + len(second))
        for (i, one), (j, other) in itertools.product(enumerate(first), enumerate(second)):
            if start <= i + j < start + outputs:
                sums[i + j] += values[id(one)] * values[id(other)]
        engine.mul_each(x, second[:outputs], second[:outputs])
        for slot, total in zip(second[:outputs], sums[start:], strict=False):
            values[id(slot)], expected = expected, expected * total % modulus
        assert engine.read(x) == expected
        second = second[outputs:] + second[:outputs]
    pairs = list(zip(second[:3], first, strict=False))
    engine.mul_pairs(second[: len(pairs)], *zip(*pairs, strict=True))
    engine.mul_each(x, second[: len(pairs)], minus=first[0])
    for one, other in pairs:
        expected *= values[id(one)] * values[id(other)] - values[id(first[0])]
    assert engine.read(x) == expected % modulus


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def outcomes(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def outcome(self):
        (only,) = self.outcomes
        return only


def run_cli(*arguments, verbose=True):
    """Run a command. Unless told otherwise it gets -v, so that `err` has every message."""
    words = [str(argument) for argument in arguments]
    if verbose and words and words[0] not in ("-h", "--help", "-version", "--version"):
        words.insert(0 if words[0].startswith("-") else 1, "-v")
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.run(words)
    return Ran(status, out.getvalue(), err.getvalue())


def screen_lines(output, width):
    """Play output on a terminal that wraps lines, and knows the codes that erase the bar."""
    lines, row, column = [""], 0, 0
    for token in re.findall(r"\x1b\[[?0-9;]*[A-Za-z]|.", output, re.DOTALL):
        if token == "\r":
            column = 0
        elif token == "\x1b[2K":
            lines[row] = ""
        elif token == "\x1b[1A":
            row -= 1
        elif not token.startswith("\x1b"):
            if token == "\n" or column == width:
                row, column = row + 1, 0
                lines += [""] * (row + 1 - len(lines))
            if token != "\n":
                lines[row] = lines[row][:column].ljust(column) + token + lines[row][column + 1 :]
                column += 1
    return lines


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def result_lines(folder="."):
    return [json.loads(line) for line in Path(folder, "results.txt").read_text().splitlines()]


def write_work(*lines, name="worktodo.txt"):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def copy_fixture(name):
    """Make the current folder a copy of a stored work folder."""
    shutil.copytree(FIXTURES / name, ".", dirs_exist_ok=True)


def run_queue(*arguments, verbose=True):
    return run_cli("run", "--backend", "bigint", *arguments, verbose=verbose)


def replaying_at_most(iterations):
    """Make a small test like a large one, which cannot be replayed to vouch for a savefile."""
    return mock.patch("prp.worktypes.handover.vouching.affordable_replay", return_value=iterations)


def stage_2_by(method):
    """Have P-1 use this method, wherever it fits."""
    if method == "pairing":
        return mock.patch("prp.worktypes.pm1.method.choose_polynomial", return_value=None)
    return mock.patch("prp.algorithms.pm1.pairplan.Pairing.seconds", lambda *_: 1e6)


def killed_at_step(nth, *arguments):
    """Run the queue in a copy of this process that dies at its nth change to the disk."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 99
    steps = itertools.count()

    def audit(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        changes = writes or event in ("os.rename", "os.remove", "os.link", "os.rmdir")
        if changes and not str(details[0]).endswith(".log") and next(steps) == nth:
            os._exit(99)

    try:
        sys.addaudithook(audit)
        run_queue(*arguments)
    finally:
        os._exit(0)


def checkpoints(pattern="*.checked"):
    return sorted(Path("checkpoints").glob(f"*/{pattern}"))


@contextlib.contextmanager
def at_iteration(iteration, action, times=1, kinds=(PrpSquarings, Lucas)):
    """Call action(test) when a running computation reaches an iteration. Yields the calls."""
    calls = []

    def splitting(advance):
        def split(test, count):
            before = iteration - test.iteration
            if 0 < before <= count and len(calls) < times:
                advance(test, before)
                calls.append(test)
                action(test)
                count -= before
            advance(test, count)

        return split

    with contextlib.ExitStack() as patches:
        for kind in kinds:
            patches.enter_context(mock.patch.object(kind, "advance", splitting(kind.advance)))
        yield calls


def rewrite(change, *registers):
    """An action that passes some of a test's registers through change(value)."""

    def action(test):
        for name in registers:
            setattr(test, name, test._engine.load(change(test._engine.read(getattr(test, name)))))

    return action


def flip(value):
    return value ^ (1 << 77)


@contextlib.contextmanager
def editing_kernels(name, old, new):
    from prp.gpu import source

    original = source.read_kernel_file
    assert original(name).count(old) == 1, f"{name} no longer holds exactly one {old!r}"

    def edited(wanted):
        return original(wanted).replace(old, new) if wanted == name else original(wanted)

    with mock.patch.object(source, "read_kernel_file", edited):
        yield


class FullDisk:
    """From the nth write, fsync or rename on, each fails. A failing write stores half first."""

    def __init__(self, nth):
        self._left, self.failed = nth, []
        self._patches = contextlib.ExitStack()

    def _step(self, what):
        self._left -= 1
        if self._left < 0:
            self.failed.append(what)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def __enter__(self):
        disk, real_open, real_replace, real_fsync = self, Path.open, Path.replace, os.fsync

        class Writer:
            def __init__(self, file):
                self._file = file

            def write(self, data):
                if disk._left == 0:
                    self._file.write(data[: len(data) // 2])
                disk._step("write")
                return self._file.write(data)

            def __getattr__(self, name):
                return getattr(self._file, name)

            def __enter__(self):
                return self

            def __exit__(self, *error):
                self._file.close()

        def opening(path, mode="r", *args, **kwargs):
            file = real_open(path, mode, *args, **kwargs)
            return file if "r" in mode else Writer(file)

        def opening_log(handler):
            return opening(Path(handler.baseFilename), "a", encoding=handler.encoding)

        def replacing(path, target):
            disk._step("rename")
            return real_replace(path, target)

        def syncing(descriptor):
            disk._step("fsync")
            real_fsync(descriptor)

        for owner, name, patch in (
            (Path, "open", opening),
            (logging.FileHandler, "_open", opening_log),
            (Path, "replace", replacing),
            (os, "fsync", syncing),
        ):
            self._patches.enter_context(mock.patch.object(owner, name, patch))
        return self

    def __exit__(self, *error):
        self._patches.close()


def pretending(*found):
    return mock.patch("prp.gpu.device.list_devices", return_value=list(found))


def edge_exponents(length, ring=FP64):
    """The lowest, the highest, and both sides of each change in how carries are handled."""
    top = max_exponent(length, ring)
    steps = [
        Plan(SpecialModulus(bits * length), length)
        for bits in range(MIN_BITS + 1, top // length + 1)
    ]
    changes = [
        s.exponent
        for s in steps
        if s.carry_reach != Plan(SpecialModulus(s.exponent - 1), length).carry_reach
    ]
    return [MIN_BITS * length + 1, top, *(p + side for p in changes for side in (-1, 0, 1))]


def assert_cpu_arithmetic_at_the_edges(length):
    from prp.cpu.family import CpuFamily

    for p in edge_exponents(length):
        for safe in (False, True):
            engine = CpuFamily(1 + p % 3).open_default(Plan(SpecialModulus(p), length), safe)
            assert_arithmetic(engine, seed=p)
