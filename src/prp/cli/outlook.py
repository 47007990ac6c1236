"""Progress in words: where a computation is, and when it will end."""

import time

from prp.files.heartbeat import SQUARING_STAGES
from prp.running.progress import Progress, unit_of
from prp.units import format_duration, format_moment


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
    if paused:
        return [f"{full}: paused", f"{brief}: paused"]
    left = f"{format_duration(progress.seconds_left)} left"
    speed = describe_speed(progress.stage, progress.ms_per_iter)
    pace = f"{speed} ms/iter, {left}" if speed else left
    finish = f"ends {format_moment(time.time() + progress.seconds_left)}"
    return [
        f"{full}: {pace}, {finish}",
        f"{brief}: {pace}, {finish}",
        f"{brief}: {pace}",
        f"{brief}: {left}",
    ]
