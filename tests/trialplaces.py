"""Work out which tile of a level holds a given prime, as the search itself never needs to."""

import math

import gmpy2

from prp.algorithms.trial.classes import CLASSES
from prp.algorithms.trial.conics import Box
from prp.algorithms.trial.level import Level
from prp.modulus import SpecialModulus

# Found by GMP-ECM. Those of Wagstaff numbers cover each family, and both lengths of the kernels.
LONG_FACTORS = [
    (SpecialModulus(149), 86656268566282183151),
    (SpecialModulus(173), 155285743288572277679887),
    (SpecialModulus(97), 13842607235828485645766393),
    (SpecialModulus(227, 1), 3454631579714210387),
    (SpecialModulus(157, 1), 96833299198971305921),
    (SpecialModulus(163, 1), 337570547050390415041769),
    (SpecialModulus(109, 1), 2077756847362348863128179),
    (SpecialModulus(149, 1), 7984559573504259856359124657),
]


def square_root(n, prime):
    """Cipolla's method."""
    a = next(a for a in range(prime) if gmpy2.legendre(a * a - n, prime) == -1)
    x, y, w = 1, 0, a * a - n
    for bit in f"{(prime + 1) // 2:b}":
        x, y = (x * x + w * y * y) % prime, 2 * x * y % prime
        if bit == "1":
            x, y = (x * a + w * y) % prime, (x + a * y) % prime
    return x


def as_form(prime, d):
    """Give x and y with x^2 + d y^2 = prime, by Cornacchia's method, or None."""
    if gmpy2.legendre(-d, prime) != 1:
        return None
    larger, x = prime, square_root(-d, prime)
    while x * x > prime:
        larger, x = x, larger % x
    y = math.isqrt((prime - x * x) // d)
    return (x, y) if x * x + d * y * y == prime else None


def logarithm(conic, point):
    """By baby steps and giant steps."""
    steps, babies, power = math.isqrt(conic.order) + 1, {}, (1, 0)
    for n in range(steps):
        babies.setdefault(power, n)
        power = conic.times(power, conic.generator)
    back, point = (power[0], -power[1]), conic.times(point, (1, 0))
    for giant in range(steps + 1):
        if point in babies:
            return (giant * steps + babies[point]) % conic.order
        point = conic.times(point, back)
    raise AssertionError("the generator does not reach this point")


def _place_in_ring(ring, f):
    """Give the box and the tile, or None if f is not of this family."""
    x, y = as_form(f, ring.conic.d) or (0, 0)
    is_x_first = ring.family.columns.coefficient == 1
    of_x, of_y = ring.family if is_x_first else ring.family[::-1]
    x = x if x % of_x.period == of_x.residue else -x
    if not y or (x % of_x.period, y % of_y.period) != (of_x.residue, of_y.residue):
        return None
    tile = logarithm(ring.conic, (x, y))
    if tile > ring.conic.order // 2:
        tile, y = ring.conic.order - tile, -y
    values = zip((x, y) if is_x_first else (y, x), Box(ring, 0).starts, strict=True)
    across, down = (
        (value - start) // ring.step(axis) // size
        for (value, start), axis, size in zip(values, ring.family, ring.box_size, strict=True)
    )
    return across * ring.boxes_across[1] + down, tile


def position_of(level, f):
    """Give None if the level leaves f out, since it cannot be a factor."""
    rounds, of_box, of_classes = level.round_shape
    per_round, before = level.tiles // rounds, 0
    for ring in level.rings:
        if place := _place_in_ring(ring, f):
            done, tile = divmod(place[1], of_box)
            return done * per_round + before + place[0] * of_box + tile
        before += ring.boxes * of_box
    classes = level.classes
    quotient, own_class = divmod(f // (2 * level.modulus.exponent), CLASSES)
    if own_class not in classes.classes:
        return None
    tile = (quotient - level.ks.start // CLASSES) // classes.usual_cells
    done, tile = divmod(
        classes.classes.index(own_class) * classes.tiles_per_class + tile, of_classes
    )
    return done * per_round + before + tile


def factors_around(search, modulus, f, method, tiles):
    """Search the tile that holds f, and this many on each side."""
    level = Level(modulus, f.bit_length(), method)
    middle = 0 if level.is_tiny else position_of(level, f)
    position, end, factors = max(0, middle - tiles), min(level.tiles, middle + tiles + 1), []
    while position < end:
        position, found = search.advance(level, position, end=end)
        factors += found
    return factors
