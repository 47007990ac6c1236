"""GIMPS's depths, on both sides of the table's first row and at its end."""

import pytest

from prp.algorithms.depth import usual_bits

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("p", "bits"),
    [(60_940_000, 73), (60_940_001, 74), (77_936_863, 75), (136_279_841, 77), (2**32 - 5, 86)],
)
def test_the_usual_depth(p, bits):
    assert usual_bits(p) == bits
