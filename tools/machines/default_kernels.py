"""What the offline compilers build: trial factoring, and each ring's untuned kernels."""

from itertools import product

from prp.gpu import source
from prp.gpu.trial import trial_source
from prp.gpu.variant import fitting_variants
from prp.modulus import SpecialModulus
from prp.transform.checksum import Checksum
from prp.transform.plan import choose_plan, largest_exponent
from prp.transform.rings import RINGS
from prp.units import format_length

PLANS = [
    choose_plan(SpecialModulus(p, c), ring=ring)
    for c, ring, p in product((-1, 1), RINGS.values(), (77936863, 136279841))
    if p <= largest_exponent(ring)
]
# The carry needs the most registers with three fields and a length that is a power of two.
PLANS.append(choose_plan(SpecialModulus(96000011), ring=RINGS["fp32m31m61"]))


def default_programs(plan, limits):
    """Give a title, and the texts of the programs for the carry, the product and the polynomial.

    For 2^p - 1 the carry also comes with checksums. docs/trust.md says how that for 2^p + 1 fares.
    """
    variant = fitting_variants(plan.length, plan.ring, limits, plan.right_angle)[0]
    checksums = [None] if plan.right_angle else [None, Checksum.near(plan)]
    carries = [source.carry_source(plan, variant, checksum)[0].text for checksum in checksums]
    square, multiply, _ = source.product_sources(plan, variant)
    title = f"{plan.modulus} {plan.ring.name} {format_length(plan.length)}: {variant}"
    return title, [*carries, square.text, multiply.text, source.bank_source(plan, variant).text]


def all_programs(limits, has_fp64):
    """Give a title and some texts for trial factoring, and then for each plan."""
    kinds = product((3, 4), (False, True))
    yield "trial factoring", [trial_source(*kind, limits.dialect).text for kind in kinds]
    for plan in PLANS:
        if has_fp64 or not plan.ring.needs_fp64:
            yield default_programs(plan, limits)
