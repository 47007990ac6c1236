"""Which OpenCL device, if any, the options lead to."""

import logging
from typing import TYPE_CHECKING

from prp.backends.options import Options
from prp.errors import DeviceError
from prp.transform.rings import RINGS

if TYPE_CHECKING:
    from prp.gpu.device import Device

log = logging.getLogger(__name__)


def list_devices() -> list["Device"]:
    try:
        from prp.gpu import device
    except (ImportError, OSError) as error:  # pyopencl does not load without an OpenCL library
        log.debug("No OpenCL: %s", error)
        return []
    return device.list_devices()


def choose_device(options: Options) -> "Device | None":
    """Give None if the work is to be done without OpenCL."""
    if options.on_host:
        return None
    devices = list_devices()
    if options.backend == "auto" and options.device is None:
        devices = [device for device in devices if device.is_gpu]
        if not devices:
            return None
    if not devices:
        raise DeviceError(
            "No OpenCL device was found. Install your GPU's OpenCL driver, or prp's extra `pocl`, "
            "or use --backend cpu."
        )
    from prp.gpu.device import find_device

    def has_the_ring(device: "Device") -> bool:
        return options.ring not in RINGS or options.ring in device.rings

    if options.device is None:
        device = next(filter(has_the_ring, devices), devices[0])
    else:
        device = find_device(devices, str(options.device))
    if not has_the_ring(device):
        raise DeviceError(
            f"{device} has no double precision, so it cannot run the ring {options.ring}. "
            "Omit --ring, or use --backend cpu."
        )
    if not device.is_gpu:
        log.info("The OpenCL device %s is not a GPU. Expect it to be slow.", device.name)
    return device


def give_up_device(device: "Device | None", options: Options, error: DeviceError) -> None:
    """Say that the CPU takes over. Raise the error instead if the user did not leave that open."""
    if not device or options.backend != "auto" or options.device is not None:
        raise error
    log.warning("%s\nThe CPU does the work instead.", error)
