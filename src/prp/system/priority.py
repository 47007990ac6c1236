"""Let every other program have the processor first."""

import logging
import sys
from contextlib import suppress

import psutil

_NICEST = 19

log = logging.getLogger(__name__)


def lower_priority() -> None:
    """Threads and processes that start later inherit this. Only an administrator can undo it."""
    process = psutil.Process()
    try:
        if sys.platform == "win32":
            process.nice(psutil.IDLE_PRIORITY_CLASS)
        elif sys.platform == "linux":  # there each thread has a priority of its own
            for thread in process.threads():
                with suppress(psutil.NoSuchProcess):  # it has just ended
                    psutil.Process(thread.id).nice(_NICEST)
        else:
            process.nice(_NICEST)
    except (OSError, psutil.Error) as error:
        log.warning("Cannot lower the priority: %s. The work goes on.", error)
