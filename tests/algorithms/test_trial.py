"""Trial factoring's levels, engines and checks, against brute force and published factors."""

import random
import re
from contextlib import closing
from functools import cache
from unittest import mock

import gmpy2
import numpy as np
import pytest

import prp
from prp import trialoracle
from prp.algorithms.trial import search as searching
from prp.algorithms.trial.audit import Audit
from prp.algorithms.trial.classes import CLASSES
from prp.algorithms.trial.engine import LIMB_BITS, LIMB_MASK, Batch, Report, Schedule
from prp.algorithms.trial.level import MAX_BITS, METHODS, Level
from prp.algorithms.trial.sieve import sieve_for
from prp.backends.trial import choose_trial_backend
from prp.diagnostics.trialcheck import agrees_with_oracle
from prp.errors import MismatchError
from prp.gpu.source import read_kernel_file
from prp.modulus import SpecialModulus
from tests.trialplaces import LONG_FACTORS, factors_around, position_of
from tools import trial_campaign

ENGINES = ["oracle", "cpu", "gpu"]


@pytest.fixture(scope="module", params=ENGINES)
def search(request):
    backend = choose_trial_backend(prp.Options(backend=request.param, threads=2))
    with closing(backend.open(SpecialModulus(136279841))) as opened:
        yield opened


@pytest.fixture(scope="module")
def on_cpu():
    with closing(choose_trial_backend(prp.Options(backend="cpu")).open(SpecialModulus(11))) as cpu:
        yield cpu


