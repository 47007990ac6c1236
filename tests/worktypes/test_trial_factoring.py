"""Trial factoring as a user meets it. Factors are from brute force, or mfaktc's self-test."""

import json
import zlib
from datetime import datetime, timedelta
from pathlib import Path

import gmpy2
import pytest

import prp
from prp.algorithms.trial.search import Search
from prp.backends.trial import TrialBackend
from prp.cli.display import describe_progress
from prp.errors import MismatchError
from prp.files.foreign.mfaktc import result_checksum
from prp.queue import control
from prp.running.progress import Listener
from prp.system.stopping import Stop, Stopped
from tests.support import AID, copy_fixture, run_cli, write_work

CPU = ("--backend", "cpu", "--threads", 1, "--json")
P, FACTOR = 60001021, 669454311687023  # of 50 bits
ITS_CLASS = FACTOR // (2 * P) % 4620
LINE = f"Factor={AID},{P},49,50"
LEVELS = Path(f"checkpoints/M{P}-trial/levels.json")


def trial(*arguments):
    return run_cli("trial", *arguments, *CPU)


def run(*arguments):
    return run_cli("run", *arguments, *CPU)


def lines(name="results.txt"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def brute_force(p, low, high, c=-1):
    """Give the prime factors of the first level that has any, and that level."""
    for bits in range(low + 1, high + 1):
        first = 2 ** (bits - 1) // (2 * p) * 2 * p + 1
        found = [f for f in range(first, 2**bits, 2 * p) if (pow(2, p, f) + c) % f == 0]
        if found := [str(f) for f in found if f.bit_length() == bits and gmpy2.is_prime(f)]:
            return found, bits
    return [], high


class Stretches:
    """Cuts each level of 50 bits into quarters. `before[n]` is called before the nth is tried."""

    def __init__(self, monkeypatch):
        self.starts, self.before, advance = [], {}, Search.advance

        def quarter(its_search, level, position, between=lambda: None, end=None):
            if level.bits == 50:
                self.starts.append(level.share(position))
                self.before.get(len(self.starts), lambda: None)()
                end = min(level.tiles, position + level.tiles // 4)
            return advance(its_search, level, position, between, end)

        monkeypatch.setattr(Search, "advance", quarter)


@pytest.fixture
def stretches(monkeypatch):
    return Stretches(monkeypatch)


def stop():
    raise Stopped


def fail():
    raise MismatchError("A planted fault")


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("11", 0, 95), ("29", 8, 20), ("10007", 18, 31), ("W10007", 1, 30), ("4294967291", 1, 45)],
)
def test_it_ends_with_the_first_level_that_has_a_factor(name, low, high):
    is_wagstaff = name.startswith("W")
    factors, bits = brute_force(int(name.lstrip("W")), low, high, 1 if is_wagstaff else -1)
    result = trial(name, "--from", low, "--to", high).outcome
    (line,) = lines()
    assert (result["factors"], result["from_bits"], result["to_bits"]) == (factors, low, bits)
    assert (line.get("factors", []), line["bitlo"], line["bithi"]) == (factors, low, bits)
    assert line["status"] == result["status"] == ("F" if factors else "NF")
    # AutoPrimeNet would send a line with these keys as a Mersenne number's.
    assert ("file-layout" in line) == ("exponent" in line) == (not is_wagstaff)
    assert run_cli("status", name, "--json", "--recent", 1).outcome["to_bits"] == bits


def test_a_prime_is_not_its_own_factor_and_no_level_above_it_is_searched():
    result = prp.trial(13, prp.Options(backend="cpu"), to_bits=95, folder=None)
    assert not result and (result.status, result.to_bits) == ("NF", 95)
    assert not list(Path().iterdir())


def test_the_default_range_goes_on_from_the_folders_results_to_the_usual_depth():
    ranges = [trial(47).outcome for _ in range(2)]  # the usual depth of M47 is 12 bits
    assert [(one["from_bits"], one["to_bits"], one["factors"]) for one in ranges] == [
        (1, 12, ["2351"])
    ] * 2
    assert len(lines()) == 1
    assert trial(47, "--to", 30).outcome["factors"] == ["4513"]
    assert [(line["bitlo"], line["bithi"]) for line in lines()] == [(1, 12), (12, 13)]


def test_a_factor_ends_the_other_lines_of_its_number():
    kept = 'Pminus1=1,2,29,-1,2,2,"233"'
    write_work("Factor=29,1,7", "Factor=29,7,9", "Factor=29,9,12", "PRP=29", kept)
    outcomes = run().outcomes
    assert [(one["kind"], one["status"]) for one in outcomes[:2]] == [
        ("trial", "NF"),
        ("trial", "F"),
    ]
    assert [one["kind"] for one in outcomes[2:]] == ["pm1"]


