"""Wait for a file that another program has open.

Windows does not let such a file be replaced or deleted, nor its folder be renamed, and the program
may keep others from opening it too. Virus scanners and backups hold every new file for a moment.
"""

import errno
import logging
import sys
from collections.abc import Callable
from typing import TypeVar

import tenacity

OPEN_FILES_BLOCK = sys.platform == "win32"
QUIET_SECONDS, PATIENCE_SECONDS = 5.0, 60.0  # when a wait is reported, and when it is given up

log = logging.getLogger(__name__)
T = TypeVar("T")


def is_in_use(error: BaseException) -> bool:
    """Windows reports a lack of permission in the same way, so this cannot be certain."""
    # A deleted file stays in its folder for as long as it is open.
    refusals = (errno.EACCES, errno.ENOTEMPTY)
    return OPEN_FILES_BLOCK and isinstance(error, OSError) and error.errno in refusals


def when_free(name: object, operation: Callable[[], T]) -> T:
    """Repeat an operation on the named file while that is in use. In the end, raise its error."""
    reported = False

    def report(tries: tenacity.RetryCallState) -> None:
        nonlocal reported
        if tries.idle_for > QUIET_SECONDS and not reported:
            log.warning("Waiting for %s. Another program seems to have it open.", name)
            reported = True

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_in_use),
        wait=tenacity.wait_random_exponential(multiplier=0.002, max=0.1),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        before_sleep=report,
        reraise=True,
    )(operation)
