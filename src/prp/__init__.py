"""A Mersenne primality tester for GIMPS volunteers. Only the names in `__all__` are public."""

import logging

from prp.api import bench, check, factor, status, test, trial, verify
from prp.arithmetic import Modulus, Residue
from prp.backends import Options
from prp.diagnostics.bench import BenchResult
from prp.diagnostics.checker import CheckResult
from prp.errors import DeviceError, InputError, PrpError, StorageError
from prp.running.progress import Progress
from prp.version import __version__
from prp.worktypes.pm1.task import FactorResult
from prp.worktypes.primality import TestResult
from prp.worktypes.trial.task import TrialResult

__all__ = [
    "BenchResult",
    "CheckResult",
    "DeviceError",
    "FactorResult",
    "InputError",
    "Modulus",
    "Options",
    "Progress",
    "PrpError",
    "Residue",
    "StorageError",
    "TestResult",
    "TrialResult",
    "__version__",
    "bench",
    "check",
    "factor",
    "status",
    "test",
    "trial",
    "verify",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
