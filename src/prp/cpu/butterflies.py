"""Transforms of a few points in registers, in any field."""

import math
from typing import Any

from prp.cpu.points import Point


def turned(point: Point, order: int, power: int) -> Point:
    """Multiply by w^power, where w has this order. Most such roots need no full product."""
    quarters, rest = divmod(4 * power, order)
    root = point.constant(point.field.roots(order, power))
    if rest == order / 2:  # the root of order 8 is (1 - i) times a number
        size = point.constant(point.field.roots(8, 1)).real
        point = (point + point.times_minus_i()).scaled(size)
    elif rest:
        return point * root
    for _ in range(quarters):
        point = point.times_minus_i()
    return point


def _sum_of_scaled(terms: list[tuple[Point, Any]]) -> Point:
    """In floating point, take the largest factor out, so that it can fuse with the next sum."""
    (point, factor), *rest = sorted(terms, key=lambda term: -abs(term[1]))
    constant = point.real.constant
    if point.field.exact:
        return sum((u.scaled(constant(f)) for u, f in rest), point.scaled(constant(factor)))
    return sum((u.scaled(constant(f / factor)) for u, f in rest), point).scaled(constant(factor))


def _odd_prime_dft(u: list[Point]) -> list[Point]:
    """Points j and n - j meet inverse roots: cosines scale their sum, and sines their gap."""
    n, field, half = len(u), u[0].field, range(1, len(u) // 2 + 1)
    cosine, sine = field.half_sums_and_gaps(n).T.tolist()
    sums = {j: u[j] + u[-j] for j in half}
    gaps = {j: u[-j] - u[j] if field.exact else (u[j] - u[-j]).times_minus_i() for j in half}
    out = [sum(sums.values(), u[0])] * n
    for k in half:
        cosines = sum((sums[j].scaled(u[0].real.constant(cosine[j * k % n])) for j in half), u[0])
        sines = _sum_of_scaled([(gaps[j], sine[j * k % n]) for j in half])
        out[k], out[-k] = cosines - sines, cosines + sines
    return out


def dft(u: list[Point]) -> list[Point]:
    """Give the sums of u[j] w^(j k) for each k, where w is the field's root of order len(u)."""
    n = len(u)
    if n <= 2:
        return [u[0] + u[1], u[0] - u[1]] if n == 2 else u
    rows = next((factor for factor in (4, 2, 3) if n % factor == 0 and factor < n), 1)
    if rows == 1:
        return _odd_prime_dft(u)
    columns = n // rows
    if math.gcd(rows, columns) == 1:  # coprime factors need no roots in between (Good-Thomas)
        inner = [dft((u * 2)[c * rows :: columns][:rows]) for c in range(columns)]
        outer = [dft([column[r] for column in inner]) for r in range(rows)]
        return [outer[k % rows][k % columns] for k in range(n)]
    inner = [dft(u[c::columns]) for c in range(columns)]
    outer = [dft([turned(x[r], n, c * r) for c, x in enumerate(inner)]) for r in range(rows)]
    return [outer[k % rows][k // rows] for k in range(n)]


def dft_back(u: list[Point]) -> list[Point]:
    """The inverse is the same, read backwards. It does not divide by the length."""
    first, *rest = dft(u)
    return [first, *reversed(rest)]


def _twiddled(u: list[Point], twiddles: list[Point]) -> list[Point]:
    return [u[0], *(point * root for point, root in zip(u[1:], twiddles, strict=True))]


def butterfly(u: list[Point], twiddles: list[Point], back: bool) -> list[Point]:
    """Twiddle all points but the first, and transform. Given the inverses, `back` undoes that."""
    return _twiddled(dft_back(u), twiddles) if back else dft(_twiddled(u, twiddles))
