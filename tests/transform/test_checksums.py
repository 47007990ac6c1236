"""The checksum on every product: its mathematics, each engine's tallies, and faults."""

import itertools
import random
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import prp
from prp.algorithms.pm1.pairing import PairingStage2
from prp.algorithms.pm1.polynomial import PolynomialStage2
from prp.backends import Backend, choose_backend
from prp.cpu import variant as cpu
from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.cpu.shape import Shape
from prp.engine import Tally
from prp.errors import ChecksumError, ComputeError
from prp.gpu import engine as gpu
from prp.gpu.variant import Lines, Variant
from prp.modulus import SpecialModulus
from prp.transform import checked
from prp.transform.checked import CheckedEngine
from prp.transform.checksum import Checksum
from prp.transform.plan import Plan, choose_plan, largest_exponent, max_exponent
from prp.transform.rings import FP32, FP32M61, FP64, M31, M31M61, M61
from prp.worktypes.pm1.stage2 import Stage2Run
from tests.faults import PLACES, Fault, editing_stored, stitching_carries
from tests.laptop import on_a_laptop
from tests.support import (
    BIGINT,
    COMPOSITE,
    PRIME,
    assert_arithmetic,
    assert_polynomial_arithmetic,
    at_iteration,
    checkpoints,
    each_ring_and_sign_on_the_cpu,
    edge_exponents,
    final_res64,
    in_the_sweep,
    result_lines,
    run_cli,
)
from tools.campaign import B1, B2, FACTORED, factor_by

CPU = prp.Options(backend="cpu")


def name_of(parameter):
    return getattr(parameter, "name", None)


def open_checked(backend, p=PRIME, c=-1):
    chosen = choose_backend(SpecialModulus(p, c), prp.Options(backend=backend))
    return replace(chosen, checksums=True).open()


def with_checksum(plan, open_engine):
    checksum = Checksum.near(plan)
    return CheckedEngine(open_engine(checksum.plan, checksum), checksum)


@pytest.mark.quick
def test_every_number_has_a_checksum_in_every_ring():
    rng = random.Random(1)
    numbers = [SpecialModulus(2**m, 1) for m in range(10, 31)]
    numbers += [
        SpecialModulus(rng.randrange(1000, 2**20) << twos, c) for twos in range(11) for c in (-1, 1)
    ]
    for modulus, ring in itertools.product(numbers, (FP64, M31M61)):
        assert modulus.exponent <= largest_exponent(ring)
        checksum = Checksum.near(choose_plan(modulus, None, ring))
        prime, length = checksum.prime, checksum.plan.length
        power = pow(checksum.root, length, prime) * pow(2, modulus.exponent, prime)
        assert prime > 2**26 and pow(3, prime - 1, prime) == 1 and (power + modulus.c) % prime == 0


@pytest.mark.quick
def test_a_length_is_left_only_if_it_shares_an_odd_prime_with_the_exponent():
    for p, length, expected in (6007, 288, 288), (6006, 288, 320), (6000, 288, 352):
        assert Checksum.near(Plan(SpecialModulus(p, 1), length)).plan.length == expected


