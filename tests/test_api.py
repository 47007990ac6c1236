"""The public names, as first released. A later release may only add optional arguments."""

import dataclasses
import inspect

import pytest

import prp

pytestmark = pytest.mark.quick

# Arguments in their order, with their defaults. Those after a * must be given by name.
RELEASED = {
    "BenchResult": "exponent ms_per_iter days_per_test iterations res64 backend device ring length "
    "variant max_roundoff profile=()",
    "CheckResult": "exponent iterations match res64 device ring length start=None "
    "first_bad_iteration=None stage=None wrong_side=None report=None cpu_ring='' bitwise=False",
    "FactorResult": "exponent kind='pm1' status='stopped' factors=<factory> b1=0 b2=None "
    "chance=0.0 stage=1 iterations=0 resumed_from=0 backend='' device='' ring='' length=0 errors=0 "
    "known_factors=<factory>",
    "Options": "* backend='auto' device=None ring='auto' length=None threads=None dump=None",
    "Progress": "exponent iteration total ms_per_iter stage=''",
    "TestResult": "exponent kind status iterations res64 resumed_from backend device ring length "
    "errors known_factors proof=None",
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
    "verify": "path options=None * factors=()",
}
PINNED = RELEASED | ADDED_SINCE
ERRORS = {
    "PrpError": [Exception],
    "DeviceError": [prp.PrpError],
    "InputError": [prp.PrpError, ValueError],
    "StorageError": [prp.PrpError],
}


def test_every_public_name_is_pinned_here():
    assert set(prp.__all__) == {*PINNED, *ERRORS, "__version__"}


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


def test_only_a_factor_result_can_be_changed():
    result = prp.FactorResult(11)
    result.status = "F"
    result.factors.append("23")
    assert result == prp.FactorResult(11, "pm1", "F", ["23"])
    with pytest.raises(dataclasses.FrozenInstanceError):
        prp.test(7).status = "C"
