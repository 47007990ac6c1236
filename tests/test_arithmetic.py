"""`prp.Modulus`, and the other functions for scripts, against Python's integers."""

import itertools
import math
import operator
import pickle
import random
import re
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

import prp
from tests.faults import editing_stored
from tests.support import BIGINT, COMPOSITE, PRIME, final_res64, ll_residue, write_work


def random_step(rng, values, modulus):
    """Give a new residue and the integer that it should be."""
    (x, a), (y, b), small = rng.choice(values), rng.choice(values), rng.randrange(70)
    binary = rng.choice([operator.add, operator.sub, operator.mul])
    return rng.choice(
        [
            lambda: (binary(x, y), binary(a, b)),
            lambda: (binary(x, x), binary(a, a)),
            lambda: (binary(x, small - 9), binary(a, small - 9)),
            lambda: (binary(b, x), binary(b, a)),
            lambda: (-x, -a),
            lambda: (x**small, pow(a, small, modulus)),
            lambda: (x.squared(small % 5), pow(a, 2 ** (small % 5), modulus)),
        ]
    )()


@pytest.mark.parametrize(
    ("backend", "ring"),
    [*((name, "auto") for name in ("bigint", "oracle", "cpu", "gpu")), ("cpu", "m31m61")],
)
@pytest.mark.parametrize("c", [-1, 1])
def test_random_expressions(backend, ring, c):
    rng, modulus = random.Random(c), 2**COMPOSITE + c
    m = prp.Modulus(f"2^{COMPOSITE}{c:+}", prp.Options(backend=backend, ring=ring))
    starts = [3, -1, modulus + 5, *(rng.getrandbits(COMPOSITE + 9) for _ in range(5))]
    values = [(m(start), start % modulus) for start in starts]
    for _ in range(150):
        x, a = random_step(rng, values, modulus)
        values.append((x, a % modulus))
    # Nothing was read until now, and no later step has changed an earlier value.
    assert [int(x) for x, _ in values] == [a for _, a in values] and int(m) == modulus
    for (x, a), (y, b) in zip(values, rng.sample(values, 20), strict=False):
        assert (x == y, x == b, x == a - modulus, bool(x)) == (a == b, a == b, True, a != 0)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_long_chain_of_additions_stays_in_range(backend):
    m = prp.Modulus(COMPOSITE, prp.Options(backend=backend))
    x = m(3).squared(20)
    for _ in range(100):
        x += x
    assert x * x == pow(3, 2**21, int(m)) << 200


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_value_that_is_damaged_at_rest_raises_and_spares_other_values(backend):
    m = prp.Modulus(COMPOSITE, prp.Options(backend=backend))
    damaged, sound = m(3).squared(20), m(3).squared()
    assert damaged == pow(3, 2**20, int(m))
    with editing_stored(m._calculator.engine.inner, damaged._value.register.inner) as raw:
        raw[0] ^= 1
    for use, value in itertools.product((int, bool, sound.__eq__), (damaged, damaged * sound + 1)):
        with pytest.raises(prp.DeviceError, match="checksum"):
            use(value)
    assert sound == 9


@pytest.mark.parametrize("backend", ["bigint", "cpu"])
def test_a_wagstaff_number_is_the_modulus_that_it_names(backend):
    w, m = (2**1709 + 1) // 3, prp.Modulus("W1709", prp.Options(backend=backend))
    whole = prp.Modulus("2^1709+1", prp.Options(backend=backend))
    assert (int(m), int(m(-1)), int(m(w + 5)), bool(m(2 * w))) == (w, w - 1, 5, False)
    assert m(3) ** (w - 1) == 1 and m(w + 1) == m(1) and hash(m(w + 1)) == hash(m(1))
    assert whole(3) ** (w - 1) == pow(3, w - 1, 3 * w) != 1 and whole(1) != m(1)


