"""Choosing devices, fitting their limits, and explaining their failures."""

import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pyopencl as cl
import pytest

import prp
from prp.gpu import device as devices
from prp.gpu import loader, program, queue
from prp.gpu.family import GpuFamily
from prp.gpu.variant import Limits, fitting_variants, other_settings
from prp.modulus import SpecialModulus
from prp.running.driver import remember_card
from prp.transform.passes import Pass
from prp.transform.plan import choose_plan, lengths
from prp.transform.rings import RINGS
from tests.support import (
    COMPOSITE,
    FIXTURES,
    assert_arithmetic,
    at_iteration,
    checkpoints,
    editing_kernels,
    final_res64,
    in_the_sweep,
    pretending,
    run_cli,
)

P = COMPOSITE
AMD, INTEL, MICROSOFT = 0x1002, 0x8086, 0x1414


def card(name, bus, fp64=True, kind=cl.device_type.GPU, integrated=False, vendor=AMD):
    place = SimpleNamespace(bus=bus, device=0, function=0)
    return SimpleNamespace(
        name=name,
        extensions="cl_amd_device_attribute_query" * bool(bus) + " cl_khr_fp64" * fp64,
        topology_amd=place,
        type=kind,
        vendor_id=vendor,
        host_unified_memory=integrated,
        driver_version="1.0",
        version="OpenCL 1.2",
        global_mem_size=2**33,
        local_mem_size=2**15,
        max_work_group_size=256,
        max_work_item_sizes=[256] * 3,
        max_compute_units=8,
    )


def platform(name, *cards):
    return SimpleNamespace(name=name, get_devices=lambda: list(cards))


def listed(*platforms):
    with mock.patch.object(cl, "get_platforms", return_value=list(platforms)):
        return devices.list_devices()


def test_the_list_is_the_same_in_any_order_and_has_each_card_once():
    platforms = [
        platform("Runtime", card("Processor", 0, kind=cl.device_type.CPU)),
        platform(
            "Mesa", card("Twin, second driver", 9, fp64=False), card("Built in", 1, integrated=True)
        ),
        platform("Vendor", card("Twin", 9), card("Twin", 3)),
    ]
    for order in (platforms, platforms[::-1]):
        assert [(d.index, d.name, d.pci) for d in listed(*order)] == [
            (0, "Twin", "0000:03:00.0"),
            (1, "Twin", "0000:09:00.0"),
            (2, "Built in", "0000:01:00.0"),
            (3, "Processor", None),
        ]


def test_a_radeon_gets_its_own_dialect_and_the_tuner_tries_the_plain_one_too():
    radeon, other = card("gfx906", 3), card("Arc", 0, vendor=INTEL)
    radeon.local_mem_size, radeon.max_work_group_size = 2**16, 1024
    radeon.max_work_item_sizes = [1024] * 3
    limits = {device.name: device.limits for device in listed(platform("Any", radeon, other))}
    assert limits["gfx906"] == Limits(256, 2**15, 8, "amd") and limits["Arc"].dialect == "portable"
    default = fitting_variants(2**22, RINGS["fp64"], limits["gfx906"])[0]
    assert (default.dialect, default.carry) == ("amd", "stitch")
    assert replace(default, dialect="portable") in other_settings(default)


def test_an_accelerator_is_no_gpu():
    emulator = card("FPGA Emulation Device", 0, kind=cl.device_type.ACCELERATOR, vendor=INTEL)
    processor = card("Processor", 0, kind=cl.device_type.CPU, integrated=True, vendor=INTEL)
    with pretending(*listed(platform("Emulation", emulator), platform("Runtime", processor))):
        assert [one["type"] for one in run_cli("devices", "--json").outcomes] == [
            "cpu",
            "accelerator",
        ]
        assert run_cli("test", P, "--json").outcome["backend"] == "cpu"


def test_direct3d_adds_only_cards_that_have_no_driver_of_their_own():
    direct3d = platform(
        "OpenCLOn12",
        card("Microsoft Basic Render Driver", 0, fp64=False, vendor=MICROSOFT),
        card("AMD Radeon RX 6800 XT", 0, fp64=False),
        card("Intel UHD Graphics", 0, fp64=False, integrated=True, vendor=INTEL),
    )
    processor = card("Processor", 0, kind=cl.device_type.CPU, vendor=INTEL)
    found = listed(direct3d, platform("AMD", card("gfx1030", 3)), platform("Intel", processor))
    assert [d.name for d in found if d.is_gpu] == ["gfx1030", "Intel UHD Graphics"]


def test_a_discrete_card_without_doubles_comes_before_an_integrated_one_with_them():
    both = card("Iris", 1, integrated=True, vendor=INTEL), card("Arc", 3, fp64=False, vendor=INTEL)
    assert [d.name for d in listed(platform("Intel", *both))] == ["Arc", "Iris"]


