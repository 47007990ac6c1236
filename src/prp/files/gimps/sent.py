"""Which results AutoPrimeNet has sent, and what PrimeNet answered."""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from prp.files.gimps import prime95ini, primeini
from prp.files.gimps.results import KNOWN_PROGRAM
from prp.files.gimps.workpaths import WorkPaths
from prp.files.records import read_record, write_record
from prp.system.disk import append_line, read_if_present

LOG_NAME = "autoprimenet.log"
_RECORD_VERSION = 1
_RECORD_NAME = "receipts.json"
_BY_PRIME95 = re.compile(r'"name": ?"Prime95"')
_LOG_ENTRY = re.compile(r"(?m)^\[[^\]\n]*\] +[A-Z]+: ")
_SENDING = re.compile(r"Sending result: ('.*'|\".*\")")
_CREDIT = re.compile(r"CPU credit is ([0-9]{1,9}(?:\.[0-9]+)?) GHz-days")
# After any other error, such as a busy server, AutoPrimeNet sends the result again.
_FINAL_REFUSAL = re.compile(r"PrimeNet error (?:40|43|45|47|48): (.*)")
# How a try ends without credit or refusal. The last is the first message after a kill.
_END_OF_SENDING = ("Result correctly", "Retry count exceeded", "Invalid Parameter", "AutoPrimeNet")
_LONGEST_REASON = 120


def _read_text(path: Path) -> str:
    return (read_if_present(path) or b"").decode(errors="replace").replace("\r\n", "\n")


def _lines(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        yield from filter(None, map(str.strip, _read_text(path).split("\n")))


def _is_for_primenet(line: str) -> bool:
    return bool(KNOWN_PROGRAM.search(line))


def _recorded_lines(folder: Path) -> set[str]:
    """AutoPrimeNet copies a line into such a file once the server has answered it."""
    return set(_lines(folder.glob("results_sent*.txt")))


def prime95s_lines(folder: Path) -> list[str]:
    return list(filter(_BY_PRIME95.search, _lines([folder / prime95ini.RESULTS_NAME])))


def _sent_by_prime95(folder: Path) -> list[str]:
    """If it uses PrimeNet, it keeps each result in prime.spl until it has sent it."""
    if prime95ini.read_settings(folder).get("useprimenet", "0") == "0":
        return []
    waiting = _read_text(folder / "prime.spl")
    return [line for line in prime95s_lines(folder) if line not in waiting]


def record_what_prime95_sent(folder: Path) -> None:
    """Otherwise AutoPrimeNet would send every old result in Prime95's file again."""
    recorded = _recorded_lines(folder)
    if lines := [line for line in _sent_by_prime95(folder) if line not in recorded]:
        append_line(folder / "results_sent.txt", "\n".join(lines))


def _sent_lines(folder: Path) -> set[str]:
    return _recorded_lines(folder).union(_sent_by_prime95(folder))


def unsent_lines(results_files: Iterable[Path]) -> set[str]:
    unsent = set()
    for path in set(results_files):
        unsent |= set(filter(_is_for_primenet, _lines([path]))) - _sent_lines(path.parent)
    return unsent


@dataclass(frozen=True)
class Receipt:
    """PrimeNet's answer to one result."""

    credit: float | None = None  # in GHz-days
    refusal: str | None = None


@dataclass(frozen=True)
class _Record:
    receipts: dict[str, Receipt]  # by `_receipt_key`


def _receipt_key(result_line: str) -> str:
    return hashlib.sha256(result_line.encode()).hexdigest()[:16]


def _read_receipts(folder: Path) -> dict[str, Receipt]:
    record = read_record(folder / _RECORD_NAME, _RECORD_VERSION, _Record)
    return record.receipts if record else {}


def _logged_receipts(log_text: str) -> Iterator[tuple[str, Receipt]]:
    """Pair each result in AutoPrimeNet's log with the answer that follows it."""
    key = None
    for message, next_message in pairwise([*_LOG_ENTRY.split(log_text), ""]):
        if sending := _SENDING.match(message):
            key = None
            with suppress(SyntaxError, ValueError):  # a kill may have cut the line short
                key = _receipt_key(ast.literal_eval(sending[1]).strip())
        elif key and (credit := _CREDIT.search(message)):
            yield key, Receipt(credit=float(credit[1]))
            key = None
        elif key and (refusal := _FINAL_REFUSAL.match(message)):
            reason = " ".join(f"{refusal[1]}: {next_message}".split())  # the server's own words
            yield key, Receipt(refusal=reason[:_LONGEST_REASON].rstrip(":. "))
            key = None
        elif message.startswith(_END_OF_SENDING):
            key = None  # the next answer is to another request


def keep_receipts(folder: Path) -> list[Receipt]:
    """Copy the answers out of AutoPrimeNet's log, whose old parts get deleted. Give the new ones.

    The first answer to a result counts: a repeat after a kill is refused as a duplicate.
    """
    log_text = "".join(_read_text(folder / name) for name in (f"{LOG_NAME}.1", LOG_NAME))
    receipts = _read_receipts(folder)
    known = len(receipts)
    for key, receipt in _logged_receipts(log_text):
        receipts.setdefault(key, receipt)
    if len(receipts) > known:
        write_record(folder / _RECORD_NAME, _RECORD_VERSION, _Record(receipts))
    return list(receipts.values())[known:]


class Outbox:
    """A folder's results as AutoPrimeNet sees them, for `prp status`."""

    def __init__(self, all_paths: list[WorkPaths]) -> None:
        folder = all_paths[0].results_file.parent
        self.sent = _sent_lines(folder)
        self.is_in_use = bool(self.sent) or primeini.ini_path(folder).exists()
        self.receipts = _read_receipts(folder)
        self.unsent: set[str] = set()
        self.proofs: list[Path] = []  # AutoPrimeNet removes each once it is uploaded
        if self.is_in_use:
            self.unsent = unsent_lines(paths.results_file for paths in all_paths)
            self.proofs = list(all_paths[0].proof_folder.glob("*.proof"))

    def is_sent(self, line: str) -> bool | None:
        """Give None for a line that AutoPrimeNet will never send."""
        return line in self.sent if line in self.sent or line in self.unsent else None

    def receipt(self, line: str) -> Receipt:
        return self.receipts.get(_receipt_key(line), Receipt())