@pytest.mark.parametrize("backend", ["bigint", "cpu"])
@pytest.mark.parametrize(
    ("number", "factor"), [("M4441", 26647), ("W5011", 230507), ("F12", 114689)]
)
def test_inverses_and_gcds(backend, number, factor):
    m, rng = prp.Modulus(number, prp.Options(backend=backend)), random.Random(1)
    for value in (0, 1, 3, factor, factor * rng.getrandbits(4000), rng.getrandbits(4000)):
        assert m(value).gcd() == math.gcd(value, int(m))
        if m(value).gcd() == 1:
            assert m(value).inverse() == pow(value, -1, int(m))
            assert m(value) ** -5 == pow(value, -5, int(m))
        else:
            with pytest.raises(prp.InputError, match="shares a factor"):
                m(value).inverse()


@pytest.mark.parametrize("number", [4441, "W1709", "F10", "2^1002+1"])
def test_residues_can_be_pickled_and_show_their_value(number):
    m = prp.Modulus(number, prp.Options(backend="cpu"))
    x, value = m(3) ** 5000, pow(3, 5000, int(m))
    first, second = (pickle.loads(pickle.dumps(one)) for one in (x, m(7)))
    assert isinstance(first, prp.Residue) and first._modulus is second._modulus
    assert first * second - x == 6 * value and int(pickle.loads(pickle.dumps(m))) == int(m)
    assert f"...{value % 2**64:016x} modulo" in repr(x) and "Residue 7 modulo" in repr(second)


def test_a_short_integer_is_loaded_only_once():
    m = prp.Modulus(PRIME, prp.Options(backend="cpu"))
    engine, s = m._calculator.engine, m(4)
    with mock.patch.object(engine, "load", wraps=engine.load) as load:
        for _ in range(100):
            s = s * s - 2
    assert load.call_count == 1 and s == ll_residue(PRIME, 100)


@pytest.mark.quick
def test_misuse_is_refused():
    x, y = prp.Modulus("M61")(3), prp.Modulus("W61")(3)
    for misuse in (
        lambda: x * y,
        lambda: (x - 3) ** -1,
        lambda: x.squared(-1),
        lambda: prp.Modulus("W4"),
    ):
        with pytest.raises(prp.InputError):
            misuse()
    with pytest.raises(TypeError):
        x + 0.5
    assert x != y and x != "3" and len({x, x + 0}) == 1


@pytest.mark.quick
@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (
            partial(prp.test, f"M{COMPOSITE}", BIGINT),
            {"is_prime": False, "res64": final_res64(COMPOSITE)},
        ),
        (
            partial(prp.test, COMPOSITE, BIGINT, ll=True),
            {"is_prime": False, "res64": final_res64(COMPOSITE, ll=True)},
        ),
        (partial(prp.factor, 10223, BIGINT, b1=17, b2=23), {"factors": ["1846703167"]}),
    ],
)
def test_without_a_folder_nothing_is_written(run, expected, tmp_path_factory, monkeypatch):
    scratch, seen = tmp_path_factory.mktemp("scratch"), []
    monkeypatch.setattr("tempfile.tempdir", str(scratch))

    def look(progress=None):
        seen.append([*Path().iterdir(), *scratch.iterdir()])

    with mock.patch("os.fsync") as sync:
        result = run(folder=None, on_progress=look)
    look()
    assert len(seen) > 1 and not any(seen) and not sync.called
    assert {key: getattr(result, key) for key in expected} == expected
    assert result == run(folder=".") and result.status in ("C", "F")


@pytest.mark.quick
@pytest.mark.parametrize("option", [{"proof": 2}, {"cross_check": True}])
def test_what_needs_a_folder_is_refused_without_one(option):
    with pytest.raises(prp.InputError, match="needs a folder"):
        prp.test(COMPOSITE, folder=None, **option)


@pytest.mark.quick
def test_status():
    write_work("PRP=1,2,9973,-1", "Fermat,Test=12")
    prp.test(9973, BIGINT, iters=40)
    found = [(one.number, one.state, one.iteration) for one in prp.status(".")]
    assert found == [("M9973", "stopped", 40), ("F12", "waiting", 0)]
    with pytest.raises(prp.InputError):
        prp.status("missing")


def test_the_worked_example(capsys):
    manual = (Path(__file__).parents[1] / "docs" / "python.md").read_text("utf-8")
    code, output = re.search(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", manual).groups()
    exec(code, {})
    assert capsys.readouterr().out == output
