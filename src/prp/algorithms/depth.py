"""How far GIMPS trial factors a number before it tests it."""

import math

# For each depth in bits, the exponent above which GIMPS uses it.
_DEPTHS = {
    74: 60_940_000,
    75: 77_910_000,
    76: 96_830_000,
    77: 120_000_000,
    78: 153_400_000,
    79: 199_500_000,
    80: 253_500_000,
    81: 322_100_000,
    82: 408_400_000,
    83: 516_800_000,
    84: 662_000_000,
    85: 842_000_000,
    86: 1_071_000_000,
}


def usual_bits(p: int) -> int:
    """Give GIMPS's depth for an exponent. Below its table, a formula continues the trend."""
    trend = math.floor(min(77 + 3 * math.log2(p / 130e6), 2.85 * math.log2(p)))
    return max((bits for bits, lowest in _DEPTHS.items() if p > lowest), default=trend)
