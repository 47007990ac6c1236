"""`prp status` for people: a table of recent results, of workers and of tasks."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from prp.algorithms.verdict import pass_proves_prime
from prp.cli.display import describe_speed
from prp.files.gimps.sent import Outbox
from prp.files.heartbeat import TRIAL_STAGE
from prp.names import cofactor_name, parse_number
from prp.overview.entries import Entry
from prp.overview.report import Overview, RecentResult
from prp.queue.cluster.workers import Worker
from prp.running.progress import ghz_days_a_day, unit_of
from prp.units import counted, format_credit, printable
from prp.worktypes.result import describe_checks

_WAITING_SHOWN, _REFUSED_SHOWN = 15, 3
_WIDEST_CELL = 48  # a cofactor's name may have thousands of digits
_RIGHT_ALIGNED = ("Done", "ms/iter", "GHz-days a day")
_SEE_ALL = "Add --all to list them."
_PAUSES = {
    "request": "paused until `prp resume`",
    "battery": "paused until the machine is plugged in",
    "suspended": "suspended until `fg`",
}
_VERDICTS = {"P": "PRIME (P)", "C": "composite (C)", "NF": "no factor (NF)"}


def _padded(heading: str, cells: list[str]) -> list[str]:
    cells = [
        cell if len(cell) <= _WIDEST_CELL else f"{cell[: _WIDEST_CELL - 3]}..." for cell in cells
    ]
    width = max(map(cell_len, cells))
    if heading in _RIGHT_ALIGNED:
        return [cell.rjust(width) for cell in cells]
    return [set_cell_size(cell, width) for cell in cells]


def _table(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    """Align the rows under their keys, and leave out an empty column. The last one is never cut.

    Rich's Table would take minutes over a long queue.
    """
    if not rows:
        return
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    columns = [
        [heading, *(" ".join(printable(row[heading]).split()) for row in rows)]
        for heading in headings
    ]
    padded = map(_padded, headings, columns[:-1])
    yield from ("  ".join(cells).rstrip() for cells in zip(*padded, columns[-1], strict=True))


def _verdict(recent: RecentResult) -> str:
    if recent.factors:
        return f"FACTOR FOUND: {', '.join(recent.factors)}"
    verdict = _VERDICTS.get(recent.result, recent.result)
    if recent.result == "NF" and recent.b1:
        bounds = f"B1 = {recent.b1} and B2 = {recent.b2}" if recent.b2 else f"B1 = {recent.b1}"
        return f"{verdict} with {bounds}"
    if recent.result == "NF" and recent.to_bits:
        return f"{verdict} from 2^{recent.from_bits} to 2^{recent.to_bits}"
    if recent.result == "P" and not pass_proves_prime(
        parse_number(recent.number), ll=recent.worktype == "LL", known_factors=recent.known_factors
    ):
        return f"PROBABLE {verdict}"
    return verdict


def _sent(recent: RecentResult) -> str:
    if recent.refusal:
        return f"yes, but refused: {recent.refusal}"
    if recent.credit is not None:
        return f"yes, {recent.credit:g} GHz-days"
    return {True: "yes", False: "not yet", None: ""}[recent.sent]


def describe_outbox(outbox: Outbox, is_leaving: bool) -> str:
    """Give the totals of the folder, or nothing if AutoPrimeNet does not work there."""
    if not outbox.is_in_use:
        return ""
    receipts = outbox.receipts.values()
    credits = [receipt.credit for receipt in receipts if receipt.credit is not None]
    refused = sum(bool(receipt.refusal) for receipt in receipts)
    parts = [f"Sent to PrimeNet: {counted(len(outbox.sent), 'result')}."]
    if credits:
        parts.append(
            f"Credit: {sum(credits):,.2f} GHz-days, for {counted(len(credits), 'result')}."
        )
    if refused:
        parts.append(f"Refused: {counted(refused, 'result')}.")
    if outbox.unsent or outbox.proofs:
        results, proofs = (
            counted(len(outbox.unsent), "result"),
            counted(len(outbox.proofs), "proof"),
        )
        parts.append(f"Not sent yet: {results} and {proofs}.")
    if is_leaving:
        parts.append("After `prp leave`, this folder takes no more work.")
    return " ".join(parts)


def _result_row(recent: RecentResult) -> dict[str, str]:
    parts = [_verdict(recent), f"res64 {recent.res64}"] if recent.res64 else [_verdict(recent)]
    parts += describe_checks(recent.errors, cross_checks=0, last_cross_check=None)
    return {
        "Finished": recent.time,
        "Task": f"{recent.worktype} of {cofactor_name(recent.number, recent.known_factors)}",
        "Sent": _sent(recent),
        "Result": ", ".join(parts),
    }


def _worker_row(worker: Worker) -> dict[str, str]:
    return {
        "Worker": worker.worker,
        "Host": worker.host,
        "Device": worker.device,
        "State": worker.state,
        "Task": worker.task or "",
    }


def _task_row(entry: Entry) -> dict[str, str]:
    has_begun = entry.iteration and entry.total
    paused = "suspended" if entry.paused == "suspended" else "paused"
    stage, reached = entry.stage, f"{unit_of(entry.stage)} {entry.iteration}"
    if stage == TRIAL_STAGE:  # which the task's name says already
        stage, reached = "", f"{format_credit(entry.iteration / 86400)} GHz-days"
    rate = ghz_days_a_day(entry.stage, entry.ms_per_iter)
    return {
        "Task": entry.task,
        "State": paused if entry.paused else entry.state,
        "Stage": stage,
        "Reached": reached if has_begun else "",
        "Done": f"{entry.iteration / entry.total:.2%}" if has_begun else "",
        "ms/iter": describe_speed(entry.stage, entry.ms_per_iter),
        "GHz-days a day": format_credit(rate) if rate else "",
        "Ends about": entry.finish or "",
    }


def _notes(entry: Entry) -> Iterator[str]:
    """Give what is too long for the table."""
    parts = []
    if entry.paused:
        parts.append(f"{_PAUSES.get(entry.paused, 'paused')}, on {entry.host}")
    elif entry.state == "running":
        parts.append(f"running on {entry.host}, {entry.device}")
    parts += describe_checks(entry.errors, entry.cross_checks, entry.last_cross_check)
    if parts:
        yield f"{entry.task}: {', '.join(parts)}."
    if entry.advice:
        yield f"{entry.task}: {entry.advice}"


def _head(tasks: list[Entry]) -> list[Entry]:
    """Take the next few waiting tasks, and every task that has begun."""
    shown, waiting = [], 0
    for entry in tasks:
        waiting += entry.state == "waiting"
        if entry.state != "waiting" or waiting <= _WAITING_SHOWN:
            shown.append(entry)
    return shown


def _total(tasks: list[Entry], shown: list[Entry], overview: Overview) -> Iterator[str]:
    if not overview.is_whole:
        yield f"... and more, from {overview.work_lines:,} work lines in all. {_SEE_ALL}"
    elif len(shown) < len(tasks):
        dates = [entry.finish or "" for entry in tasks if entry.state == "waiting"]
        end = f", of which the last ends about {max(dates)}" if all(dates) else ""
        yield f"... and {len(tasks) - len(shown):,} more{end}. {_SEE_ALL}"


def _refusals(refused: list[Entry], everything: bool, is_whole: bool) -> Iterator[str]:
    if not refused:
        return
    shown = refused if everything else refused[:_REFUSED_SHOWN]
    yield f"{'' if is_whole else 'At least '}{counted(len(refused), 'line')} cannot run:"
    for entry in shown:
        yield f"  {entry.task} in {entry.file}"
        yield f"    {entry.reason}"
    if len(shown) < len(refused):
        yield f"  ... and {len(refused) - len(shown):,} more. {_SEE_ALL}"


def describe_status(
    results: list[RecentResult],
    totals: str,
    workers: list[Worker],
    overview: Overview,
    everything: bool,
) -> str:
    """Unless `everything` is wanted, a long queue is cut to what fits on a screen."""
    tasks = [entry for entry in overview.entries if not entry.reason]
    refused = [entry for entry in overview.entries if entry.reason]
    shown = tasks if everything else _head(tasks)
    sections = (
        _table(list(map(_result_row, results))),
        [totals],
        _table(list(map(_worker_row, workers))),
        [*_table(list(map(_task_row, shown))), *_total(tasks, shown, overview)],
        [note for entry in shown for note in _notes(entry)],
        _refusals(refused, everything, overview.is_whole),
    )
    return "\n\n".join(filter(None, map("\n".join, sections)))
