"""What the offline compilers build: the untuned kernels of each ring, at two current exponents."""

from itertools import product

from prp.gpu import source
from prp.gpu.variant import fitting_variants
from prp.modulus import Modulus
from prp.transform.plan import choose_plan, largest_exponent
from prp.transform.rings import RINGS
from prp.units import format_length

PLANS = [
    choose_plan(Modulus(p), ring=ring)
    for ring, p in product(RINGS.values(), (77936863, 136279841))
    if p <= largest_exponent(ring)
]


def default_programs(plan, limits):
    """Give a title, and the text of the carry program and of the product program."""
    variant = fitting_variants(plan.length, plan.ring, limits)[0]
    programs = source.carry_source(plan, variant), source.product_source(plan, variant)
    title = f"{plan.modulus} {plan.ring.name} {format_length(plan.length)}: {variant}"
    return title, [program.text for program, _ in programs]
