"""A Mersenne primality tester for GIMPS volunteers. Only the names in `__all__` are public."""

import logging

from prp.api import bench, check, factor, test
from prp.backends import Options
from prp.checker import CheckResult
from prp.errors import DeviceError, InputError, PrpError, StorageError
from prp.factoring import FactorResult
from prp.pace import Progress
from prp.testing import TestResult
from prp.timing import BenchResult
from prp.version import __version__

__all__ = [
    "BenchResult",
    "CheckResult",
    "DeviceError",
    "FactorResult",
    "InputError",
    "Options",
    "Progress",
    "PrpError",
    "StorageError",
    "TestResult",
    "__version__",
    "bench",
    "check",
    "factor",
    "test",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
