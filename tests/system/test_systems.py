"""What differs on Windows and macOS: output, syncing, and the end of a console or a session."""

import ctypes
import errno
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import prp
from prp.system import disk, stopping
from tests.support import (
    COMPOSITE,
    at_iteration,
    checkpoints,
    hex64,
    prp_residue,
    run_cli,
    write_work,
)

# Windows's own numbers.
CTRL_C_EVENT, CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT = 0, 2, 5, 6
WM_DESTROY, WM_CLOSE, WM_ENDSESSION, GWL_WNDPROC = 0x02, 0x10, 0x16, -4


def test_a_letter_that_the_output_lacks_is_spelled_out():
    def run(command, *flags):
        arguments = [sys.executable, "-m", "prp", command, "--dir", "r李", *flags]
        settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run(arguments, env=settings, capture_output=True, check=True)

    Path("r李").mkdir()
    write_work("PRP=127", name="r李/worktodo.txt")
    ran = run("run", "--backend", "bigint", "--proof", "1")
    assert rb"r\u674e" in ran.stdout and rb"r\u674e" in ran.stderr
    write_work("李", name="r李/worktodo.txt")
    assert rb"\u674e" in run("status").stdout


@pytest.fixture
def full_sync(monkeypatch):
    """Gives macOS's fcntl()."""
    fcntl = SimpleNamespace(F_FULLFSYNC=51, fcntl=mock.Mock())
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr(disk, "FSYNC_LEAVES_DRIVE_CACHE", True)
    return fcntl.fcntl


def test_macos_empties_the_drives_cache_before_a_file_is_replaced_and_after_a_line(full_sync):
    path, seen = Path("file"), []
    path.write_bytes(b"old")
    full_sync.side_effect = lambda descriptor, command: seen.append(
        (command, os.fstat(descriptor).st_size, path.read_bytes())
    )
    disk.replace_file(path, [b"newer\n"])
    disk.append_line(path, "line")
    assert seen[0] == (51, 6, b"old") and (51, 11, b"newer\nline\n") in seen


def test_on_macos_a_disk_may_lack_the_full_sync_but_not_fail_it(full_sync):
    path = Path("file")
    full_sync.side_effect = OSError(errno.ENOTSUP, "Operation not supported")
    disk.replace_file(path, [b"old"])
    full_sync.side_effect = OSError(errno.EIO, "Input/output error")
    with pytest.raises(prp.StorageError, match="Input/output error"):
        disk.replace_file(path, [b"new"])
    assert path.read_bytes() == b"old"


class FakeWindows:
    """Stands for all of pywin32's modules, with one console and one window."""

    def __init__(self):
        self.console_handlers, self.window_handlers = [], {}
        self._messages = queue.Queue()
        vars(self).update({name: value for name, value in globals().items() if name.isupper()})
        self.CreateWindow, self.SetProcessShutdownParameters = mock.Mock(), mock.Mock()

    def SetConsoleCtrlHandler(self, handler, add):
        (self.console_handlers.append if add else self.console_handlers.remove)(handler)

    def SetWindowLong(self, window, index, handlers):
        self.window_handlers = handlers

    def PostMessage(self, window, message, *details):
        self._messages.put({WM_CLOSE: WM_DESTROY}[message])

    def PostQuitMessage(self, status):
        self._messages.put(None)

    def PumpMessages(self):
        for message in iter(self._messages.get, None):
            self.window_handlers[message](0, message, 0, 0)

    def send(self, event, is_ending=True):
        if event == WM_ENDSESSION:
            return self.window_handlers[event](0, event, is_ending, 0)
        return self.console_handlers[-1](event)


@pytest.fixture
def windows(monkeypatch):
    fake, modules = FakeWindows(), ("win32api", "win32con", "win32gui", "win32process")
    monkeypatch.setattr(stopping, "sys", SimpleNamespace(platform="win32"))
    for name in modules:
        monkeypatch.setitem(sys.modules, name, fake)
    monkeypatch.setitem(sys.modules, "prp.system.closing", None)  # restored or removed afterwards
    del sys.modules["prp.system.closing"]
    return fake


@pytest.mark.parametrize(
    "event", [CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT, WM_ENDSESSION]
)
def test_windows_is_kept_waiting_until_the_work_is_saved(windows, monkeypatch, event):
    requested, request, saved_in_time = threading.Event(), stopping.Stop.request, []

    def end_the_process():
        windows.send(event)
        saved_in_time.extend(checkpoints("*.unchecked"))

    def interrupt(test):
        system.start()
        assert requested.wait(60)

    system = threading.Thread(target=end_the_process, daemon=True)
    monkeypatch.setattr(stopping.Stop, "request", lambda *given: (request(*given), requested.set()))
    with mock.patch("prp.running.pace.Pace.slice", 7), at_iteration(1003, interrupt):
        ran = run_cli("test", COMPOSITE, "--backend", "bigint", "--json")
    system.join()
    assert ran.status == 128 + signal.SIGTERM and not windows.console_handlers
    assert [int(path.stem) for path in saved_in_time] == [ran.outcome["iterations"]]
    assert ran.outcome["res64"] == hex64(prp_residue(COMPOSITE, ran.outcome["iterations"]))


def test_ctrl_c_and_a_logoff_that_is_called_off_are_not_taken_for_the_end(windows):
    stop = stopping.Stop()
    with stop.on_signals():
        assert windows.send(CTRL_C_EVENT) is False
        windows.send(WM_ENDSESSION, is_ending=False)
    assert stop.signal is None


def send_console_event(pid, event):
    """As Windows does it: a new thread in the process calls its handlers, and then ends it."""
    import win32api
    import win32con
    import win32process

    routine = ctypes.cast(ctypes.windll.kernelbase.CtrlRoutine, ctypes.c_void_p).value
    process = win32api.OpenProcess(win32con.PROCESS_ALL_ACCESS, False, pid)
    win32process.CreateRemoteThread(process, None, 0, routine, event, 0)


def end_session(pid):
    """As Windows does it: once the process's window has answered, the process is ended."""
    import win32gui
    import win32process

    windows = []
    win32gui.EnumWindows(lambda window, _: windows.append(window), None)
    for window in windows:
        if win32process.GetWindowThreadProcessId(window)[1] == pid:
            win32gui.SendMessage(window, WM_ENDSESSION, True, 0)
    subprocess.run(["taskkill", "/f", "/pid", str(pid)], capture_output=True)


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere, the tests above imitate this")
@pytest.mark.parametrize("event", [CTRL_C_EVENT, CTRL_CLOSE_EVENT, WM_ENDSESSION])
def test_a_real_process_saves_when_windows_ends_it(event):
    p = 859433
    command = [sys.executable, "-m", "prp", "test", str(p), "--backend", "bigint", "--log", "70"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert any("at iteration 70:" in line for line in run.stderr)
        pid = json.loads(Path(f"checkpoints/M{p}-prp/progress.json").read_text())["pid"]
        if event == WM_ENDSESSION:
            end_session(pid)
        else:
            send_console_event(pid, event)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    (saved,) = checkpoints("*.unchecked")
    result = prp.test(p, prp.Options(backend="bigint"), iters=int(saved.stem) + 1)
    assert result.resumed_from == int(saved.stem) >= 70
    assert result.res64 == hex64(prp_residue(p, result.iterations))
