"""The user's wishes about where and how to compute."""

from dataclasses import dataclass
from pathlib import Path

from prp.errors import InputError
from prp.transform.rings import RINGS
from prp.units import require_count, whole_number

BACKENDS = ("auto", "cpu", "gpu", "bigint", "oracle")
RING_NAMES = ("auto", "no-fp64", *RINGS)


def _require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where and how to compute. The fields mean what the flags of the same names do."""

    backend: str = "auto"
    device: int | str | None = None
    ring: str = "auto"
    length: int | str | None = None
    threads: int | None = None
    dump: Path | str | None = None

    def __post_init__(self) -> None:
        _require_choice("backend", self.backend, BACKENDS)
        _require_choice("ring", self.ring, RING_NAMES)
        if self.device is not None and self.on_host:
            raise InputError(f"--device does not go with --backend {self.backend}. Omit one.")
        if self.length is not None and self.backend == "bigint":
            raise InputError("--length does not go with --backend bigint. Omit one.")
        if self.ring not in ("auto", "fp64") and self.backend == "oracle":
            raise InputError(f"The oracle works only in fp64, not in {self.ring}. Omit --ring.")
        object.__setattr__(self, "threads", whole_number(self.threads, "threads"))
        if not isinstance(self.length, str):
            object.__setattr__(self, "length", whole_number(self.length, "length"))
        require_count(self.threads, "--threads", 1, 1024)

    @property
    def on_host(self) -> bool:
        """Whether the backend is one that never uses OpenCL."""
        return self.backend not in ("auto", "gpu")
