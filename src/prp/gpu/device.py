"""Find OpenCL devices, tell them apart, and choose one."""

import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyopencl as cl

from prp.errors import DeviceError, DeviceMemoryError, InputError
from prp.gpu.loader import query_16_bytes
from prp.gpu.variant import Limits, amd_limits
from prp.transform.rings import RINGS
from prp.units import format_size

_UUID_QUERY, _PCI_QUERY = 0x106A, 0x410F  # cl_khr_device_uuid, cl_khr_pci_bus_info
_PCI_PATTERN = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?")
_MICROSOFT = 0x1414
_DIRECT3D_PLATFORM = "OpenCLOn12"  # it offers every card again, through Direct3D
_DRM = Path("/sys/class/drm")
_SEE_LIST = "`prp devices` lists the devices."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    platform: str
    driver: str
    vendor: int  # its PCI ID
    is_gpu: bool
    is_accelerator: bool  # such as an FPGA, or the emulator of one
    shares_memory: bool  # with the host, as integrated GPUs do
    has_fp64: bool
    memory: int
    uuid: str | None
    pci: str | None
    limits: Limits
    handle: Any = field(compare=False, repr=False)

    @property
    def kind(self) -> str:
        return "gpu" if self.is_gpu else "accelerator" if self.is_accelerator else "cpu"

    @property
    def identity(self) -> str:
        return self.uuid or self.pci or self.name

    @property
    def selector(self) -> str:
        """The steadiest value of --device that means this one."""
        return self.uuid or self.pci or str(self.index)

    @property
    def rings(self) -> list[str]:
        return [name for name, ring in RINGS.items() if self.has_fp64 or not ring.needs_fp64]

    @property
    def compute_capability(self) -> int:
        """The generation of an NVIDIA card, or 0."""
        known = "cl_nv_device_attribute_query" in self.handle.extensions.split()
        return int(self.handle.compute_capability_major_nv) if known else 0

    def most_threads(self, kernel: cl.Kernel) -> int:
        """Give the driver's limit on a work-group of this kernel."""
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        most: Any = kernel.get_work_group_info(query, self.handle)
        return int(most)

    def __str__(self) -> str:
        return f"{self.name} ({self.platform}, driver {self.driver})"


def _pci_address(domain: int, bus: int, slot: int, function: int) -> str:
    return f"{domain:04x}:{bus & 0xFF:02x}:{slot:02x}.{function:x}"


def _identity(handle: Any) -> tuple[str | None, str | None]:
    extensions, unique, pci = handle.extensions.split(), None, None
    if "cl_khr_device_uuid" in extensions:
        raw = query_16_bytes(handle, _UUID_QUERY)
        unique = str(uuid.UUID(bytes=raw)) if raw and any(raw) else None
    with suppress(cl.Error):
        if "cl_khr_pci_bus_info" in extensions:
            raw = query_16_bytes(handle, _PCI_QUERY)
            pci = _pci_address(*memoryview(raw).cast("I")) if raw else None
        elif "cl_nv_device_attribute_query" in extensions:
            pci = _pci_address(0, handle.pci_bus_id_nv, *divmod(handle.pci_slot_id_nv, 8))
        elif "cl_amd_device_attribute_query" in extensions:
            place = handle.topology_amd
            pci = _pci_address(0, place.bus, place.device, place.function)
    return unique, pci


def _limits(handle: Any) -> Limits:
    threads = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
    sizes = threads, handle.local_mem_size, handle.max_compute_units
    extensions = handle.extensions.split()
    if "cl_amd_device_attribute_query" in extensions and handle.type & cl.device_type.GPU:
        return amd_limits(*sizes)
    return Limits(*sizes, "nvidia" if "cl_nv_compiler_options" in extensions else "portable")


def _describe(platform: Any, handle: Any) -> Device:
    extensions = handle.extensions.split()
    # Microsoft's own "card" is a program that runs on the CPU.
    is_gpu = bool(handle.type & cl.device_type.GPU) and handle.vendor_id != _MICROSOFT
    return Device(
        0,
        handle.name.strip(),
        platform.name.strip(),
        handle.driver_version.strip(),
        handle.vendor_id,
        is_gpu,
        bool(handle.type & cl.device_type.ACCELERATOR) and not is_gpu,
        bool(handle.host_unified_memory),
        "cl_khr_fp64" in extensions,
        handle.global_mem_size,
        *_identity(handle),
        _limits(handle),
        handle,
    )


