"""Stop on a signal, promptly, whatever is going on."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from prp.errors import DeviceError
from prp.system import workclock

# When `watch` asks the user to wait, when it warns, and when it gives up.
NOTICE_SECONDS, SLOW_SECONDS, HUNG_SECONDS = 4.0, 90.0, 900.0
# A second signal this long after the first ends prp without saving, in case the device hangs.
_IMPATIENT_SECONDS = 10.0

log = logging.getLogger(__name__)
T = TypeVar("T")


class Stopped(BaseException):
    """Raised once a stop is requested. The code that can save the work catches it."""


class Stop:
    """Whether a stop is requested. A signal only sets this, and the work looks at it often."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._since = 0.0

    def request(self, number: int, frame: object = None) -> None:
        if self.signal is None:
            self.signal, self._since = number, time.monotonic()
        elif time.monotonic() - self._since > _IMPATIENT_SECONDS:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def is_signalled(self) -> bool:
        """Unlike `raise_if_requested`, this tests no condition, and so is always quick."""
        return self.signal is not None

    def raise_if_requested(self) -> None:
        if self.is_signalled():
            raise Stopped

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.raise_if_requested()
            time.sleep(min(left, 0.05))

    def or_when(self, condition: Callable[[], bool]) -> "Stop":
        """Give a Stop that follows this one, and also stops once `condition()` is true."""
        return _StopWhen(self, condition)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turn signals into a request to stop. Python allows that only in the main thread."""
        names = ["SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"]
        if threading.current_thread() is not threading.main_thread():
            names = []
        before = {}
        for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
            under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                before[number] = signal.signal(number, self.request)
        try:
            with self._on_closing() if names else nullcontext():
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_closing(self) -> AbstractContextManager[None]:
        """On Windows, take a closing console, a logoff or a shutdown for SIGTERM."""
        if sys.platform != "win32":
            return nullcontext()
        from prp.system.closing import delaying_the_end

        def request() -> None:
            if self.signal is None:  # a second request must not end prp before it has saved
                self.request(signal.SIGTERM)

        return delaying_the_end(request)

    def watch(self, work: Callable[[], T], doing: str) -> T:
        """Run work that cannot be interrupted, such as a compiler, and wait for its result.

        It runs on another thread, which is abandoned if a signal comes or the work hangs.
        """
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        start = workclock.seconds()  # a laptop that sleeps meanwhile has not hung
        noticed = reported = False
        while not wait([future], timeout=0.05).done:
            self.raise_if_requested()
            waited = workclock.seconds() - start
            if waited > HUNG_SECONDS:
                raise DeviceError(
                    f"Gave up {doing} after {waited:.0f} s: it seems to hang. "
                    "Update the driver, or choose another --backend."
                )
            if waited > NOTICE_SECONDS and not noticed:
                log.info("Please wait: prp is %s.", doing)
                noticed = True
            if waited > SLOW_SECONDS and not reported:
                log.warning("Still %s after %.0f s.", doing, waited)
                reported = True
        return future.result()


class _StopWhen(Stop):
    def __init__(self, parent: Stop, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._parent, self._condition = parent, condition

    def is_signalled(self) -> bool:
        return self._parent.is_signalled()

    def raise_if_requested(self) -> None:
        self._parent.raise_if_requested()
        if self._condition():
            raise Stopped

    def watch(self, work: Callable[[], T], doing: str) -> T:
        """Ignore the condition: the process goes on after it, so no thread may be abandoned."""
        return self._parent.watch(work, doing)
