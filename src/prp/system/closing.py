"""Save the work when Windows closes the console, logs off or shuts down.

None of these is a signal. Windows calls a handler on another thread, and ends the process as soon
as that returns, or after about five seconds. So the handlers here wait until the work is saved.
Only Windows can import this module.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import win32api
import win32con
import win32gui
import win32process

_ENDINGS = (win32con.CTRL_CLOSE_EVENT, win32con.CTRL_LOGOFF_EVENT, win32con.CTRL_SHUTDOWN_EVENT)
_FIRST_TO_END = 0x3FF  # the highest shutdown level that a program may ask for


@contextmanager
def _console_handler(save: Callable[[], None]) -> Iterator[None]:
    def handle(event: int) -> bool:
        if event not in _ENDINGS:  # Ctrl-C and Ctrl-Break go on to become signals
            return False
        save()
        return True

    win32api.SetConsoleCtrlHandler(handle, True)
    try:
        yield
    finally:
        win32api.SetConsoleCtrlHandler(handle, False)


@contextmanager
def _hidden_window(save: Callable[[], None]) -> Iterator[None]:
    """Once a process loads user32.dll, as ctypes does, only its windows hear of a logoff."""
    opened: Future[int] = Future()

    def on_end_of_session(window: int, message: int, is_ending: int, reason: int) -> int:
        if is_ending:  # the user may have called it off
            save()
        return 0

    def on_destroy(window: int, message: int, *unused: int) -> int:
        win32gui.PostQuitMessage(0)
        return 0

    def serve() -> None:
        handlers = {win32con.WM_ENDSESSION: on_end_of_session, win32con.WM_DESTROY: on_destroy}
        try:
            window = win32gui.CreateWindow("STATIC", "prp", 0, 0, 0, 0, 0, 0, 0, 0, None)
            win32gui.SetWindowLong(window, win32con.GWL_WNDPROC, handlers)
        except Exception as error:
            opened.set_exception(error)
        else:
            opened.set_result(window)
            win32gui.PumpMessages()

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    window = opened.result()
    try:
        yield
    finally:
        win32gui.PostMessage(window, win32con.WM_CLOSE, 0, 0)
        server.join()


@contextmanager
def delaying_the_end(request_stop: Callable[[], None]) -> Iterator[None]:
    """If Windows is about to end the process, ask for a stop, and hold on until the block ends."""
    saved = threading.Event()

    def save() -> None:
        request_stop()
        saved.wait()

    # prp.exe and a virtual environment's python.exe only launch this process, and take it with
    # them when they end. So it must be told before they are.
    win32process.SetProcessShutdownParameters(_FIRST_TO_END, 0)
    with _console_handler(save), _hidden_window(save):
        try:
            yield
        finally:
            saved.set()