def test_a_pocl_that_is_older_than_the_processor_is_passed_over(caplog):
    old, new = (card(name, 0, kind=cl.device_type.CPU) for name in ("Old", "Recent"))
    old.version = "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
    new.version = "OpenCL 3.0 PoCL HSTR: pthread-x86_64-pc-linux-gnu-skylake-avx512"
    assert [d.name for d in listed(platform("PoCL", old), platform("PoCL", new))] == ["Recent"]
    assert not caplog.text
    assert listed(platform("PoCL", old)) == [] and "too old for this processor" in caplog.text


def test_a_card_is_chosen_by_index_uuid_or_address():
    first, second = listed(platform("Vendor", card("Twin", 3), card("Twin", 0xA1)))
    unique = "04702b8d-009a-f84a-0ac0-843b5c984750"
    found = [first, replace(second, uuid=unique)]
    for selector in ("1", "a1:00.0", "0000:A1:00.0", "00000000:A1:00.0", "a1:0", f"GPU-{unique}"):
        assert devices.find_device(found, selector).index == 1
    with pretending(*found):
        for selector in ("2", "-1", "04:00.0", unique.replace("0", "1"), "twin"):
            ran = run_cli("test", P, f"--device={selector}")
            assert ran.status == 2 and "prp devices" in ran.err and not checkpoints()


@pytest.mark.posix_only(reason="it imitates Linux's /sys, with links and with colons in names")
def test_an_amd_card_is_chosen_by_its_unique_id(monkeypatch):
    for number, (address, unique) in enumerate(
        [("0000:a1:00.0", "AB12"), ("0000:03:00.0", "cd34")]
    ):
        Path(address).mkdir()
        Path(address, "unique_id").write_text(f"{unique * 4}\n")
        Path(f"card{number}").mkdir()
        Path(f"card{number}/device").symlink_to(Path(address).absolute())
    monkeypatch.setattr(devices, "_DRM", Path())
    found = listed(platform("Vendor", card("Twin", 3), card("Twin", 0xA1)))
    assert [devices.find_device(found, unique * 4).index for unique in ("ab12", "CD34")] == [1, 0]


def test_a_folder_warns_when_its_index_means_another_card(device):
    def run_on(pci):
        with pretending(replace(device, pci=pci, uuid=None)):
            return run_cli("test", P, "--device", 0, "--iters", 10).err

    assert "CHANGED" not in run_on("0000:03:00.0") + run_on("0000:03:00.0")
    warning = run_on("0000:09:00.0")
    assert "THE DEVICE HAS CHANGED" in warning and "03:00.0" in warning and "09:00.0" in warning


def test_a_device_record_in_format_1_is_read(caplog):
    shutil.copy(FIXTURES / "format-1/devices.json", ".")
    remember_card(Path(), "0", "Another card")
    assert "was Example GPU (0000:03:00.0)" in caplog.text


def test_no_platform_at_all():
    with mock.patch.object(cl, "get_platforms", side_effect=cl.LogicError("no platform")):
        assert run_cli("test", P, "--json").outcome["backend"] == "cpu"
        assert run_cli("devices").status == 0
        for command in ("test", "check"):
            ran = run_cli(command, P, "--backend", "gpu")
            assert ran.status == 3 and ran.err.count("\n") == 1 and "driver" in ran.err


def test_no_opencl_library_and_no_writable_cache():
    Path("file").touch()
    script = "import sys; sys.modules['pyopencl'] = None; import prp; print(prp.test(1279).status)"
    settings = os.environ | {"PRP_CACHE_DIR": "file/cache", "NUMBA_OPT": "0"}  # compile quickly
    assert subprocess.check_output([sys.executable, "-c", script], env=settings).strip() == b"P"


@pytest.mark.parametrize(
    ("threads", "kibibytes"),
    [
        *[(64, 16), (256, 32), (1024, 16), (1024, 48)],
        *starmap(in_the_sweep, [(64, 32), (64, 48), (256, 16), (256, 48), (1024, 32)]),
    ],
)
def test_every_length_fits_small_limits(threads, kibibytes):
    for ring, length in ((one, n) for one in RINGS.values() for n in lengths(one)):
        variant = fitting_variants(length, ring, Limits(threads, 1024 * kibibytes, 8))[0]
        assert 2 * variant.height * variant.width == length
        assert max(variant.columns.threads, variant.rows.threads) <= threads
        needed = max(variant.columns.plane_bytes + 8 * variant.height, variant.rows.plane_bytes)
        assert needed < 1024 * kibibytes


def test_a_kernels_own_limit_is_obeyed(device):
    small = replace(device, limits=Limits(256, 16 * 1024, 2))
    with mock.patch.object(cl.Kernel, "get_work_group_info", return_value=32):
        engine = GpuFamily(small, None).open_default(choose_plan(SpecialModulus(1257787)), False)
    assert max(one.group[0] for group in engine.launches.of_pass.values() for one in group) <= 32
    assert_arithmetic(engine)


