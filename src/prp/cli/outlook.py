"""Progress in words: where a computation is, and when it will end."""

import time

from prp.running.progress import Progress
from prp.units import format_duration, format_moment


def describe_progress(progress: Progress, paused: bool = False) -> list[str]:
    """Give the full text, and then ever shorter ones for a narrow terminal."""
    name = progress.subject
    if not progress.ms_per_iter:  # a GCD cannot tell how far it is
        return [f"{name}: under way"]
    position = f"{progress.iteration} ({progress.iteration / progress.total:.2%})"
    full, brief = f"{name} at iteration {position}", f"{name} at {position}"
    if paused:
        return [f"{full}: paused", f"{brief}: paused"]
    speed = f"{progress.ms_per_iter:.3f} ms/iter"
    left = f"{format_duration(progress.seconds_left)} left"
    finish = f"ends {format_moment(time.time() + progress.seconds_left)}"
    return [
        f"{full}: {speed}, {left}, {finish}",
        f"{brief}: {speed}, {left}, {finish}",
        f"{brief}: {speed}, {left}",
        f"{brief}: {left}",
    ]
