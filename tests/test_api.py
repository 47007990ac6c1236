"""The public names, and the arguments and attributes that programs rely on."""

import dataclasses
import inspect

import pytest

import prp
from tests.support import BIGINT, hex64, prp_residue

pytestmark = pytest.mark.quick

# Arguments in their order, with their defaults. Those after a * must be given by name.
RELEASED = {
    "Options": "* backend='auto' device=None ring='auto' length=None threads=None dump=None",
    "Progress": "exponent iteration total ms_per_iter stage=''",
    "bench": "p options=None * iters=None",
    "check": "p options=None * iters=100 against=None folder='.'",
    "factor": "p options=None * b1=None b2=None bits=None tests_saved=1.3 factors=() memory=None "
    "folder='.' on_progress=None",
    "test": "p options=None * ll=False iters=None shift=None cross_check=False factors=() "
    "proof=None folder='.' on_progress=None",
}
ADDED_SINCE = {
    "Modulus": "number options=None",
    "status": "folder='.'",
    "trial": "p options=None * from_bits=None to_bits=None folder='.' on_progress=None",
    "verify": "path options=None * factors=()",
}
PINNED = RELEASED | ADDED_SINCE
# prp makes these, and a program reads their attributes.
RESULTS = {
    "BenchResult": "exponent ms_per_iter days_per_test iterations res64 backend device ring length "
    "variant max_roundoff profile threads number",
    "CheckResult": "exponent iterations match res64 device ring length start first_bad_iteration "
    "stage wrong_side report cpu_ring bitwise operation backend against method number",
    "FactorResult": "exponent kind status factors b1 b2 chance stage iterations resumed_from "
    "backend device ring length errors known_factors cross_checks last_cross_check number d "
    "b2_start composite_factors",
    "TestResult": "exponent kind status iterations res64 resumed_from backend device ring length "
    "errors known_factors proof cross_checks last_cross_check residue_type unvouched number pepin",
    "TrialResult": "exponent number kind status factors from_bits to_bits ghz_days iterations "
    "resumed_from backend device errors known_factors",
}
ERRORS = {
    "PrpError": [Exception],
    "DeviceError": [prp.PrpError],
    "InputError": [prp.PrpError, ValueError],
    "StorageError": [prp.PrpError],
}


def test_every_public_name_is_pinned_here():
    assert set(prp.__all__) == {*PINNED, *RESULTS, *ERRORS, "Residue", "__version__"}


@pytest.mark.parametrize("name", PINNED)
def test_the_released_arguments_still_work(name):
    parameters = inspect.signature(getattr(prp, name)).parameters.values()
    now = {str(one.replace(annotation=one.empty)): one for one in parameters}
    by_position, _, by_name = (part.split() for part in PINNED[name].partition("*"))
    positional = [text for text, one in now.items() if one.kind == one.POSITIONAL_OR_KEYWORD]
    assert positional[: len(by_position)] == by_position
    assert set(by_name) <= now.keys()
    added = now.keys() - {*by_position, *by_name}
    assert all("=" in text for text in added)


def test_errors_keep_their_base_classes():
    for name, bases in ERRORS.items():
        assert all(issubclass(getattr(prp, name), base) for base in bases)


@pytest.mark.parametrize("name", RESULTS)
def test_results_keep_their_attributes(name):
    fields = {field.name for field in dataclasses.fields(getattr(prp, name))}
    assert set(RESULTS[name].split()) <= fields


def test_a_result_cannot_be_changed():
    for result in (prp.test(7), prp.factor(11, b1=100, b2=100)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.status = "C"


def test_a_bound_or_a_count_may_be_a_whole_float():
    found = prp.factor(10223, BIGINT, b1=1e2, b2=1e2, memory=1e9)
    assert (found.factors, repr(found.b1)) == (["1846703167"], "100")
    stopped = prp.test(1279, BIGINT, iters=1e2, shift=5.0, proof=1.0)
    assert (repr(stopped.iterations), stopped.res64) == ("100", hex64(prp_residue(1279, 100)))
    assert prp.bench(1279, BIGINT, iters=1e2).res64 == stopped.res64
    assert prp.check(1279, prp.Options(backend="oracle"), iters=1.0).iterations == 1
    assert repr(prp.Options(threads=2.0, length=0.5 * 1024)) == repr(
        prp.Options(threads=2, length=512)
    )


@pytest.mark.parametrize("value", [100.5, float("inf"), float("nan"), "100"])
def test_any_other_bound_or_count_is_refused(value):
    with pytest.raises(prp.InputError, match=r"b1=.* is not a whole number"):
        prp.factor(10223, BIGINT, b1=value)
    with pytest.raises(prp.InputError, match=r"iters=.* is not a whole number"):
        prp.test(1279, BIGINT, iters=value)
