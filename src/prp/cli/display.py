"""Messages and progress on standard error: a bar on a terminal, and dated lines elsewhere."""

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

from prp.files.heartbeat import SQUARING_STAGES
from prp.files.logfile import DatedFormatter
from prp.running.progress import Listener, Progress, ghz_days_a_day, unit_of
from prp.units import format_credit, format_duration, format_moment

_FIRST_LINE_SECONDS, _LINE_SECONDS = 10.0, 60.0
_REDRAW_SECONDS = 0.5
# The terminal writes ^C or ^Z after the line. If that wrapped, the line could not be erased.
_SPARE_COLUMNS = 5
_NARROWEST_BAR = 8

log = logging.getLogger(__name__)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # An error ends the command, which prints it then. Its record is only for prp.log.
        if record.levelno < logging.ERROR:
            with suppress(OSError):  # the terminal may be gone
                print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def showing_messages() -> Iterator[logging.Handler]:
    """Show news and warnings. Detail is logged as DEBUG, and `-v` lowers the handler to that."""
    package, handler = logging.getLogger("prp"), _Messages(logging.INFO)
    handler.setFormatter(DatedFormatter())
    package.setLevel(logging.DEBUG)
    package.addHandler(handler)
    try:
        yield handler
    finally:
        package.removeHandler(handler)


def describe_speed(stage: str, ms_per_iter: float | None) -> str:
    """Give the ms per squaring. In other stages the figure would compare with nothing."""
    return f"{ms_per_iter:.3f}" if ms_per_iter and stage in SQUARING_STAGES else ""


def describe_progress(progress: Progress, paused: bool = False) -> list[str]:
    """Give the full text, and then ever shorter ones for a narrow terminal."""
    name = progress.subject
    if not (progress.ms_per_iter and progress.total):  # a GCD cannot tell how far it is
        return [f"{name}: under way"]
    position, share = progress.iteration, f"{progress.iteration / progress.total:.2%}"
    full = f"{name} at {unit_of(progress.stage)} {position} of {progress.total} ({share})"
    brief = f"{name} at {position} ({share})"
    speed = describe_speed(progress.stage, progress.ms_per_iter)
    pace = f"{speed} ms/iter, " if speed else ""
    if rate := ghz_days_a_day(progress.stage, progress.ms_per_iter):
        full = f"{name} at {share} of {format_credit(progress.total / 86400)} GHz-days"
        brief, pace = f"{progress.number} at {share}", f"{format_credit(rate)} GHz-days a day, "
    if paused:
        return [f"{full}: paused", f"{brief}: paused"]
    left = f"{format_duration(progress.seconds_left)} left"
    finish = ""
    with suppress(OverflowError, OSError, ValueError):  # beyond the calendar
        finish = f", ends {format_moment(time.time() + progress.seconds_left)}"
    return [
        f"{full}: {pace}{left}{finish}",
        f"{brief}: {pace}{left}{finish}",
        f"{brief}: {pace}{left}",
        f"{brief}: {left}",
    ]


class _Lines(Listener):
    def __init__(self) -> None:
        self._due: float | None = None

    def on_progress(self, progress: Progress) -> None:
        self._due = self._due or time.monotonic() + _FIRST_LINE_SECONDS
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _LINE_SECONDS
            log.info("%s", describe_progress(progress)[0])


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


class _Bar(Listener):
    """One line at the foot of a terminal, which leaves nothing behind."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._progress: Progress | None = None
        self._paused = False
        self._due = 0.0

    def on_progress(self, progress: Progress) -> None:
        self._progress = progress
        self._draw()

    def on_pause(self, reason: str | None) -> None:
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

    def __init__(self, bar: _Bar) -> None:
        super().__init__(logging.INFO)
        self._bar = bar

    def emit(self, record: logging.LogRecord) -> None:
        self._bar.hide()


@contextmanager
def _showing_bar() -> Iterator[_Bar]:
    live = Live(
        console=_Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        transient=True,
        # On the same terminal, a result must go above the bar, as messages do.
        redirect_stdout=sys.stdout.isatty() and os.path.sameopenfile(1, 2),
    )
    bar = _Bar(live)
    package, hiding = logging.getLogger("prp"), _HidingTheBar(bar)
    live.start()
    package.addHandler(hiding)
    try:
        yield bar
    finally:
        package.removeHandler(hiding)
        with suppress(OSError):
            live.stop()


@contextmanager
def showing_progress() -> Iterator[Listener]:
    """One display serves every task and stage in turn."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with _showing_bar() as bar:
        yield bar
