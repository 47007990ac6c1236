"""Run a function in another process. Unlike a long call of GMP, that can be ended at any moment."""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from prp.errors import DeviceError, PrpError
from prp.system.stopping import Stop

T = TypeVar("T")

_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from prp.system.helper import serve; serve()"
OWN_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # only Windows has it


class Helper(Generic[T]):
    """A process that runs one picklable function.

    It does not use `multiprocessing`, which would run the main module of a script that calls prp.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        self._answer: T | PrpError
        self._answered = False
        self._stderr = b""
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CHILD, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Ctrl-C and a closing console are for the parent, which then ends this process.
            start_new_session=True,
            creationflags=OWN_CONSOLE,
        )
        self._messenger = threading.Thread(target=self._exchange, args=(function,), daemon=True)
        self._messenger.start()

    def _read_stderr(self) -> None:
        assert self._process.stderr
        self._stderr = self._process.stderr.read()

    def _exchange(self, function: Callable[[], T]) -> None:
        process = self._process
        assert process.stdin and process.stdout
        # A pipe that nobody reads would fill up, and block the process.
        listener = threading.Thread(target=self._read_stderr, daemon=True)
        listener.start()
        with suppress(OSError), process:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump(function, process.stdin)
                process.stdin.flush()
                self._answer = pickle.load(process.stdout)
                self._answered = True
            with suppress(OSError):
                process.stdin.close()  # ends the process, if it is still there
            listener.join()

    def done(self) -> bool:
        return not self._messenger.is_alive()

    def result(self) -> T:
        """Wait for the function's value, or raise its error with the traceback that it had."""
        self._messenger.join()
        if not self._answered:
            last_words = self._stderr.decode(errors="replace")
            raise DeviceError(
                f"A helper process ended with status {self._process.returncode}. "
                "Check that memory is not running out, then run the same command again.\n"
                f"{last_words}".rstrip()
            )
        if isinstance(self._answer, PrpError):
            raise self._answer
        return self._answer

    def cancel(self) -> None:
        self._process.kill()


def run_in_helper(function: Callable[[], T], stop: Stop) -> T:
    """Wait for a function, but end it if a stop is requested.

    A thread would not do: some calls of GMP keep Python from handling signals until they return.
    """
    helper = Helper(function)
    try:
        while not helper.done():
            stop.sleep(0.02)
    finally:
        helper.cancel()
    return helper.result()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


def serve() -> None:
    """The helper's main function. Any error but a PrpError leaves its traceback on stderr."""
    function = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        answer = function()
    except PrpError as error:
        error.add_note(f"In a helper process:\n{traceback.format_exc()}")
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)