@pytest.mark.parametrize("program", ["mfaktc", "mfakto"])
def test_the_result_line_in_their_folder(program):
    Path(f"{program}.ini").write_text("# V5UserID=no\r\nV5UserID=me\r\nComputerID=box\r\n")
    write_work(f"Factor={AID},{P},49,52")
    assert run().status == 0
    (line,) = lines("results.json.txt")
    assert (line["user"], line["computer"], line["aid"]) == ("me", "box", AID)
    assert (line["program"]["name"], line["file-layout"]) == ("prp", program)
    system = line["os"]
    summed = (
        f"{P};TF;{FACTOR};;49;50;1;;;prp;{prp.__version__};linear;cpu;"
        f"{system['os']};{system['architecture']};{line['timestamp']}"
    )
    assert line["checksum"] == {"version": 1, "checksum": f"{zlib.crc32(summed.encode()):08X}"}
    assert not list(Path().glob("*.ckp")) and not Path("worktodo.txt").read_text()


def test_the_checksum_of_a_line_that_another_program_published():
    """It is from the manual of mersenne_tf, which names no kernel and no details."""
    fields = {"worktype": "TF", "factors": ["2176310738837111"], "bitlo": 50, "bithi": 60}
    fields |= {"rangecomplete": True, "timestamp": "2026-10-03 22:49:11"}
    fields["program"] = {"name": "mersenne_tf", "version": "1.4", "kernel": "", "details": ""}
    fields["os"] = {"os": "Windows", "architecture": "x86_64"}
    assert result_checksum(fields, 48205429)["checksum"] == "024C35F3"


def their_checkpoint(last_class, factors="0 0", head=f"M{P} 49 50 4620 0.24"):
    text = f"{head}: {last_class} {factors} 1234"
    return f"{text} {zlib.crc32(text.encode()):08X}"


@pytest.mark.parametrize(
    ("text", "is_found", "is_used"),
    [
        (their_checkpoint(ITS_CLASS - 1), True, True),
        (their_checkpoint(ITS_CLASS), False, True),  # prp believes that the class had no factor
        (their_checkpoint(ITS_CLASS, f"1 {FACTOR}"), True, True),
        (their_checkpoint(ITS_CLASS, head=f"{P} 48 51 4620 mfakto 0.16") + "\n", False, True),
        (their_checkpoint(4619, head=f"M{P} 48 49 4620 0.24"), True, False),
        (their_checkpoint(419, head=f"M{P} 49 50 420 0.24"), True, False),
        (their_checkpoint(4619, head=f"W{P} 49 50 4620 0.24"), True, False),
        (their_checkpoint(4619, f"1 {FACTOR + 2 * P}"), True, False),
        (their_checkpoint(0).replace(": 0", ": 4619"), True, False),
    ],
)
def test_it_goes_on_from_their_checkpoint_only_if_that_fits(stretches, text, is_found, is_used):
    Path(f"M{P}.ckp" if "mfakto" in text else f"M{P}_49-50_4620.ckp").write_text(text)
    result = trial(P, "--from", 49, "--to", 50).outcome
    assert result["factors"] == [str(FACTOR)] * is_found
    assert (stretches.starts[0] > 0) == is_used


def test_autoprimenet_gets_progress_from_a_file_that_mfaktc_refuses(stretches):
    Path("mfaktc.ini").touch()
    (checkpoint := Path(f"M{P}_49-50_4620.ckp")).write_text(theirs := their_checkpoint(0))
    write_work(LINE)
    stretches.before[3] = stop
    assert run().outcome["status"] == "stopped"
    text, checksum = checkpoint.read_text().rsplit(" ", 1)
    assert text.startswith(f"M{P} 49 50 4620 prp: ") and abs(int(text.split()[5]) - 2310) < 30
    assert int(checksum, 16) != zlib.crc32(text.encode())
    assert Path(f"{checkpoint}.before-prp").read_text() == theirs
    assert run().outcome["factors"] == [str(FACTOR)] and not checkpoint.exists()


def test_stopped_work_survives_a_task_with_another_range(stretches):
    stretches.before[4] = stop
    assert trial(P, "--from", 49, "--to", 50).outcome["status"] == "stopped"
    assert trial(P, "--from", 1, "--to", 20).outcome["status"] == "NF"
    result = trial(P, "--to", 50).outcome
    assert (result["from_bits"], result["factors"]) == (49, [str(FACTOR)])
    assert stretches.starts == [0, 0.25, 0.5, 0.75, 0.75]
    assert not list(Path("checkpoints").glob("M*"))


def test_the_stored_checkpoint_is_resumed(stretches):
    copy_fixture("trial-1")
    assert trial(P, "--to", 50).outcome["factors"] == [str(FACTOR)]
    assert stretches.starts == [0.75]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(stretches):
    copy_fixture("trial-1")
    LEVELS.with_name("levels-before.json").write_text(sound := LEVELS.read_text())
    LEVELS.write_text(sound.replace('"position": 720', '"position": 920'))
    assert "its checksum is wrong" in trial(P, "--to", 50).err
    assert stretches.starts == [0.75]