def _can_compile(device: Device) -> bool:
    """A PoCL that is older than the processor names it "generic", and then builds nothing."""
    return not re.fullmatch(r".* pocl .*-generic", device.handle.version.strip().lower())


def _usable_devices() -> list[Device]:
    found: list[Device] = []
    with suppress(cl.Error):  # with no driver there is an error, not an empty list
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += [_describe(platform, handle) for handle in platform.get_devices()]
    usable = list(filter(_can_compile, found))
    if found and not usable:
        log.warning(
            "%s is too old for this processor. For OpenCL on it, install your system's own PoCL.",
            found[0],
        )
    return usable


def list_devices() -> list[Device]:
    """List each device once, the likely fastest first, whatever the order of the platforms."""
    found = _usable_devices()
    # Direct3D gives no address and other names, so only the vendor shows that a card has a driver.
    served = {d.vendor for d in found if d.is_gpu and d.platform != _DIRECT3D_PLATFORM}
    found = [d for d in found if d.platform != _DIRECT3D_PLATFORM or d.vendor not in served]
    found.sort(key=lambda d: (d.pci or "~", d.identity, d.platform))
    found.sort(key=lambda d: (not d.is_gpu, d.is_accelerator, d.shares_memory, not d.has_fp64))
    devices: list[Device] = []
    for device in found:
        if not any(_same_hardware(device, earlier) for earlier in devices):
            devices.append(replace(device, index=len(devices)))
    return devices


def _same_hardware(a: Device, b: Device) -> bool:
    if a.pci and b.pci and a.pci != b.pci:
        return False
    # One driver may split a card into parts that share its address.
    same_address = bool(a.pci) and a.pci == b.pci and a.platform != b.platform
    return same_address or (bool(a.uuid) and a.uuid == b.uuid) or a.handle == b.handle


def _amd_address(unique_id: str) -> str | None:
    """Give the PCI address of the card with this ID, which is what gpuOwl's -uid takes."""
    for path in _DRM.glob("card*/device/unique_id"):
        with suppress(OSError):
            if path.read_text().strip().lower() == unique_id:
                return path.parent.resolve().name
    return None


def find_device(devices: list[Device], selector: str) -> Device:
    """Find a device by index, UUID or PCI address."""
    wanted = selector.strip().lower()
    if re.fullmatch(r"[0-9]{1,9}", wanted):
        matches = [device for device in devices if device.index == int(wanted)]
    elif address := _PCI_PATTERN.fullmatch(_amd_address(wanted) or wanted):
        pci = _pci_address(*(int(part or "0", 16) for part in address.groups()))
        matches = [device for device in devices if device.pci == pci]
    else:
        try:
            unique = str(uuid.UUID(wanted.removeprefix("gpu-")))
        except ValueError:
            message = f"{selector!r} is not a device index, UUID or PCI address. {_SEE_LIST}"
            raise InputError(message) from None
        matches = [device for device in devices if device.uuid == unique]
    if not matches:
        raise InputError(f"There is no device {selector}. {_SEE_LIST}")
    return matches[0]


def _is_oversized_buffer(error: cl.Error) -> bool:
    # An error that pyopencl raises by itself has only a text, and no code.
    return "INVALID_BUFFER_SIZE" in str(error)


@contextmanager
def explaining_errors(device: Device) -> Iterator[None]:
    try:
        yield
    except cl.MemoryError as error:
        raise DeviceMemoryError(
            f"{device} is out of memory ({error}). Close other programs that use it, "
            "or use --backend cpu."
        ) from error
    except cl.Error as error:
        if _is_oversized_buffer(error):
            raise DeviceMemoryError(
                f"This number needs a larger buffer than {device} allows, which is "
                f"{format_size(device.handle.max_mem_alloc_size)}. "
                "Use --backend cpu, or a card with more memory."
            ) from error
        raise DeviceError(
            f"{device} failed ({error}). Undo any overclocking, update the driver or restart "
            "the computer, then run the same command again."
        ) from error
