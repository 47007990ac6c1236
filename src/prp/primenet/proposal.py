"""What `prp join` proposes: a kind of work that this machine can finish in time."""

import math
import platform
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from prp.backends import choose_device, list_devices
from prp.errors import DeviceError, InputError
from prp.files.gimps.workpaths import TRIAL_LAYOUTS
from prp.modulus import SpecialModulus
from prp.overview.forecast import sample_speed, sample_trial_speed
from prp.running.settings import Settings
from prp.system.processors import processor_name, usable_cores
from prp.units import format_duration
from prp.worktypes.pm1.memory import DEVICE_SHARE, HOST_SHARE
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, Factoring
from prp.worktypes.primality import PrpTest
from prp.worktypes.proof.proving import DISK_ALLOWANCE
from prp.worktypes.task import Task
from prp.worktypes.trial.task import TrialFactoring

LONGEST_DAYS = 180  # PrimeNet takes an assignment back after a time that only the server knows
_LONGEST_NAME, _LONGEST_PROCESSOR = 20, 64
_NOT_FOR_PRIMENET = re.compile(r"[^A-Za-z0-9_@+,./:()<>=! -]")


@dataclass(frozen=True)
class Work:
    """A kind of work that one can ask PrimeNet for."""

    title: str
    preference: int  # PrimeNet's number for it
    layouts: tuple[str, ...]  # AutoPrimeNet's modes that can fetch it, the best first
    typical: Task  # about the size that PrimeNet gives to a new computer


# AutoPrimeNet fetches Certs only in PRPLL's layout, P-1 only in gpuOwl's, and trial
# factoring only in mfaktc's and mfakto's.
WORK = {
    "double": Work("double checks", 151, ("prpll", "gpuowl"), PrpTest(SpecialModulus(85_000_007))),
    "first": Work("first tests", 150, ("prpll", "gpuowl"), PrpTest(SpecialModulus(150_000_001))),
    "pm1": Work(
        "P-1 factoring",
        4,
        ("gpuowl",),
        Factoring(SpecialModulus(150_000_001), tests_saved=FIRST_TEST_SAVES),
    ),
    "trial": Work(
        "trial factoring",
        12,
        TRIAL_LAYOUTS,
        TrialFactoring(SpecialModulus(150_000_001), from_bits=76, to_bits=77),
    ),
}
# Double checks prove a machine and a new program. A slow machine gets the shortest work.
_DEFAULTS = ("double", "pm1")


@dataclass(frozen=True)
class Machine:
    """What PrimeNet is told. Sizes are in bytes."""

    name: str
    processor: str
    cores: int
    workers: int
    memory: int
    stage_2_memory: int
    disk_per_worker: int


def require_name(name: str, what: str) -> str:
    if not name.strip() or len(name) > _LONGEST_NAME or _NOT_FOR_PRIMENET.search(name):
        raise InputError(
            f"{name[:40]!r} cannot be a {what} at PrimeNet. "
            f"Give up to {_LONGEST_NAME} plain letters, digits, hyphens or underscores."
        )
    return name


def describe_machine(folder: Path, settings: Settings, workers: int) -> Machine:
    """Where `settings` have no limit for memory or disk, take what prp uses by default."""
    device, memory = choose_device(settings.options), psutil.virtual_memory().total
    has_own_memory = device and not device.shares_memory
    usual_memory = (
        device.memory * DEVICE_SHARE if device and has_own_memory else memory * HOST_SHARE
    )
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free_disk = shutil.disk_usage(existing).free
    host_name = _NOT_FOR_PRIMENET.sub("", platform.node())[:_LONGEST_NAME] or "computer"
    processor = _NOT_FOR_PRIMENET.sub("", device.name if device else processor_name())
    return Machine(
        name=require_name(settings.computer or host_name, "computer name"),
        processor=processor.strip()[:_LONGEST_PROCESSOR],
        cores=usable_cores(),
        workers=workers,
        memory=memory,
        # AutoPrimeNet refuses more than the host has, even for a GPU.
        stage_2_memory=min(settings.memory or int(usual_memory), memory),
        disk_per_worker=min(settings.proof_disk or DISK_ALLOWANCE, free_disk // workers),
    )


def _seconds_for(task: Task, settings: Settings, workers: int) -> float:
    """Time one worker, with its share of the cores or of the GPUs."""
    options, sharers = settings.options, 1
    if choose_device(options):
        gpus = 1 if options.device is not None else sum(one.is_gpu for one in list_devices())
        sharers = math.ceil(workers / max(1, gpus))
    elif workers > 1 and not options.threads:
        options = replace(options, threads=max(1, usable_cores() // workers))
    p, its_settings = task.modulus.exponent, replace(settings, options=options)
    if isinstance(task, TrialFactoring):
        ms_per_iteration = sample_trial_speed(its_settings, task)
    else:
        speed = sample_speed(its_settings, p)
        ms_per_iteration = speed.at(p) if speed else None
    if ms_per_iteration is None:
        raise DeviceError("prp cannot propose work without a timing. Try another --backend.")
    iterations = task.total_iterations + task.squarings_after("", Path(), settings)
    return sharers * iterations * ms_per_iteration / 1000


@dataclass(frozen=True)
class Proposal:
    work: Work
    seconds: float  # for one assignment

    @property
    def ends_in_time(self) -> bool:
        return self.seconds <= LONGEST_DAYS * 86400


def propose(wanted: str | None, settings: Settings, workers: int) -> Proposal:
    """`wanted` is a key of WORK. It is proposed even if it is too slow."""
    for name in (wanted,) if wanted else _DEFAULTS:
        proposal = Proposal(WORK[name], _seconds_for(WORK[name].typical, settings, workers))
        if wanted or proposal.ends_in_time:
            return proposal
    raise InputError(
        f"Even the shortest work would take {format_duration(proposal.seconds)} here, so PrimeNet "
        "might take it back. Give it more --threads or --throttle, or insist with --work."
    )
