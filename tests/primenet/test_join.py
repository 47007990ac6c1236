"""`prp join`, with a stand-in for AutoPrimeNet and a mock of PrimeNet."""

import io
import time
from pathlib import Path

import psutil
import pytest

from prp.files.gimps.primeini import PrimeIni
from prp.overview.forecast import SquaringSpeed
from prp.primenet import proposal
from prp.primenet.membership import Membership, read_membership
from tests.primenet.server import USER
from tests.support import AID, write_work
from tools.join import refusals, whole_way


def at_speed(monkeypatch, ms):
    monkeypatch.setattr(proposal, "sample_speed", lambda _, p: SquaringSpeed(p, ms))


def test_from_an_empty_folder_to_an_uploaded_proof_with_faults(server, sha256):
    whole_way(server, sha256)


def test_a_wrong_hash_an_unknown_user_and_no_network_get_one_line_each(server, sha256):
    refusals(server, sha256)


def test_a_user_whom_the_server_makes_anonymous_is_unknown_too(server, join):
    server.unknown_users_are_anonymous = True
    Path("prime.ini").write_text(earlier := "[PrimeNet]\nCPUHours = 8\n")
    ran = join("--yes", user="nobody")
    assert ran.status == 2 and "does not know the user nobody" in ran.err
    assert Path("prime.ini").read_text() == earlier and not read_membership(Path())


@pytest.mark.parametrize(("answer", "status"), [("", 2), ("\n", 0), ("no\n", 0)])
def test_without_consent_nothing_is_sent_or_written(monkeypatch, server, join, answer, status):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    ran = join()
    assert ran.status == status and "othing was sent" in ran.out + ran.err
    assert "mersenne.org/legal" in ran.out and "unconfirmed" in ran.out
    assert "prp will download" in ran.out
    assert not server.requests and not list(Path().iterdir())


def test_the_machine_is_passed_on_and_its_flags_are_kept(monkeypatch, server, join):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    Path("own.py").write_bytes(server.script)
    flags = "--computer", "my box", "--memory", "300M", "--proof-disk", "512M", "--workers", 2
    assert join(*flags, "--work", "first", "--autoprimenet", "own.py", "--dir", "new").status == 0
    (computer,), (options,) = server.seen("uc"), server.seen("po")
    assert (computer["cn"], computer["c"]) == ("my box", "Mock(R) CPU")
    assert int(computer["m"]) == psutil.virtual_memory().total // 2**20
    assert (options["w"], options["nw"], options["DayMemory"]) == ("150", "2", "300")
    assert PrimeIni(Path("new/prime.ini")).settings["WorkerDiskSpace"] == "0.5"
    assert not server.seen("autoprimenet.py")
    assert read_membership(Path("new")) == Membership(str(Path("own.py").resolve()), "prpll", 2)
    config = Path("new/config.txt").read_text()
    assert all(flag in config for flag in (f"--user={USER}", '--computer="my box"', "--workers=2"))


def test_the_date_follows_from_the_speed(monkeypatch, join):
    at_speed(monkeypatch, 20.0)
    seconds = 85_000_007 * 0.020
    days = [time.time() + seconds]
    out = join().out
    days.append(time.time() + seconds)  # midnight may have come
    assert "double checks" in out and "19.7 days" in out
    assert any(time.strftime("%Y-%m-%d", time.localtime(day)) in out for day in days)


def test_a_slow_machine_gets_shorter_work(monkeypatch, server, join):
    at_speed(monkeypatch, 300.0)
    assert "may take it back" in join("--work", "double").out
    assert "The work is P-1 factoring" in join("--yes").out
    settings = PrimeIni(Path("prime.ini")).settings
    assert server.seen("po")[0]["w"] == "4" and "gpuowl" in settings and "prpll" not in settings
    at_speed(monkeypatch, 1e5)
    assert "insist with --work" in join("--yes").err


def test_trial_factoring_is_asked_for_in_mfaktcs_mode(server, join):
    # The mock's speed is 100 GHz-days a day, and 76 to 77 bits at 150M is worth 102.
    assert "about 24.5 hours" in join("--yes", "--work", "trial").out
    settings = PrimeIni(Path("prime.ini")).settings
    assert server.seen("po")[0]["w"] == "12" and read_membership(Path()).layout == "mfaktc"
    assert [settings[key] for key in ("mfaktc", "num_cache")] == ["True", "1"]
    assert settings["resultsfile"] == "results.json.txt"


@pytest.mark.parametrize(
    ("flags", "user", "message"),
    [
        ((), "x" * 21, "cannot be a user name"),
        (("--autoprimenet", "missing.py"), USER, "is not AutoPrimeNet's Python script"),
        (("--results", "other.txt"), USER, "Omit --pool, --results"),
        (("--work", "pm1"), USER, "worktodo-0.txt holds assigned work"),
    ],
)
def test_a_join_that_cannot_work_is_refused_first(server, join, flags, user, message):
    write_work(f"PRP={AID},1,2,9973,-1", name="worktodo-0.txt")
    ran = join("--yes", *flags, user=user)
    (line,) = ran.err.splitlines()
    assert ran.status == 2 and message in line and not server.requests


def test_a_folder_with_assigned_work_keeps_its_file_names(join):
    write_work(f"PRP={AID},1,2,9973,-1")
    assert "goes to PrimeNet too: 1 assignment to finish" in join("--yes").out
    assert read_membership(Path()).layout == "gpuowl"


def test_in_prime95s_folder_autoprimenet_is_pointed_at_its_results(join):
    sent = f'{{"exponent":521, "program":{{"name":"Prime95"}}, "aid":"{AID}"}}'
    write_work("UsePrimenet=1", name="prime.txt")
    write_work(sent, name="results.json.txt")
    write_work(f"PRP={AID},1,2,523,-1")
    assert join("--yes", "--work", "double").status == 0
    assert PrimeIni(Path("prime.ini")).settings["resultsfile"] == "results.json.txt"
    assert Path("results_sent.txt").read_text().splitlines() == [sent]
