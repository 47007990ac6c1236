"""Set prp against other programs and their files, none of which is part of this project.

    python -m tools.interop --files FOLDER --prime95 FOLDER --prpll BINARY --autoprimenet SCRIPT

`--files` names a folder of files that PRPLL wrote: 859433-3.proof, 1257787-000040000.prp,
1398269-000100000.ll, M1000003.cert and results.txt. `--prime95` names a folder of work folders
in which mprime was stopped. Where one has a subfolder `expected`, that holds the results.json.txt
and any proof with which mprime finished it. AutoPrimeNet is run with no network.
"""

import argparse
import ast
import configparser
import contextlib
import json
import logging
import math
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

from tests.queue.test_beside_autoprimenet import READABLE_LINES, REWRITTEN_LINES
from tests.support import AID, result_lines, run_cli, write_work


def prp(*arguments):
    ran = run_cli(*arguments, "--json")
    assert ran.status == 0, ran.err
    return ran.outcomes[-1]


def same_proof(files):
    made = Path(prp("test", 859433, "--proof", 3)["proof"])
    assert made.read_bytes() == (files / "859433-3.proof").read_bytes()
    assert prp("verify", files / "859433-3.proof")["status"] == "P"


def same_cert(files):
    shutil.copy(files / "M1000003.cert", ".")
    write_work(f"Cert={AID},1,2,1000003,-1,3907")
    assert prp("run")["sha3_hash"] == result_lines(files)[1]["sha3-hash"]


def imported_prp(files):
    prp("import", files / "1257787-000040000.prp")
    outcome = prp("test", 1257787)
    assert (outcome["status"], outcome["resumed_from"]) == ("P", 40000)


def imported_ll(files):
    prp("import", files / "1398269-000100000.ll")
    outcome = prp("test", 1398269, "--ll")
    assert (outcome["status"], outcome["resumed_from"]) == ("P", 100000)


# These depend on the program or the moment, and not on the number.
_OWN_FIELDS = ("program", "timestamp", "security-code", "fft-length", "errors")


def _json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _ends_as_mprime_did(expected):
    outcome = prp("run")
    (theirs,), (ours,) = (_json_lines(where / "results.json.txt") for where in (expected, Path()))
    wrong = {key for key in theirs.keys() - _OWN_FIELDS if ours.get(key) != theirs[key]}
    if theirs["worktype"] == "P-1":  # mprime leaves a product of factors whole
        assert math.prod(map(int, ours["factors"])) == math.prod(map(int, theirs["factors"]))
        wrong.discard("factors")
    else:
        assert outcome["resumed_from"] and not outcome["unvouched"], outcome
    assert not wrong, {key: (ours.get(key), theirs[key]) for key in wrong}
    for proof in expected.glob("*.proof"):
        assert Path(outcome["proof"]).read_bytes() == proof.read_bytes()
    return f"mprime's result, from iteration {outcome['resumed_from']}"


def _goes_on():
    outcome = prp("run", "--stop-after", 100)
    assert outcome["resumed_from"] and outcome["status"] == "stopped", outcome
    return f"goes on from iteration {outcome['resumed_from']}"


def prime95s_folders(folders):
    originals = sorted(path.parent for path in folders.glob("*/prime.txt"))
    assert originals, f"{folders} holds no folder with a prime.txt"
    for original in originals:
        copy, expected = Path(original.name), original / "expected"
        shutil.copytree(original, copy, copy_function=shutil.copyfile)
        for folder in (copy, *copy.glob("*/")):
            folder.chmod(0o700)  # the originals may be read-only
        with contextlib.chdir(copy):
            news = _ends_as_mprime_did(expected) if expected.exists() else _goes_on()
        print(f"  {original.name}: {news}", flush=True)


