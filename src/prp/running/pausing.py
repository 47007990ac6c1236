"""Wait while `prp pause` or `--on-battery pause` says so."""

import logging
from collections.abc import Callable

from prp.files.runs import PAUSE
from prp.running.settings import Settings
from prp.system import workclock
from prp.system.guest import on_battery

_POLL_SECONDS = 0.25
_NOTICES = {
    "request": "Paused. `prp resume` goes on.",
    "battery": "Paused until the machine is plugged in.",
}

log = logging.getLogger(__name__)


def _reason_to_pause(settings: Settings) -> str | None:
    if settings.run and settings.run.is_requested(PAUSE):
        return "request"
    if settings.on_battery == "pause" and on_battery():
        return "battery"
    return None


def stop_or_pause(settings: Settings, save: Callable[[], None] | None = None) -> None:
    """Raise Stopped if a stop is requested, and wait out any pause. Long work calls this often.

    `save` is called before a pause, since the machine may be switched off during it.
    """
    settings.stop.raise_if_requested()
    reason = _reason_to_pause(settings)
    if reason is None:
        return
    with workclock.paused():
        if save:
            save()
        try:
            announced = None
            while reason:
                if reason != announced:
                    log.info(_NOTICES[reason])
                    announced = reason
                settings.report_pause(reason)
                settings.stop.sleep(_POLL_SECONDS)
                reason = _reason_to_pause(settings)
        finally:
            settings.report_pause(None)
    log.info("The pause is over.")
