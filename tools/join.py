"""Take `prp join` from an empty folder to an uploaded proof, with faults on the way.

    python -m tools.join autoprimenet.py

The server is a mock on loopback, which also serves the script as prp's download. The script's
requests are sent to the mock, and any other connection is an error. The tests go the same way, with
a stand-in for the script. Run this before pinning another version of AutoPrimeNet.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from prp import cli
from prp.overview.forecast import SquaringSpeed
from prp.primenet import client, download, membership, proposal, supervisor
from prp.queue import control
from prp.version import __version__
from tests.primenet.server import CREDIT, USER, Ambush, PrimeNet, prp_offer
from tests.support import at_iteration, final_res64, proof_holds, prp_residue, run_cli, until

TEST, CERT, CERT_SQUARINGS = 20011, 9973, 100
CHECKOUT = Path(__file__).parents[1]
WINE_CLOCK = CHECKOUT / "tools" / "machines" / "wine_clock.py"
# Python runs this in each process that prp starts.
ONLY_THE_MOCK = """
import os, socket, sys, urllib.parse
import requests.adapters

mock = urllib.parse.urlsplit(os.environ["PRIMENET_MOCK"])
send = requests.adapters.HTTPAdapter.send
socket.has_ipv6 = False

def send_to_the_mock(adapter, request, **options):
    url = urllib.parse.urlsplit(request.url)
    with open(os.environ["HOSTS_ASKED_FOR"], "a") as file:
        print(url.hostname, file=file)
    request.url = url._replace(scheme="http", netloc=mock.netloc).geturl()
    return send(adapter, request, **options | {"proxies": {}})

def refuse_others(event, details):
    if event in ("socket.getaddrinfo", "socket.connect", "socket.sendto"):
        address = details if event == "socket.getaddrinfo" else details[1]
        if address[0] != mock.hostname:
            raise RuntimeError(f"{address} is not on loopback")

