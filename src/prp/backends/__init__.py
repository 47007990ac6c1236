"""Choose the hardware, the ring and the length, and open engines.

Nothing else imports cpu/ or gpu/. They are imported here only when needed, since that is slow.
"""

from prp.backends.backend import Backend
from prp.backends.choice import choose_backend, ring_choices
from prp.backends.devices import choose_device, list_devices
from prp.backends.options import BACKENDS, RING_NAMES, Options

__all__ = [
    "BACKENDS",
    "RING_NAMES",
    "Backend",
    "Options",
    "choose_backend",
    "choose_device",
    "list_devices",
    "ring_choices",
]
