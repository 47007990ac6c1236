"""The main program of AutoPrimeNet's process.

    python launcher.py LOCK SECONDS autoprimenet.py ARGUMENT...

It holds the file LOCK for as long as the process lives, so that there are never two copies. It
stops the script SECONDS after standard input closes. prp closes that to ask for a stop, and the
system does if prp is killed. A signal would do neither job on Windows.

It imports nothing of prp's, so that it starts quickly.
"""

import os
import runpy
import signal
import sys
import threading
import time

import filelock

_SECONDS_TO_CLEAN_UP = 3


def _stop_when_closed(pipe: int, seconds: float) -> None:
    """Let a request end, then press Ctrl-C for the script, and at last end it by force."""
    os.read(pipe, 1)
    time.sleep(seconds)
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # only a signal to the main thread wakes it from a wait
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_SECONDS_TO_CLEAN_UP)
    os._exit(1)


def _take_standard_input() -> int:
    """Give the pipe from prp, and leave the script an empty input, so that no question can hang."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


if __name__ == "__main__":
    lock_file, seconds, *sys.argv = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored
    arguments = _take_standard_input(), float(seconds)
    threading.Thread(target=_stop_when_closed, args=arguments, daemon=True).start()
    lock = filelock.FileLock(lock_file)
    lock.acquire()  # it is not released before the script's exit handlers have run
    runpy.run_path(sys.argv[0], run_name="__main__")
