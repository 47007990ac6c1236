"""Trial factoring as a kind of work: its work lines, its range of bits and its result."""

import logging
import math
import platform
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from prp.algorithms.depth import usual_bits
from prp.algorithms.trial.level import MAX_BITS
from prp.backends.trial import TrialBackend
from prp.diagnostics.trialspeed import tuned_trial_backend
from prp.errors import DeviceError, InputError
from prp.files.foreign import mfaktc
from prp.files.gimps.results import Fields, ResultLine, number_fields, read_results_of
from prp.files.gimps.workline import LineParts
from prp.files.gimps.workpaths import TRIAL_LAYOUTS, WorkPaths
from prp.files.heartbeat import TRIAL_STAGE
from prp.files.outcome import write_outcome
from prp.modulus import MAX_TRIAL_EXPONENT, SpecialModulus
from prp.names import require_mersenne_or_wagstaff
from prp.running.context import Context
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.worktypes.outcomecheck import are_factors
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment, ReadyTask, Task, WorkLine
from prp.worktypes.trial.checkpoint import Searched, read_searched, take_back_kept, write_searched
from prp.worktypes.trial.device import Searcher
from prp.worktypes.trial.levels import LevelRun, ghz_seconds

# Result lines spell these as mfaktc's do.
_SYSTEM_NAMES = {"Darwin": "macOS", "AMD64": "x86_64", "aarch64": "ARM64", "arm64": "ARM64"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrialResult(Result):
    """`factors` are all the prime factors from 2^from_bits to 2^to_bits. It is true if it has one.

    A stopped search may also have some from its unfinished level. `iterations` counts GHz-seconds.
    """

    status: Literal["F", "NF", "stopped"]
    factors: list[str]
    from_bits: int
    to_bits: int
    ghz_days: float  # GIMPS's credit for those levels

    def __bool__(self) -> bool:
        return bool(self.factors)

    @property
    def new_factors(self) -> list[str]:
        return self.factors

    def verdict(self) -> str:
        listed = f"the factor{'s' * (len(self.factors) > 1)} {', '.join(self.factors)}"
        searched = f"from 2^{self.from_bits} to 2^{self.to_bits}"
        so_far = f", with {listed} so far" if self.factors else ""
        found = {
            "F": f"has {listed} (F): trial factored {searched},",
            "NF": f"has no factor {searched} (NF):",
            "stopped": f"stopped between 2^{self.to_bits} and 2^{self.to_bits + 1}{so_far}:",
        }[self.status]
        return f"{found} backend {self.backend}"


def _done_before(paths: WorkPaths, modulus: SpecialModulus) -> list[ResultLine]:
    """List the folder's finished ranges of a number, mfaktc's too, the highest first."""
    files = {paths.results_file, *paths.results_file.parent.glob("results*.txt")}
    lines = (line for path in sorted(files) for line in read_results_of(path, modulus))
    whole = (line for line in lines if line.worktype == "TF" and line.rangecomplete)
    sound = (line for line in whole if all(are_factors([one], modulus) for one in line.factors))
    return sorted(sound, key=lambda line: line.bithi, reverse=True)


@dataclass(frozen=True, kw_only=True)
class TrialFactoring(Task):
    kind = "trial"
    title = "trial factoring"
    result_type = TrialResult
    holds_up_its_number = True
    largest_exponent = MAX_TRIAL_EXPONENT
    first_stage = TRIAL_STAGE

    from_bits: int | None = None  # None for where the work folder's earlier work ends
    to_bits: int | None = None  # None for GIMPS's depth

    def __post_init__(self) -> None:
        super().__post_init__()
        require_mersenne_or_wagstaff(self.modulus)
        low, high = self.from_bits, self.last_level
        if not 2 <= high <= MAX_BITS:
            raise InputError(f"prp cannot trial factor to {high} bits. Give 2 to {MAX_BITS}.")
        if low is not None and not 0 <= low < MAX_BITS:
            raise InputError(f"prp cannot trial factor from {low} bits. Give 0 to {MAX_BITS - 1}.")
        if low is not None and low >= high:
            end = "GIMPS's depth for it is" if self.to_bits is None else "end at"
            raise InputError(
                f"The trial factoring of {self.modulus} is to start at {low} bits, but {end} "
                f"{high}. Give an end above {low}, or a start below {high}."
            )

    def __str__(self) -> str:
        return super().__str__() + (f" to {self.to_bits} bits" if self.to_bits else "")

    @classmethod
    def parse(cls, line: LineParts) -> WorkLine:
        """Factor=p,from,to, or for a Wagstaff number Factor=1,2,p,1,from,to,"3" """
        line.require_form((3, 6), factors=not line.is_short, bounds=False)
        if line.factors not in ((), ("3",)):
            raise InputError("A Factor line has no known factor but a Wagstaff number's 3.")
        low, high = (line.whole(len(line.fields) - back) for back in (2, 1))
        return WorkLine.of(line, cls(line.modulus, line.factors, from_bits=low, to_bits=high))

    @property
    def last_level(self) -> int:
        return max(2, usual_bits(self.modulus.exponent)) if self.to_bits is None else self.to_bits

    def _credit(self, from_bits: int, to_bits: int) -> float:
        return sum(ghz_seconds(self.modulus, bits) for bits in range(from_bits + 1, to_bits + 1))

    @property
    def total_iterations(self) -> int:
        if self.from_bits is None:
            return 0
        return math.ceil(self._credit(self.from_bits, self.last_level))

    @property
    def is_long_enough_to_time(self) -> bool:
        return ghz_seconds(self.modulus, self.last_level) >= 1

    def key_fields(self) -> Fields:
        return {"from_bits": self.from_bits, "to_bits": self.to_bits}

    def choose_hardware(self, assignment: Assignment | None, settings: Settings) -> ReadyTask:
        backend = tuned_trial_backend(settings.options)
        return ReadyTask(str(backend), partial(self._run, assignment, backend))

    def _searched_so_far(self, assignment: Assignment) -> Searched:
        take_back_kept(assignment.task_folder)
        searched = read_searched(assignment.task_folder)
        for theirs in mfaktc.read_checkpoints(assignment.paths.folder, self.modulus):
            searched.take_over(theirs, self.modulus)
        return searched

    def _default_start(self, done: list[ResultLine], searched: Searched) -> int:
        """Go on from the highest finished range, or with a stopped search that began above it."""
        reached = done[0].bithi if done else 1
        begun = [bits for bits in searched.places if reached < bits <= self.last_level]
        start = min(begun, default=reached + 1) - 1
        if done and start < self.last_level:
            earlier = ", ".join(sorted({one for line in done for one in line.factors}, key=int))
            found = f", and found {earlier}" if earlier else ""
            log.info("This folder has trial factored %s to 2^%d%s.", self.modulus, reached, found)
        return start

    def _run(
        self, assignment: Assignment | None, backend: TrialBackend, context: Context
    ) -> TrialResult:
        folder = assignment.task_folder if assignment else None
        searched = self._searched_so_far(assignment) if assignment else Searched()
        searcher = Searcher(backend, self.modulus, context, folder)
        start = self.from_bits
        if start is None:
            done = _done_before(assignment.paths, self.modulus) if assignment else []
            start = self._default_start(done, searched)
            if assignment and done and start >= self.last_level:
                return self._repeat(done, assignment, searcher, searched)
        levels = range(start + 1, self.last_level + 1)
        progress_file = self._progress_file(assignment, start)
        run = LevelRun(self.modulus, levels, searched, searcher, context, folder, progress_file)
        has_ended = False
        with suppress(Stopped):
            run.run()
            has_ended = True
        factors = [str(factor) for factor in searched.factors_in(levels)]
        result = self._result(searcher, start, run.finished_bits, factors)
        result = replace(result, resumed_from=run.resumed_from)
        if not has_ended:
            return replace(result, status="stopped", iterations=run.reached)
        if not are_factors(factors, self.modulus):
            raise DeviceError("A factor went wrong in memory. Test the processor and its memory.")
        if assignment:
            done_levels = range(start + 1, run.finished_bits + 1)
            places = (searched.places[bits] for bits in done_levels if bits in searched.places)
            methods = "+".join(sorted({place.level.method for place in places})) or "none"
            fields = self._line_fields(assignment, result, methods, searcher, context.settings)
            leftovers = [progress_file.path.name] if progress_file else []
            _conclude(assignment, result, fields, searched.outside(done_levels), leftovers)
        return result

    def _progress_file(
        self, assignment: Assignment | None, start: int
    ) -> mfaktc.ProgressFile | None:
        if not (assignment and assignment.line and self.modulus.is_mersenne):
            return None
        folder, layout = assignment.paths.folder, assignment.paths.layout
        if layout not in TRIAL_LAYOUTS:
            return None
        return mfaktc.ProgressFile(folder, layout, self.modulus.exponent, start, self.last_level)

    def _result(
        self, searcher: Searcher, from_bits: int, to_bits: int, factors: list[str]
    ) -> TrialResult:
        credit = self._credit(from_bits, to_bits)
        return TrialResult(
            exponent=self.modulus.exponent,
            number=str(self.modulus),
            kind=self.kind,
            status="F" if factors else "NF",
            known_factors=list(self.factors),
            iterations=math.ceil(credit),
            resumed_from=0,
            backend=searcher.backend.name,
            device=str(searcher.backend),
            errors=searcher.errors.total(),
            factors=factors,
            from_bits=from_bits,
            to_bits=to_bits,
            ghz_days=credit / 86400,
        )

    def _repeat(
        self, done: list[ResultLine], assignment: Assignment, searcher: Searcher, searched: Searched
    ) -> TrialResult:
        """Sum up the highest finished ranges, as far down as they leave no gap."""
        low = high = done[0].bithi
        factors: set[str] = set()
        for line in done:
            if line.bithi >= low:
                low = min(low, line.bitlo)
                factors.update(line.factors)
        log.info("This has been done here. To go further, give --to; to do it again, give --from.")
        result = self._result(searcher, low, high, sorted(factors, key=int))
        _conclude(assignment, result, {}, searched, [])
        return result

    def _line_fields(
        self,
        assignment: Assignment,
        result: TrialResult,
        methods: str,
        searcher: Searcher,
        settings: Settings,
    ) -> Fields:
        own_fields = {
            **number_fields(self.modulus),
            "worktype": "TF",
            "status": result.status,
            "bitlo": result.from_bits,
            "bithi": result.to_bits,
            "rangecomplete": True,
            **({"factors": result.factors} if result.factors else {}),
            **({"errors": dict(searcher.errors)} if result.errors else {}),
        }
        fields = assignment.result_fields(own_fields, settings)
        fields["program"] |= {"kernel": methods, "details": searcher.backend.name}
        system = {"os": platform.system(), "architecture": platform.machine()}
        fields["os"] = {key: _SYSTEM_NAMES.get(name, name) for key, name in system.items()}
        fields["checksum"] = mfaktc.result_checksum(fields, self.modulus.exponent)
        if not self.modulus.is_mersenne:
            # Without this field AutoPrimeNet passes the line over. It would send it as 2^p - 1's.
            del fields["file-layout"]
        return fields


def _conclude(
    assignment: Assignment,
    result: TrialResult,
    fields: Fields,
    rest: Searched,
    leftovers: list[str],
) -> None:
    """Write the outcome. Work on levels that it does not cover is kept for a later task."""
    outcome = assignment.outcome(result, fields)
    outcome.keep, outcome.leftovers = bool(rest.places), leftovers
    write_outcome(assignment.task_folder.path, outcome)
    if outcome.keep:
        write_searched(assignment.task_folder, rest)