@pytest.mark.parametrize("c", [-1, 1])
@pytest.mark.parametrize("backend", ["oracle", "cpu", "gpu"])
def test_the_tallies_are_those_of_big_integers(backend, c):
    engine = open_checked(backend, COMPOSITE, c)
    inner, prime, root = engine.inner, engine._checksum.prime, engine._checksum.root
    length, row = inner.info.length, inner.row_words
    starts = [-(-COMPOSITE * j // length) for j in range(2 * length)]
    x = inner.load(random.Random(c).getrandbits(COMPOSITE))
    before, sums = inner.digits_of(x).tolist(), [0] * length
    for (i, a), (j, b) in itertools.product(enumerate(before), repeat=2):
        sign = 1 if i + j < length else -c
        sums[(i + j) % length] += sign * a * b << starts[i] + starts[j] - starts[i + j]
    inner.square(x)
    (tally,) = np.concatenate(inner.take_tallies(finish=True)) % prime

    def both_sums(words):
        return [
            sum((w << starts[j]) * pow(root, j - j % step, prime) for j, w in enumerate(words))
            % prime
            for step in (1, row)
        ]

    assert tally[:4].tolist() == both_sums(sums) + both_sums(inner.digits_of(x).tolist())
    assert (tally[Tally.CARRY_OF_SUMS] + tally[-1]) % prime == tally[Tally.CARRY_OF_DIGITS]


@each_ring_and_sign_on_the_cpu
def test_the_cpu_engine_raises_no_false_alarm(ring, c):
    for p in edge_exponents(256, ring):
        family = CpuFamily(1 + p % 3)
        for safe in (False, True):
            plan = Plan(SpecialModulus(p, c), 256, ring)
            engine = with_checksum(plan, lambda plan, one: family.open_default(plan, safe, one))  # noqa: B023
            assert_arithmetic(engine, seed=p)
    assert_polynomial_arithmetic(engine)


def test_threads_that_trade_spans_tally_each_word_once():
    variant = cpu.Variant(Shape(2, (4, 4), (4, 4, 4, 2)), threads=6)
    plan = Plan(SpecialModulus(max_exponent(2**14)), 2**14)
    engine = with_checksum(plan, lambda plan, checksum: CpuEngine(plan, variant, checksum))
    for seed in range(10):
        engine.inner._alone_until = 0
        assert_arithmetic(engine, seed)


@pytest.mark.parametrize(
    ("ring", "c", "columns", "carry", "bits"),
    [
        (FP64, -1, Lines((8, 2), piece_bytes=4), "relay", None),
        in_the_sweep(FP64, -1, Lines((13, 4), piece_bytes=4), "relay", None),
        (FP64, 1, Lines((8, 2)), "split", 3.01),
        in_the_sweep(FP64, 1, Lines((15, 8)), "relay", None),
        in_the_sweep(FP32, -1, Lines((11, 2)), "stitch", None),
        in_the_sweep(M31, 1, Lines((9, 4, 4)), "stitch", None),
        in_the_sweep(M31M61, -1, Lines((16, 8), halved=True), "relay", None),
        in_the_sweep(M61, -1, Lines((5, 4, 4)), "relay", None),
        (FP32M61, 1, Lines((8, 2)), "stitch", None),
        in_the_sweep(FP32M61, 1, Lines((10, 2)), "stitch", None),
        in_the_sweep(M31M61, -1, Lines((12, 2)), "relay", None),
    ],
    ids=name_of,
)
def test_opencl_raises_no_false_alarm(monkeypatch, device, ring, c, columns, carry, bits):
    monkeypatch.setattr(gpu, "_LOG_ENTRIES", 2)  # so that the log fills in the middle of a run
    if device.is_gpu and (carry, device.limits.dialect) == ("relay", "portable"):
        carry = "stitch"  # only a CPU's plain fence is strong enough
    rows, length = Lines((4, 2), paired=True), 16 * columns.length
    variant = Variant(columns, rows, spans=2, carry=carry, dialect=device.limits.dialect)
    top = int(bits * length) if bits else max_exponent(length, ring)
    p = next(p for p in range(top, 0, -1) if np.gcd(p, length) == 1)
    plan = Plan(SpecialModulus(p, c), length, ring)
    engine = with_checksum(plan, lambda plan, one: gpu.GpuEngine(plan, device, variant, one))
    assert_arithmetic(engine)


def test_a_launch_that_carries_nothing_leaves_the_log_alone():
    """Even multiples of the prime would overflow it, after 128 launches at a length of 4M."""
    engine = open_checked("gpu")
    engine.prepare(engine.load(3))
    inner = engine.inner
    assert not inner._fetch(inner._carry_tables, np.uint32, 100, inner._log_start).any()


def test_the_oracle_raises_no_false_alarm():
    for c in (-1, 1):
        assert_arithmetic(open_checked("oracle", c=c))
        assert_polynomial_arithmetic(open_checked("oracle", c=c))


def test_the_oracle_catches_a_sum_that_is_rounded_to_the_wrong_integer():
    from prp import oracle

    rounded, engine = oracle.rounded, open_checked("oracle")

    def one_off(sums):
        sums[77] += 1
        return rounded(sums)

    x, other = engine.load(engine.modulus.dense_residue(seed=1)), engine.load(3)
    with mock.patch.object(oracle, "rounded", one_off):
        engine.square(x)
    engine.square(x, 3)
    engine.square(other)
    for spoiled in (x, engine.copy(x)):
        with pytest.raises(ChecksumError):
            engine.read(spoiled)
    assert engine.read(other) == 9


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_no_flipped_bit_gives_a_wrong_value(backend, place):
    with stitching_carries():
        engine = open_checked(backend)
    rng, modulus, caught = random.Random(place), 2**PRIME - 1, 0
    a, b = rng.getrandbits(PRIME), rng.getrandbits(PRIME)

    def compute():
        x, y, slots = engine.load(a), engine.load(b), engine.bank(5)
        factor = engine.prepare(y)
        engine.mul_each(x, [factor] * 5, slots)
        engine.convolve(slots[2:3], [slots[1], *slots[:2]], slots[2:], 2, lambda: None)
        engine.add(x, y, -1)
        engine.mul(x, slots[2], minus=factor)
        engine.square(x, 2, plus=-2, shift=1)
        return engine.read(x)

    total = a * a * b**3 + a * b * (a * b**2 + a * b**4)
    expected = ((((a * b**5 - b) * (total - b)) ** 2 - 8) ** 2 - 32) % modulus
    assert compute() == expected
    with Fault("flip", place, -1, rng).armed() as none:
        compute()
    for nth in itertools.islice(cycle(range(none.chances)), 60):
        with Fault("flip", place, nth, rng).armed() as fault:
            try:
                assert compute() == expected and fault.has_struck
            except ComputeError:
                caught += 1
    assert caught >= 3  # many bits are padding, or too low to change a sum


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_digits_that_change_at_rest_are_not_read(backend):
    engine = open_checked(backend)
    x = engine.load(engine.modulus.dense_residue(seed=1))
    with editing_stored(engine.inner, x.inner) as raw:
        raw[40] ^= 1
    with pytest.raises(ChecksumError, match="as it was read"):
        engine.read(x)


def test_an_interrupted_operation_does_not_spoil_later_ones():
    engine = open_checked("cpu")
    interrupting = mock.patch.object(engine, "_expect", side_effect=KeyboardInterrupt)
    with interrupting, pytest.raises(KeyboardInterrupt):
        engine.square(engine.load(5), 3)
    assert engine.read(engine.load(7)) == 7
    assert_arithmetic(engine)


@pytest.mark.parametrize("seed", range(30))
def test_one_fault_never_turns_a_prime_into_a_composite(seed):
    rng = random.Random(seed)

    def flip_a_digit(test):
        test._engine.inner._leave_matrix()
        with editing_stored(test._engine.inner, test._s.inner) as raw:
            raw[4 * rng.randrange(256)] ^= 1

    with at_iteration(rng.randrange(1, 2202), flip_a_digit):
        result = prp.test(2203, CPU, ll=True)
    assert (result.status, result.errors) == ("P", 1)
    line = result_lines()[0]
    assert (line["errors"], line["error-code"]) == ({"Checksum": 1}, "00000001")


def test_checksums_that_keep_failing_climb_the_ladder():
    def spoil_when_fused(test):
        if test._engine.inner.variant.fused:
            test._s.inner = test._engine.inner.load(5)

    with at_iteration(1000, spoil_when_fused, times=99):
        ran = run_cli("test", COMPOSITE, "--ll", "--backend", "cpu", "--json")
    assert "Moving to the safe variant" in ran.err
    assert (ran.outcome["res64"], ran.outcome["errors"]) == (final_res64(COMPOSITE, ll=True), 2)


def test_only_work_without_the_gerbicz_check_pays_for_checksums():
    with mock.patch.object(Backend, "open", autospec=True, side_effect=Backend.open) as opened:
        prp.test(PRIME, CPU, proof=2)
        prp.factor(10223, CPU, b1=17, b2=23)
    assert [call.args[0].checksums for call in opened.call_args_list] == [False, False, True]


@pytest.mark.parametrize("plus_one", [False, True], ids=["2^n - 1", "2^n + 1"])
@pytest.mark.parametrize("method", ["pairing", "polynomial"])
def test_a_flipped_bit_in_stage_2s_product_hides_no_factor(method, plus_one):
    number, factor = FACTORED[plus_one]

    def flip_a_digit(stage):
        stage._engine.inner._leave_matrix()
        with editing_stored(stage._engine.inner, stage._x.inner) as raw:
            raw[0] ^= 1

    with at_iteration(600, flip_a_digit, kinds=[PairingStage2, PolynomialStage2]):
        result, _ = factor_by(method, number, CPU)
    assert factor in result.factors and result.errors == 1
    assert factor in prp.factor(number, CPU, b1=B1, b2=2 * B2).factors  # from the kept product


@pytest.mark.parametrize("method", ["pairing", "polynomial"])
def test_a_flipped_bit_in_h_as_it_is_loaded_hides_no_factor(monkeypatch, method):
    number, factor = FACTORED[False]
    h = pow(3, 2 * number * 16 * 9 * 5 * 7 * 11 * 13 * 17, 2**number - 1)
    to_digits, pending = checked.to_digits, [True]

    def misloading(value, plan):
        return to_digits(value ^ (value == h and bool(pending and pending.pop())), plan)

    monkeypatch.setattr(checked, "to_digits", misloading)
    result, _ = factor_by(method, number, CPU)
    assert (result.factors, result.errors) == ([factor], 1)


def test_an_h_that_changes_in_the_hosts_memory_is_noticed(monkeypatch):
    (number, factor), open_stage = FACTORED[False], Stage2Run._open

    def with_another_h(stage, engine, state):
        stage._h ^= 4
        return open_stage(stage, engine, state)

    with monkeypatch.context() as patch, pytest.raises(prp.DeviceError, match="memory"):
        patch.setattr(Stage2Run, "_open", with_another_h)
        prp.factor(number, BIGINT, b1=B1, b2=B2)
    assert prp.factor(number, BIGINT, b1=B1, b2=B2).factors == [factor]


@pytest.mark.parametrize("backend", ["bigint", "cpu"])
def test_a_pause_in_the_middle_of_a_polynomials_round_saves_the_work(monkeypatch, backend):
    """A pause is asked for at every chance within the first round after the bound 600."""
    (number, factor), next_round, saved = FACTORED[False], PolynomialStage2._next_round, []

    def pausing_throughout(stage):
        if stage.iteration < 600 or saved:
            return next_round(stage)
        reasons = cycle(["request", None])
        laptop.while_waiting = lambda: saved.append((stage.iteration, newest_checkpoint()))
        with mock.patch("prp.running.context._reason_to_pause", lambda _: next(reasons)):
            next_round(stage)

    def newest_checkpoint():
        return max(int(Path(path).stem) for path in checkpoints("stage2*/*checked"))

    monkeypatch.setattr(PolynomialStage2, "_next_round", pausing_throughout)
    monkeypatch.setattr("prp.running.pace.Pace.check_due", lambda *_: False)
    monkeypatch.setattr("prp.running.pace.Pace.slice", 100)
    monkeypatch.setattr("prp.worktypes.pm1.stage2._POLL_SECONDS", 0)
    with on_a_laptop() as laptop:
        result, _ = factor_by("polynomial", number, prp.Options(backend=backend))
    assert len(saved) > 2 and all(reached == on_disk for reached, on_disk in saved)
    assert (result.factors, result.errors) == ([factor], 0)
