"""Run a function in another process, which can be ended at any moment. GMP calls cannot."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prp.errors import DeviceError, PrpError

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from prp.system.helper import serve; serve()"


class Job:
    """Not `multiprocessing`: that would import the main module of whoever calls prp."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._outcome: tuple[Any, PrpError | None] | None = None
        self.started = time.monotonic()
        self.seconds = 0.0
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CHILD, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this process
        )
        self._messenger = threading.Thread(target=self._exchange, args=(function,), daemon=True)
        self._messenger.start()

    def _exchange(self, function: Callable[[], Any]) -> None:
        process = self._process
        assert process.stdin and process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError), process:
            pickle.dump(function, process.stdin)
            process.stdin.flush()
            self._outcome = pickle.load(process.stdout)
        self.seconds = time.monotonic() - self.started

    def done(self) -> bool:
        return not self._messenger.is_alive()

    def result(self) -> Any:
        self._messenger.join()
        if self._outcome is None:
            raise DeviceError(
                f"A helper process ended with status {self._process.returncode}. "
                "Check that memory is not running out, then run the same command again."
            )
        value, error = self._outcome
        if error:
            raise error
        return value

    def cancel(self) -> None:
        self._process.kill()


def serve() -> None:
    function = pickle.load(sys.stdin.buffer)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    outcome: tuple[Any, PrpError | None]
    try:
        outcome = function(), None
    except PrpError as error:
        outcome = None, error
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)
