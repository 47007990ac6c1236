"""The number systems that one transform can work in: complex floats, and two finite fields."""

import numpy as np

from prp.transform.fields.base import Field, Points
from prp.transform.fields.floating import Floating
from prp.transform.fields.modular import Modular

FP64 = Floating("fp64", np.float64, bits_at_4m=18.585)
FP32 = Floating("fp32", np.float32, bits_at_4m=3.9)
M31 = Modular("m31", np.uint32, bits=31)
M61 = Modular("m61", np.uint64, bits=61)

__all__ = ["FP32", "FP64", "M31", "M61", "Field", "Floating", "Modular", "Points"]