def _prpll(binary, *arguments):
    command = [str(word) for word in (binary, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def prpll_goes_on_with_prp(binary):
    """It also builds a proof from prp's residues, which must be the one that prp builds."""
    prp("test", 859433, "--proof", 5, "--iters", 800_123)
    prp("export", 859433)
    log = _prpll(binary, "-prp", 859433, "-proof", 5)
    theirs = json.loads(Path("results-0.txt").read_text())
    assert "801000" in log and theirs["status"] == "P", log
    Path("proof").rename("theirs")
    made = prp("test", 859433)["proof"]
    assert theirs["proof"]["md5"] == result_lines()[0]["proof"]["md5"]
    log = _prpll(binary, "-verify", made)
    assert "verified" in log and "failed" not in log, log


def prpll_goes_on_with_ll(binary):
    prp("test", 859433, "--ll", "--iters", 800_123)
    prp("export", 859433)
    log = _prpll(binary, "-ll", 859433)
    assert json.loads(Path("results-0.txt").read_text())["status"] == "P", log
    assert "800123" in log, log


def _load_autoprimenet(path, layout):
    """Run its definitions, but not its main loop, with a mock in place of its HTTP library."""
    statements = ast.parse(path.read_text("utf-8")).body
    end = next(i for i, s in enumerate(statements) if ast.unparse(s).startswith("args = "))
    module = types.ModuleType("autoprimenet")
    module.__file__ = str(path)
    http = mock.MagicMock(__version__="2.0")
    http.adapters.HTTPAdapter = mock.MagicMock
    fakes = dict.fromkeys(("requests", "requests.exceptions", "urllib3"), http)
    with mock.patch.dict(sys.modules, fakes), mock.patch("sys.argv", ["", f"--{layout}"]):
        exec(compile(ast.Module(statements[: end + 1], []), path, "exec"), module.__dict__)
    module.config = configparser.ConfigParser()
    module.config.read_dict({"PrimeNet": {"user_name": "x"}, "Internals": {}})
    module.PROGRAM, module.logfile = {"name": layout}, "prime.log"
    module.get_guid = lambda _: "0" * 32
    module.announce_prime_to_user = module.send_msg = mock.Mock()
    module.send_request = mock.Mock(return_value={"pnErrorResult": "0", "pnErrorDetail": ""})
    return module


def _autoprimenet(path, layout):
    module, log = _load_autoprimenet(path, layout), logging.getLogger("autoprimenet")
    tag = "-0" if layout == "prpll" else ""
    flags = ("--layout", layout, "--user", 'J "Ü"', "--proof", 2)
    Path("M9973.cert").write_bytes((3).to_bytes(1247, "little"))
    lines = [
        *(f"{keyword}={AID},1,2,{p},-1,70,0" for keyword, p in (("PRP", 4423), ("PRPDC", 4441))),
        *(f"{keyword}={AID},{p},70,1" for keyword, p in (("Test", 4423), ("DoubleCheck", 4441))),
        f'PRP={AID},1,2,9973,-1,99,0,3,5,"299191"',
        f'PRP={AID},1,2,1063,-1,99,0,3,5,"1485761479"',
        f"PRPDC={AID},1,2,1277,-1,99,0,3,4",
        f"Cert={AID},1,2,9973,-1,1000",
        f"B1=100,B2=5000;Pfactor={AID},1,2,9239,-1,20,1",
        f"B1=1000;Pfactor={AID},1,2,9973,-1,20,1",
        f"B1=100,B2=500;Pfactor={AID},1,2,1277,-1,20,1",
    ]
    write_work(*lines, name=f"worktodo{tag}.txt")
    prp("run", *flags)
    results = Path(f"results{tag}.txt").read_text().splitlines()
    for line in results:
        assert module.RESULT_PATTERN.search(line)
        fields, message, assignment, kind, _ = module.parse_result(log, ".", 0, "", line)
        assert module.report_result(log, fields, message, assignment, kind, [])[0] == 0
        assert module.send_request.call_args.args[-1]["k"] == AID and fields["user"] == 'J "Ü"'
    assert len(results) == len(lines) == module.send_request.call_count
    for line, steps in ((f"PRP={AID},1,2,216091,-1,70,0", 3000), (f"Test={AID},132049,70,1", 1234)):
        write_work(line, name=f"worktodo{tag}.txt")
        prp("run", *flags, "-iters", steps)
        progress = module.get_progress_assignment(log, ".", module.parse_assignment(line))
        assert progress[0] == steps and 0 < progress[2] < 10, progress


def autoprimenet_with_gpuowls_layout(path):
    _autoprimenet(path, "gpuowl")


def autoprimenet_follows_both_stages(path):
    module, log = _load_autoprimenet(path, "gpuowl"), logging.getLogger("autoprimenet")
    line = f"B1=1000,B2=100000;Pfactor={AID},1,2,216091,-1,20,1"
    write_work(line)
    for steps, stage in ((600, 1), (50_000, 2)):
        outcome = prp("run", "-iters", steps)
        done, total, _, _, found, _ = module.get_progress_assignment(
            log, ".", module.parse_assignment(line)
        )
        assert (done, found) == (outcome["iterations"], stage) and done < total <= 100_000


def autoprimenet_reads_rewritten_lines(path):
    module = _load_autoprimenet(path, "gpuowl")
    for written, plain in REWRITTEN_LINES:
        assert module.parse_assignment(written) is None, written
        assert module.parse_assignment(plain).uid == AID, plain
    assert all(map(module.parse_assignment, READABLE_LINES))


def autoprimenet_is_offered_nothing_of_2_to_the_n_plus_1(path):
    module = _load_autoprimenet(path, "gpuowl")
    write_work('PRP=1,2,1709,1,"3"', "Fermat,Test=10", "Pminus1=1,2,1024,1,100,1000")
    prp("run", "--proof", 2, "--computer", "prpll")
    results = Path("results.txt").read_text()
    assert results.count("\n") == 3 and not module.RESULT_PATTERN.search(results)
    assert not list(Path("proof").glob("*"))


def autoprimenet_with_prplls_layout(path):
    _autoprimenet(path, "prpll")


CHECKS = {
    "files": (same_proof, same_cert, imported_prp, imported_ll),
    "prime95": (prime95s_folders,),
    "prpll": (prpll_goes_on_with_prp, prpll_goes_on_with_ll),
    "autoprimenet": (
        autoprimenet_with_gpuowls_layout,
        autoprimenet_follows_both_stages,
        autoprimenet_with_prplls_layout,
        autoprimenet_reads_rewritten_lines,
        autoprimenet_is_offered_nothing_of_2_to_the_n_plus_1,
    ),
}


def _no_network(event, details):
    if event.startswith("socket.") and event != "socket.gethostname":
        raise RuntimeError(f"{event} is not allowed here")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in CHECKS:
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve())
    wanted = {name: path for name, path in vars(parser.parse_args()).items() if path}
    sys.addaudithook(_no_network)
    logging.getLogger().addHandler(logging.NullHandler())  # or AutoPrimeNet prints every message
    for name, path in wanted.items():
        for check in CHECKS[name]:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                check(path)
            print(f"{check.__name__}: ok", flush=True)