def may_be_factor(level, f):
    """Tell whether a prime passes all that the level's method may ask of a factor."""
    base = 2 * level.modulus.wrap  # which has order p
    degree = 2 if not level.rings else 8 if f % 8 == 1 else 6 if f % 3 == 1 else 2
    return gmpy2.is_prime(f) and gmpy2.powmod(base, (f - 1) // degree, f) == 1


def candidates(modulus, bits):
    step = 2 * modulus.exponent
    return range(2 ** (bits - 1) + (1 - 2 ** (bits - 1)) % step, 2**bits, step)


@cache
def brute_force(modulus, bits):
    itself = modulus.value // (1 if modulus.is_mersenne else 3)
    divisors = (f for f in candidates(modulus, bits) if f > 1 and itself % f == 0 and f < itself)
    return [f for f in divisors if gmpy2.is_prime(f)]


def search_in_pieces(search, level, rng):
    position, factors = 0, []
    for end in sorted({*(rng.randint(1, level.tiles) for _ in range(3)), level.tiles}):
        while position < end:
            position, found = search.advance(level, position, end=end)
            factors += found
    return sorted(factors)


@pytest.mark.parametrize("method", METHODS)
def test_every_prime_factor_is_found_and_nothing_else(search, method):
    rng = random.Random(method)
    with_factors = [(47, -1, 24), (53, -1, 25), (37, 1, 25)]
    others = [(int(gmpy2.next_prime(rng.randrange(30, 60))), c, 24) for c in (-1, 1)]
    for p, c, bits in with_factors + others:
        level = Level(SpecialModulus(p, c), bits, method)
        assert not level.is_tiny and bool(level.rings) == (method == "lattice")
        assert search_in_pieces(search, level, rng) == brute_force(level.modulus, bits)
    assert all(brute_force(SpecialModulus(p, c), bits) for p, c, bits in with_factors)


@pytest.mark.parametrize("c", [-1, 1])
def test_factors_below_the_sieves_primes_are_found_but_not_the_number_itself(on_cpu, c):
    for p in (3, 5, 7, 11, 13, 17, 19, 23, 29, 43, 251):
        modulus = SpecialModulus(p, c)
        for bits in range(1, 20):
            found = on_cpu.advance(Level(modulus, bits, "linear"), 0).factors
            assert list(found) == brute_force(modulus, bits)
    # Its only prime factor lies in a level that needs an engine.
    level = Level(SpecialModulus(31, c), 31 if c == -1 else 30, "linear")
    assert search_in_pieces(on_cpu, level, random.Random(0)) == []


@pytest.mark.parametrize("c", [-1, 1])
@pytest.mark.parametrize("method", METHODS)
def test_every_prime_that_may_be_a_factor_is_tested(search, method, c):
    """Here every candidate is near, so it is reported, and its residue is recomputed."""
    level, tested, position = Level(SpecialModulus(41, c), 23, method), set(), 0
    audit = Audit(search.engine.power_sign, trialoracle.survivors)
    assert bool(level.rings) == (method == "lattice")
    while position < level.tiles:
        part, own = level.locate(position)
        corners, position = part.corners(0, part.tiles), position + len(own)
        batch = Batch(sieve_for(part, 1), part.mask, corners, near=2**LIMB_BITS)
        report = search.engine.start(batch)()
        audit.add(batch, report)
        corners = corners.tolist()
        tested |= {
            part.grid.candidate(corners[tile], cell) for tile, cell, _ in report.hits.tolist()
        }
    assert tested >= {f for f in candidates(level.modulus, 23) if may_be_factor(level, f)}


def nearest_possible(level, f, step):
    while not may_be_factor(level, f):
        f += step
    return f


@pytest.mark.parametrize("method", METHODS)
def test_the_ends_of_long_levels_and_their_classes_survive_the_sieve(method):
    rng = random.Random(method)
    for p, bits in [(136279841, 77), (4294967291, MAX_BITS), (1000003, 70), (101, 85)]:
        level = Level(SpecialModulus(p, rng.choice([-1, 1])), bits, method)
        every = candidates(level.modulus, bits)
        ends = [(every[0], every.step), (every[-1], -every.step)]
        if method == "linear":
            for own in (level.classes.classes[0], level.classes.classes[-1]):
                first = (own - every[0] // every.step) % CLASSES
                in_class = every[first::CLASSES]
                ends += [(in_class[0], in_class.step), (in_class[-1], -in_class.step)]
        else:
            ends += [(every[rng.randrange(2**bits // (4 * p))], every.step) for _ in range(2)]
        for f in (nearest_possible(level, *end) for end in ends):
            part, own = level.locate(position_of(level, f))
            (corner,) = part.corners(own.start, 1).tolist()
            cells = trialoracle.survivors(sieve_for(part, 0.05), part.mask, corner)
            assert any(part.grid.candidate(corner, cell) == f for cell in cells.tolist())


def test_corners_in_a_run_are_those_that_come_one_by_one():
    for method in METHODS:
        level = Level(SpecialModulus(4294967291), MAX_BITS, method)
        part, _ = level.locate(0)
        first = getattr(part, "tiles_per_class", 0) + 20_000 - 40_000 * (method == "linear")
        run = part.corners(first, 2**15)
        for later in (1, 2, 2**14, 19_999, 20_000, 2**15 - 1):
            assert (run[later] == part.corners(first + later, 1)[0]).all()


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_known_long_factors(name):
    with closing(
        choose_trial_backend(prp.Options(backend=name)).open(SpecialModulus(11))
    ) as search:
        search.self_test()
        for modulus, f in LONG_FACTORS:
            assert modulus.value % f == 0
            assert factors_around(search, modulus, f, "lattice", tiles=0) == [f]


@pytest.mark.parametrize("bits", [40, 61, 83, 84, 94, MAX_BITS])
def test_sieves_and_residues_at_the_top_of_a_level(search, bits):
    if isinstance(search.engine, trialoracle.TrialOracle):
        p, f = 4294967291, int(gmpy2.prev_prime(2**bits))
        count = 3 if bits <= 83 else 4
        limbs = np.array([f >> LIMB_BITS * i & LIMB_MASK for i in range(count)])
        x = trialoracle.power(limbs, pow(-f, -1, 2**LIMB_BITS), Schedule.of(p, count))
        assert sum(int(limb) << LIMB_BITS * i for i, limb in enumerate(x)) % f == pow(2, -p, f)
        return
    p = int(gmpy2.prev_prime(2 ** min(32, bits // 2 - 11)))
    level = Level(SpecialModulus(p, 1 if bits % 2 else -1), bits, "linear")
    assert agrees_with_oracle(search.engine, level.classes, depth=0.25)


def test_the_kernels_have_the_oracles_functions():
    kernels = "".join(read_kernel_file(f"trial/{name}.cl") for name in ("sieve", "power", "search"))
    names = {"sieve_class", "sieve_conic", "square", "power", "try_candidate"}
    assert names <= set(re.findall(r"INLINE \w+ (\w+)\(", kernels)) & set(vars(trialoracle))


def test_positions_and_credit_are_those_of_mfaktc():
    level = Level(SpecialModulus(136279841), 77, "linear")
    classes = [c for c in range(CLASSES) if level.after_class(c) > level.after_class(c - 1)]
    assert len(classes) == 960 and level.after_class(CLASSES - 1) == level.tiles
    assert level.ghz_days == pytest.approx(112.3, abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_the_share_rises_from_nothing_to_all(method):
    level = Level(SpecialModulus(136279841), 77, method)
    shares = [level.share(level.tiles * step // 9973) for step in range(9974)]
    assert shares == sorted(set(shares)) and (shares[0], shares[-1]) == (0, 1)


def test_the_lattice_method_is_chosen_only_for_deep_levels():
    with closing(
        choose_trial_backend(prp.Options(backend="gpu")).open(SpecialModulus(136279841))
    ) as gpu:
        assert [gpu.level(bits).method for bits in (5, 66, 77)] == ["linear", "linear", "lattice"]


def _with_report(search, spoil):
    def start(batch, real=search.engine.start):
        report = real(batch)()
        return lambda: spoil(report)

    return mock.patch.object(search.engine, "start", start)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: r._replace(tested=np.append(r.tested[:-1], -1)), "left out"),
        (lambda r: r._replace(tested=r.tested * 99 // 100), "survivors of its sieve"),
        (lambda r: r._replace(hits=r.hits[::2]), "near misses"),
        (lambda r: r._replace(hits=r.hits ^ [0, 0, 1 << 28]), "wrong residue"),
        (lambda r: r._replace(hits=r.hits ^ [0, 1, 0]), "wrong residue"),
        (lambda r: r._replace(hits=r.hits | [1 << 20, 0, 0]), "was not given"),
        (lambda r: r._replace(cell_sums=r.cell_sums + 1), "disagrees with the oracle"),
    ],
)
def test_each_check_can_fail_and_the_search_then_goes_on(on_cpu, spoil, message):
    level = Level(SpecialModulus(136279841), 66, "linear")
    with _with_report(on_cpu, spoil), pytest.raises(MismatchError, match=message):
        on_cpu.advance(level, 0, end=40)
    assert on_cpu.advance(level, 0, end=2) == (2, ())


def test_a_sieve_that_strikes_the_wrong_cells_is_noticed():
    level = Level(SpecialModulus(136279841), 70, "linear")
    sieve, corners = sieve_for(level.classes, 0.25), level.classes.corners(0, 1)
    batch = Batch(sieve, level.classes.mask, corners, near=4)
    cell = next(c for c in range(257) if sieve.grid.candidate(corners[0].tolist(), c) % 257 == 0)
    low_limb = pow(2, 136279841, sieve.grid.candidate(corners[0].tolist(), cell)) & LIMB_MASK
    report = Report(np.ones(1, int), np.ones(1, int), np.array([[0, cell, low_limb]]), 1)
    with pytest.raises(MismatchError, match="multiple of a small prime"):
        Audit(1, trialoracle.survivors).add(batch, report)


def test_the_self_test_notices_a_missed_factor(on_cpu):
    wrong = searching.KNOWN_FACTORS[0]._replace(position=0)
    with mock.patch.object(searching, "KNOWN_FACTORS", [wrong]), pytest.raises(MismatchError):
        on_cpu.self_test()


@pytest.mark.sweep
@pytest.mark.parametrize("fault", [*trial_campaign.FAULTS, trial_campaign.CONTROL])
def test_a_fault_in_the_kernel_is_caught(fault):
    alarms = trial_campaign.count_alarms(fault, 1)
    assert alarms == (fault != trial_campaign.CONTROL)


def test_in_bursts_the_engine_is_idle_between_batches(on_cpu):
    started, finished, waiting = [], [], []

    def start(batch, real=on_cpu.engine.start):
        started.append(wait := real(batch))
        return lambda: finished.append(batch) or wait()

    level = Level(SpecialModulus(136279841), 66, "linear")
    with (
        mock.patch.object(on_cpu.engine, "start", start),
        mock.patch.object(on_cpu, "in_bursts", True),
    ):
        on_cpu.advance(level, 0, lambda: waiting.append(len(started) - len(finished)), end=30)
    assert set(waiting) == {0}