def test_a_newer_checkpoint_is_left_alone():
    copy_fixture("trial-1")
    LEVELS.write_text(newer := LEVELS.read_text().replace('"version": 1', '"version": 2'))
    assert trial(P, "--to", 50).status == 4 and LEVELS.read_text() == newer


def test_a_failed_check_goes_back_and_is_counted_across_a_restart(stretches):
    write_work(LINE)
    stretches.before = {2: fail, 4: stop}
    assert "Going back to 25.00% of 50 bits" in run().err
    assert prp.status()[0].errors == 1
    assert (run().outcome["errors"], lines()[0]["errors"]) == (1, {"mismatch": 1})
    assert lines()[0]["factors"] == [str(FACTOR)]
    assert stretches.starts == [0, 0.25, 0.25, 0.5, 0.5, 0.75]


def test_a_device_that_keeps_failing_gets_the_safe_variant_and_no_result(monkeypatch, stretches):
    variants, open_search = [], TrialBackend.open

    def noting(backend, modulus, safe):
        variants.append(safe)
        return open_search(backend, modulus, safe)

    monkeypatch.setattr(TrialBackend, "open", noting)
    write_work(LINE)
    stretches.before = dict.fromkeys(range(2, 8), fail)
    ran = run()
    assert ran.status == 3 and "set aside" in ran.err and not Path("results.txt").exists()
    assert variants == [False] * 2 + [True] * 4
    assert run().outcome["errors"] == 6 and stretches.starts[7:] == [0.25, 0.5, 0.75]


def test_a_pause_saves_and_a_throttle_rests(monkeypatch, stretches):
    rests, saved = [], []

    def sleep(_, seconds):
        rests.append(seconds)

    def on_pause(_, reason):
        if reason:
            saved.append(json.loads(LEVELS.read_text())["levels"]["50"]["position"])
            control.resume(Path())

    monkeypatch.setattr(Stop, "sleep", sleep)
    monkeypatch.setattr(Listener, "on_pause", on_pause)
    stretches.before[3] = lambda: control.pause(Path())
    assert trial(P, "--from", 49, "--to", 50, "--throttle", 50).outcome["status"] == "F"
    assert saved == [480] and len(rests) > 4


def test_the_bar_and_status_count_in_ghz_days():
    """By GIMPS's formula, 76 to 77 bits of 136279841 is 112.3 GHz-days, and each bit doubles it."""
    write_work("Factor=136279841,76,77", "Factor=136279841,77,78")
    total = prp.status()[0].total
    progress = prp.Progress(136279841, total // 2, total, 0.1, "trial factoring")
    text = describe_progress(progress)[0]
    assert "50.00% of 112 GHz-days: 10,000 GHz-days a day, 8.1 min left, ends 2" in text

    beat = {"version": 1, "task": "", "device": "a card", "host": "", "pid": None}
    beat |= {"stage": progress.stage, "iteration": total // 2, "total": total, "ms_per_iter": 100}
    (folder := Path("checkpoints/M136279841-trial")).mkdir(parents=True)
    (folder / "progress.json").write_text(json.dumps(beat))
    assert "56.1 GHz-days 50.00% 10.0 2" in " ".join(run_cli("status").out.split())
    first, second = (datetime.fromisoformat(task.finish) for task in prp.status())
    assert (second - first) / timedelta(days=1) == pytest.approx(2 * 11.23, abs=0.06)


@pytest.mark.parametrize(
    ("arguments", "cause", "cure"),
    [
        (("trial", 4294967295), "divisible by 3", "such as 4294967291."),
        (("trial", 2**32 + 15), "out of range", "to 4294967295"),
        (("trial", 9973, "--from", 60, "--to", 50), "start at 60 bits", "an end above 60"),
        (("trial", 136279841, "--from", 77), "depth for it is 77", "an end above 77"),
        (("trial", 9973, "--to", 96), "to 96 bits", "2 to 95"),
        (("trial", "F20"), "Mersenne and Wagstaff", "Use P-1"),
        (("test", 4294967291), "out of range", "to 1200000000"),
        (("bench", "--trial", "--iters", 5), "--iters does not go with --trial", "Omit"),
        (("bench", "--trial", 9973, "--bits", 20), "too few candidates", "more --bits"),
        (("tune", "--bits", 70), "only with --trial", "Add that"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(arguments, cause, cure):
    ran = run_cli(*arguments)
    (line,) = ran.err.splitlines()
    assert ran.status == 2 and cause in line and cure in line
    assert not list(Path().iterdir())


def test_work_lines():
    good = 'Factor=1,2,9973,+1,20,30,"3"', "factor = N/A, 9973, 20, 30 # mine"
    write_work(*good, "Factor=9973,30,20", "Factor=9973,20", "Factor=1,2,9973,1,20,30")
    tasks = prp.status()
    assert [task.number for task in tasks] == ["W9973", "M9973", None, None, None]
    assert [task.state for task in tasks[2:]] == ["unrunnable"] * 3
