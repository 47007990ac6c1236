"""Each ring's arithmetic on vectors. The type of an array of points tells which ring it is in."""

import numpy as np

from prp.cpu.rings import m31, m31m61, m61
from prp.cpu.rings.base import Arithmetic
from prp.cpu.rings.floating import Floating
from prp.cpu.rings.modular import Modular
from prp.transform import rings

ARITHMETIC: dict[str, Arithmetic] = {
    "fp64": Floating(rings.FP64),
    "fp32": Floating(rings.FP32),
    "m31": Modular(rings.M31, np.uint32, (m31.FIELD,)),
    "m61": Modular(rings.M61, np.uint64, (m61.FIELD,)),
    "m31m61": m31m61.Joined(rings.M31M61, np.int64, (m61.FIELD, m31.FIELD)),
}
BY_STORAGE = {np.dtype(arithmetic.storage): arithmetic for arithmetic in ARITHMETIC.values()}
