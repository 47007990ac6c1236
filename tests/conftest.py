import gc
import os
import shutil
import tempfile

import pytest


def pytest_configure(config):
    # Tests import pyopencl before prp can turn its cache off. Without this variable, that cache
    # turns some drivers' build errors into a KeyError.
    os.environ["PYOPENCL_CACHE_FAILURE_FATAL"] = "1"
    # Without stored bytecode, each of the many child processes would compile all of prp again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A fresh cache: stale compiled code or the user's own tuning must not decide a test.
    if not hasattr(config, "workerinput"):
        folder = os.environ["PRP_CACHE_DIR"] = tempfile.mkdtemp(prefix="prp-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_runtest_setup(item):
    if (mark := item.get_closest_marker("posix_only")) and os.name != "posix":
        pytest.skip(f"POSIX only: {mark.kwargs['reason']}")
    # P-1 collects garbage often, and need not search all that earlier tests imported and compiled.
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut could tell the difference, and a tiny test spends most of its time here."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("prp.system.disk.FSYNC_LEAVES_DRIVE_CACHE", False)


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    """For tests that store tuning or a fallback, which other tests must not see."""
    import prp.cpu.engine  # noqa: F401  (finds its compiled code in the shared cache)

    monkeypatch.setenv("PRP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def device():
    from prp.backends import list_devices

    usable = [device for device in list_devices() if device.has_fp64]
    assert usable, "These tests need an OpenCL device. The README says how to get one."
    return usable[0]
