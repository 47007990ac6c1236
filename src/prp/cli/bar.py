"""The progress bar: one line at the foot of a terminal, which leaves nothing behind."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from prp.cli.outlook import describe_progress
from prp.running.progress import Progress

_REDRAW_SECONDS = 0.5
# The terminal writes ^C or ^Z after the line. If that wrapped, the line could not be erased.
_SPARE_COLUMNS = 5
_NARROWEST_BAR = 8


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Never hide the cursor: after Ctrl-Z or a kill, it would stay hidden."""
        return False


def _in_background() -> bool:
    """Tell whether the shell has the terminal, as it does after Ctrl-Z and `bg`."""
    if sys.platform != "win32":
        with suppress(OSError, ValueError):
            return os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp()
    return False


def _line(progress: Progress, paused: bool, width: int) -> RenderableType:
    """Give the fullest text that fits, and a bar in any room that is left."""
    texts = describe_progress(progress, paused)
    text = next((text for text in texts if len(text) <= width), texts[-1][:width])
    room = width - len(text) - 1
    if room < _NARROWEST_BAR:
        return Text(text)
    row = Table.grid(padding=(0, 1))
    row.add_row(Text(text), ProgressBar(progress.total, progress.iteration, width=room))
    return row


class Bar:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._progress: Progress | None = None
        self._paused = False
        self._due = 0.0

    def show(self, progress: Progress) -> None:
        self._progress = progress
        self._draw()

    def show_pause(self, reason: str | None) -> None:
        self._paused = reason is not None
        self._draw()

    def hide(self) -> None:
        """Take the bar away until there is more progress."""
        self._due = 0.0
        with suppress(OSError):
            self._live.update("", refresh=True)

    def _draw(self) -> None:
        if self._progress is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        if _in_background():
            self._live.update("")
            return
        width = max(1, self._live.console.width - _SPARE_COLUMNS)
        with suppress(OSError):  # the terminal may be gone
            self._live.update(_line(self._progress, self._paused, width), refresh=True)


class _HidingTheBar(logging.Handler):
    """After news such as "Waiting for more", the bar of an ended task would look like a hang."""

    def __init__(self, bar: Bar) -> None:
        super().__init__(logging.INFO)
        self._bar = bar

    def emit(self, record: logging.LogRecord) -> None:
        self._bar.hide()


@contextmanager
def showing_bar() -> Iterator[Bar]:
    live = Live(
        console=_Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        transient=True,
        # On the same terminal, an outcome must go above the bar, as messages do.
        redirect_stdout=sys.stdout.isatty() and os.path.sameopenfile(1, 2),
    )
    bar = Bar(live)
    package, hiding = logging.getLogger("prp"), _HidingTheBar(bar)
    live.start()
    package.addHandler(hiding)
    try:
        yield bar
    finally:
        package.removeHandler(hiding)
        with suppress(OSError):
            live.stop()
