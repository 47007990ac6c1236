"""devices.json: which card each device index meant when a work folder last used it."""

import logging
from pathlib import Path

from prp.files.records import read_record, write_record

VERSION = 1

log = logging.getLogger(__name__)


def remember_card(folder: Path, selector: str | None, card: str) -> None:
    """Warn if the selector (an index, or None for the default) now means another card."""
    path, key = folder / "devices.json", selector or "default"
    cards = read_record(path, VERSION, dict[str, str]) or {}
    if cards.get(key) == card:
        return
    if key in cards:
        log.warning(
            "THE DEVICE HAS CHANGED. In this folder, device %s was %s and is now %s. "
            "To hold on to one card, give --device its UUID or PCI address from `prp devices`.",
            key,
            cards[key],
            card,
        )
    write_record(path, VERSION, cards | {key: card})
