"""Powers and products, on any engine."""

from prp.engine import Engine, Reg


def power(engine: Engine, y: Reg, exponent: int) -> Reg:
    """Give y^exponent in a new register."""
    if not exponent:
        return engine.load(1)
    x, base = engine.copy(y), engine.prepare(y)
    for bit in f"{exponent:b}"[1:]:
        engine.square(x)
        if bit == "1":
            engine.mul(x, base)
    return x


def times(engine: Engine, x: Reg, y: Reg) -> Reg:
    """Multiply x by y in place, and give x."""
    engine.mul(x, engine.prepare(y))
    return x