requests.adapters.HTTPAdapter.send = send_to_the_mock
sys.addaudithook(refuse_others)
"""


@contextmanager
def in_a_hurry(url, sha256):
    """Have prp download from the mock, time nothing, and pause for moments instead of minutes."""
    with (
        mock.patch.multiple(download, URL=f"{url}/autoprimenet.py", SHA256=sha256),
        mock.patch.dict(os.environ, PRIMENET_MOCK=url, no_proxy="*"),
        mock.patch.object(proposal, "sample_speed", lambda _, p: SquaringSpeed(p, 10.0)),
        mock.patch.object(proposal, "sample_trial_speed", lambda *_: 10.0),
        mock.patch.object(proposal, "processor_name", lambda: "Mock(R) CPU"),
        mock.patch.object(membership, "BUSY_PAUSES", (0.01,)),
        mock.patch.object(client, "GRACE_SECONDS", 0.3),
        mock.patch.multiple(
            supervisor, LOOK_SECONDS=0.02, SHORTEST_PAUSE_SECONDS=0.1, CHECK_IN_SECONDS=0.4
        ),
        mock.patch("prp.queue.solo.POLL_SECONDS", 0.02),
    ):
        yield


def prp_main():
    """The prp that `_running` starts. It pauses once, part of the way through the test."""
    url, sha256, *arguments = sys.argv[1:]
    with in_a_hurry(url, sha256), at_iteration(1000, lambda _: control.pause(Path())):
        sys.exit(cli.run(arguments))


@contextmanager
def _running(server, sha256, *arguments):
    code = f"import sys; sys.path += [{str(CHECKOUT)!r}]; from tools.join import *; prp_main()"
    words = [sys.executable, "-c", code, server.url, sha256, *map(str, arguments)]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _copies_of_autoprimenet(prp_process):
    found = []
    for child in psutil.Process(prp_process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if "--workdir" in child.cmdline() else []
    return found


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _lines(name):
    return Path(name).read_text("utf-8").splitlines() if Path(name).exists() else []


def _logged(text):
    return any(text in line for line in _lines("prp.log"))


def _through_an_outage(server):
    """The paused test is reported, and then ends while the server drops every connection."""
    until(lambda: any(0 < float(fields["p"]) < 100 for fields in server.seen("ap")))
    until(lambda: server.seen("proof_get_data"))
    server.is_down = True
    until(lambda: _logged(client.UNREACHABLE))
    control.resume(Path())
    until(lambda: any("PRP-3" in line for line in _lines("results-0.txt")))
    server.busy.append("ar")
    server.is_down = False


def _assert_all_arrived(server):
    for registration in server.seen("uc"):
        assert registration["u"] == USER and registration["a"].endswith(f",prp,v{__version__}")
    cert, test = sorted(server.results, key=lambda result: result["exponent"])
    assert (test["res64"].lower(), test["program"]["name"]) == (final_res64(TEST), "prp")
    last = prp_residue(CERT, CERT_SQUARINGS).to_bytes(len(server.cert_start), "little")
    assert cert["sha3-hash"] == hashlib.sha3_256(last).digest()[::-1].hex()
    Path("uploaded.proof").write_bytes(server.proofs[test["proof"]["md5"]])
    assert proof_holds("uploaded.proof")
    assert len(_lines("results-0.txt")) == 2 and not (server.assigned or server.busy)
    assert sorted(_lines("results-0.txt")) == sorted(_lines("results_sent-0.txt"))
    rows = run_cli("status", "--json", "--recent", 2).outcomes
    # The kill lost the answer to the test, and the server gave no credit for its repeat.
    fates = {row["exponent"]: (row["sent"], row["credit"], row["refusal"]) for row in rows}
    assert fates == {
        CERT: (True, CREDIT, None),
        TEST: (True, None, "No assignment: It was sent before"),
    }
    assert not list(Path().glob("*.lck"))


def whole_way(server, sha256):
    """The current folder is empty, and the server has a script with this hash to download."""
    server.offers, server.busy = [prp_offer(TEST)], ["uc", "ap"]
    server.cert_offers = [{"w": 200, "n": CERT, "A": 1, "b": 2, "c": -1, "ns": CERT_SQUARINGS}]
    server.cert_start = (3).to_bytes((CERT + 7) // 8, "little")
    sent_again = []

    def note_repeats(kind, fields):
        if kind == "ar" and any(fields["k"] in line for line in _lines("results_sent-0.txt")):
            sent_again.append(fields)

    def has_the_test():
        return any(result["exponent"] == TEST for result in server.results)

    server.before_reply = note_repeats
    at_the_result = Ambush(server, lambda kind: has_the_test())
    at_the_proof = Ambush(server, lambda kind: kind == "proof_upload" and has_the_test())
    flags = "--yes", "--backend", "bigint", "--proof", 3
    with _running(server, sha256, "join", USER, *flags) as first:
        _through_an_outage(server)
        with at_the_result:  # the server has taken it, but AutoPrimeNet has not recorded that
            Path("worktodo-0.txt.lck").touch()
            Path("prime.ini").write_bytes(b"")  # a kill at other moments leaves these two
            for copy in _copies_of_autoprimenet(first):
                with suppress(psutil.NoSuchProcess):  # on Windows, one ends with its parent
                    copy.kill()
        with at_the_proof:
            orphans = _copies_of_autoprimenet(first)
            first.kill()
            assert orphans and until(lambda: all(map(_has_ended, orphans)))
    with _running(server, sha256, "run") as second:
        until(lambda: server.proofs and not list(Path("proof").iterdir()))
        assert run_cli("leave", "--finish").status == 0
        assert second.wait(60) == 0
    assert not sent_again
    _assert_all_arrived(server)


def other_work_and_giving_back(server, sha256):
    """Each kind of work is asked for by its number, and its assignment can be given back."""
    Path("elsewhere.py").write_bytes(server.script)
    for name, workers in (("first", 2), ("pm1", 1)):
        offer = prp_offer(15000017) | ({"w": 4, "saved": 1} if name == "pm1" else {})
        server.offers, server.requests = [offer, offer | {"n": 15000031}][:workers], []
        flags = "--yes", "--backend", "bigint", "--work", name, "--workers", workers
        flags += "--autoprimenet", "elsewhere.py"
        with _running(server, sha256, "join", USER, *flags) as process:
            until(lambda: not server.offers and len(server.seen("ap")) >= len(server.assigned))
            with in_a_hurry(server.url, sha256):
                left = run_cli("leave", "--give-back")
            assert left.status == 0, left.err
            assert process.wait(60) == 0
        options = server.seen("po")[0]
        assert (int(options["w"]), int(options["nw"])) == (proposal.WORK[name].preference, workers)
        assert len(server.seen("au")) == workers and not server.assigned


def trial_factoring(server, sha256):
    """A short assignment gives a factor. A long one gives progress, and is given back."""
    p, factor = 60001021, "669454311687023"  # from mfaktc's self-test
    server.offers = [
        {"w": 2, "n": p, "sf": 49, "ef": 50},
        {"w": 2, "n": 136279841, "sf": 70, "ef": 71},
    ]
    server.offers.append(server.offers[-1] | {"n": 136279901})
    flags = "--yes", "--backend", "cpu", "--threads", 1, "--work", "trial"
    with _running(server, sha256, "join", USER, *flags) as process:
        until(lambda: server.results)
        until(lambda: any(0 < float(fields.get("p", 0)) < 100 for fields in server.seen("ap")))
        with in_a_hurry(server.url, sha256):
            left = run_cli("leave", "--give-back")
        assert left.status == 0, left.err
        assert process.wait(60) == 0
    (sent,) = server.seen("ar")
    assert [sent[key] for key in ("n", "r", "sf", "ef", "f")] == [str(p), "1", "49", "50", factor]
    assert server.seen("po")[0]["w"] == "12" and not server.assigned
    assert run_cli("status", p, "--json", "--recent", 1).outcome["credit"] == CREDIT


def refusals(server, sha256):
    """A wrong hash, an unknown user and a lost connection each end `prp join` with one line."""
    for user, expected_sha256, is_down, cause, cure in (
        (USER, sha256, True, "there is no connection", "Check the network"),
        (USER, "0" * 64, False, "wrong SHA-256", "--autoprimenet"),
        ("nobody", sha256, False, "does not know the user nobody", "Check the spelling"),
        (USER, sha256, True, client.UNREACHABLE, "Check the network"),
    ):
        assert Path(download.SCRIPT_NAME).exists() == (cause == client.UNREACHABLE)
        server.is_down = is_down
        with in_a_hurry(server.url, expected_sha256):
            ran = run_cli("join", user, "--yes", "--backend", "bigint", verbose=False)
        (line,) = ran.err.splitlines()
        assert ran.status and cause in line and cure in line, line
        assert not any(Path(name).exists() for name in ("joined.json", "prime.ini", "config.txt"))
        print(line)


def _require_the_guard():
    """Python passes over a sitecustomize that fails. The script would then reach PrimeNet."""
    code = "import sitecustomize; sitecustomize.refuse_others"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    script = parser.parse_args().script.read_bytes()
    sha256 = hashlib.sha256(script).hexdigest()
    print(f"This is {'' if sha256 == download.SHA256 else 'not '}the version that prp pins.")
    with tempfile.TemporaryDirectory() as site:
        # This file hides the sitecustomize of wine.sh, without which Dask hangs under Wine.
        clock = WINE_CLOCK.read_text() if sys.platform == "win32" else ""
        Path(site, "sitecustomize.py").write_text(ONLY_THE_MOCK + clock)
        hosts = os.environ["HOSTS_ASKED_FOR"] = str(Path(site, "hosts.txt"))
        os.environ["PYTHONPATH"] = os.pathsep.join([site, *sys.path])
        for check in (whole_way, other_work_and_giving_back, trial_factoring, refusals):
            with tempfile.TemporaryDirectory() as folder, chdir(folder), PrimeNet() as server:
                server.script, os.environ["PRIMENET_MOCK"] = script, server.url
                _require_the_guard()
                check(server, sha256)
            print(f"{check.__name__}: ok", flush=True)
        print("The mock stood in for:", ", ".join(sorted(set(_lines(hosts)))))


if __name__ == "__main__":
    main()