def test_a_device_too_small_for_anything_is_explained(device):
    with pretending(replace(device, limits=Limits(256, 64, 2))):
        ran = run_cli("test", P, "--backend", "gpu")
    assert ran.status == 3 and "local memory" in ran.err


def test_a_length_that_only_the_cpu_has_is_refused_elsewhere():
    for backend in ("gpu", "oracle"):
        ran = run_cli("bench", 400_009, "--backend", backend, "--length", "21K")
        assert ran.status == 2 and "--backend cpu" in ran.err
    assert (
        run_cli("bench", 400_009, "--backend", "cpu", "--length", "21K", "--iters", 30).status == 0
    )


def test_a_build_error_shows_device_driver_and_log(device):
    with editing_kernels("settle.cl", "kernel void settle(", "kernel no_such_type settle("):
        ran = run_cli("test", P, "--backend", "gpu", "--ring", "fp64", "--dump", "dump")
        with pretending(replace(device, is_gpu=True)):
            auto = run_cli("test", P, "--json")
    assert ran.status == 3 and "Traceback" not in ran.err
    assert all(fact in ran.err for fact in (device.name, device.driver, "no_such_type"))
    assert "settle.cl" in ran.err or device.limits.dialect == "nvidia"  # which ignores `#line`
    assert {path.suffix for path in Path("dump").iterdir()} == {".cl", ".log"}
    assert (auto.outcome["backend"], auto.outcome["res64"]) == ("cpu", final_res64(P))


def test_only_nvidia_is_asked_for_several_builds_at_once(device):
    compilers, build = set(), program.build

    def building(*arguments):
        compilers.add(threading.get_ident())
        time.sleep(0.2)  # a second thread, if there is one, has time to take the next program
        return build(*arguments)

    with mock.patch.object(program, "build", building):
        GpuFamily(device, None).open_default(choose_plan(SpecialModulus(P)), False)
    assert len(compilers) == (3 if device.limits.dialect == "nvidia" else 1)


def test_assembly_that_does_not_build_is_tried_only_once(device, private_cache):
    nvidia = replace(device, limits=replace(device.limits, dialect="nvidia"))
    with (
        pretending(nvidia),
        editing_kernels("dialects/nvidia.cl", '"membar.gl;"', "nonsense"),
        mock.patch.object(program, "build", side_effect=program.build) as build,
    ):
        for _ in range(2):
            options = prp.Options(backend="gpu", ring="fp64")  # a GPU would also probe each ring
            assert prp.test(P, options).res64 == final_res64(P)
    # An engine has three programs. Once one has failed, the others may not even be tried.
    dialects = [call.args[3] for call in build.call_args_list]
    assert dialects[-6:] == ["portable"] * 6 and dialects[:-6] in (
        ["nvidia"] * n for n in (1, 2, 3)
    )


@pytest.mark.parametrize(
    ("error", "cure"), [(cl.MemoryError, "out of memory"), (cl.RuntimeError, "update the driver")]
)
def test_a_device_that_dies_in_mid_run(device, monkeypatch, error, cure):
    def die(test):
        monkeypatch.setattr(cl, "enqueue_marker", mock.Mock(side_effect=error("gone")))

    with at_iteration(2000, die):
        ran = run_cli("test", P, "--backend", "gpu")
    assert ran.status == 3 and all(fact in ran.err for fact in (device.name, device.driver, cure))
    assert cure in Path("prp.log").read_text()
    result = prp.test(P, prp.Options(backend="cpu"))
    assert result.resumed_from > 1400 and result.res64 == final_res64(P)


def test_the_loader_is_reached_without_pyopencl(device):
    sizes = loader.query_16_bytes(device.handle, cl.device_info.GLOBAL_MEM_SIZE)
    assert int.from_bytes(sizes[:8], sys.byteorder) == device.memory
    assert loader.query_16_bytes(device.handle, 0xFFFF) is None
    engine = GpuFamily(device, None).open_default(choose_plan(SpecialModulus(P)), False)
    with mock.patch.object(cl, "enqueue_nd_range_kernel", side_effect=AssertionError):
        assert_arithmetic(engine)


def test_a_refused_launch_is_an_error(device):
    engine = GpuFamily(device, None).open_default(choose_plan(SpecialModulus(P)), False)
    (square,) = engine.launches.of_pass[Pass.SQUARE]
    engine.launches.of_pass[Pass.SQUARE] = [replace(square, size=(2**20, 1), group=(2**20, 1))]
    with pytest.raises(prp.DeviceError, match="INVALID_WORK"):
        engine.square(engine.load(3))


def test_waiting_sleeps_between_looks_at_the_device(device):
    event = mock.Mock()
    type(event).command_execution_status = mock.PropertyMock(side_effect=[3, 2, 1, 0])
    patient = queue.PatientQueue(cl.Context([device.handle]))
    with (
        mock.patch.object(cl, "enqueue_marker", return_value=event),
        mock.patch.object(queue.time, "sleep") as sleep,
    ):
        patient.drain()
    assert sleep.call_count == 3 and not event.wait.called
