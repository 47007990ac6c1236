"""config.txt, Prime95's settings, and the flags of other programs."""

from pathlib import Path
from unittest import mock

import gmpy2
import pytest

from prp.backends import Options
from prp.cli import measure
from prp.cli.owlflags import Notices, Translator
from prp.modulus import SpecialModulus
from prp.running.settings import Settings
from prp.transform.plan import choose_plan
from prp.worktypes.pm1 import memory
from tests.support import (
    COMPOSITE,
    PRIME,
    checkpoints,
    final_res64,
    hex64,
    prp_residue,
    result_lines,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

ON_BIGINT = ("--backend", "bigint", "--json")
FLAGS = "-user me -cpu box -d 0 -maxAlloc 14G -proof 8 -log 100000 -use NO_ASM,STATS"


@pytest.mark.parametrize("where", ["config", "after run", "alone"])
def test_gpuowls_flags(where):
    write_work(f"PRP={PRIME}")
    if where == "config":
        Path("config.txt").write_bytes(f"# mine\r\n{FLAGS}\r\n-use X".encode("utf-16"))
    command = {"config": "run", "after run": f"run {FLAGS}", "alone": FLAGS}[where]
    ran = run_cli(*command.split(), "--json")
    (line,) = result_lines()
    assert (line["user"], line["computer"], line["proof"]["power"]) == ("me", "box", 8)
    assert ran.outcome["backend"] == "gpu" and ran.err.count("has no meaning") == 1


def test_later_settings_win():
    Path("pool").mkdir()
    Path("pool/config.txt").write_text("-user pool -cpu pool -block 400 -d 7")
    Path("config.txt").write_text('-pool pool -yield\n-user "O\'Neil #2" -cpu local -proof 2 # ok')
    assert run_cli("run", "-prp", PRIME, "-cpu", "given", "--backend", "cpu").status == 0
    (line,) = result_lines("pool")
    assert (line["user"], line["computer"]) == ("O'Neil #2", "given")
    assert run_cli("-verify", f"pool/proof/{PRIME}-2.proof", "--backend", "cpu").status == 0


def test_iters_block_and_log_have_their_usual_meaning():
    flags = ("-ll", COMPOSITE, "-iters", 700, "--backend", "bigint", "--json")
    assert [run_cli(*flags).outcome["iterations"] for _ in range(2)] == [700, 1400]
    ran = run_cli("-prp", COMPOSITE, "-block", 400, "-log", 300, *flags[2:])
    assert f"at iteration 600: res64 {hex64(prp_residue(COMPOSITE, 600))}" in ran.err
    assert b'"block": 400' in checkpoints()[-1].read_bytes()


@pytest.mark.parametrize(
    ("spec", "length"),
    [
        ("6.5M", "6.5M"),
        ("7M-8M", "7M"),
        ("1K:13:256", str(13 << 19)),
        ("256:13:1K,8M", str(13 << 19)),
        ("512:15:512:201", str(15 << 19)),
        ("1:512:8:512", None),
        ("+1", None),
        ("-1", None),
    ],
)
def test_fft_specs(spec, length):
    translator = Translator(own={}, has_arguments=False, in_config=False, notices=Notices())
    found = [str(flag) for flag in translator.translate(["-fft", spec])]
    assert found == ([f"--fft={length}"] if length else [])


def test_an_fft_is_taken_only_where_it_is_safe_for_prp():
    shortest = choose_plan(SpecialModulus(5117297))
    for wish, length in ((shortest.longer().length,) * 2, (shortest.length // 2, shortest.length)):
        settings = Settings(options=Options(backend="cpu"), fft=str(wish))
        assert settings.backend_for(shortest.modulus).plan.length == length
    assert run_cli("test", 5117297, "--backend", "cpu", "--length", wish).status == 2


def finish_with(config):
    Path("config.txt").write_bytes(config if isinstance(config, bytes) else config.encode())
    write_work("PRP=101")
    return run_queue()


@pytest.mark.parametrize(
    "config",
    [
        "! 256:2:256 INPLACE=1,L2_STRIPING=4\n!512:4:256 PAD=0",
        *("-yield 1", "-noclean", "-time", "-roe", "-od 1.5", "-h"),
        *("-block 2000", "-block 10000", "-block 100", "-log 0", "-iters 0", "-proof", "-user"),
        *("-B1 0", "-B2 0", "-B1 1000000 -B2 500000", "-rB2 30", "-D 2310", "-from 1000"),
        *("-workers 2", "-save 4", "-keep proof", "-carry long", "-use A=1,B", "-tmpDir /x"),
        *("-tune", "-tune noconfig,fp64", "-ztune", "-info 1K:13:256", "-fft 1:512:8:512"),
    ],
)
def test_what_prpll_or_gpuowl_accepts_gets_one_notice(config):
    ran = finish_with(f"{config}\n-cpu box\n{config}")
    assert (ran.status, ran.err.count("is ignored")) == (0, 1)
    (line,) = result_lines()
    assert (line["res64"].lower(), line["computer"]) == (final_res64(101), "box")


@pytest.mark.parametrize("spec", ["7M-8M", "256:2:256", "64"])
def test_an_fft_that_does_not_suit_gets_one_notice(spec):
    Path("config.txt").write_text(f"-fft {spec}")
    write_work(f"PRP={COMPOSITE}")
    ran = run_cli("run", "--backend", "cpu", "-iters", 40, "--json")
    assert (ran.status, ran.err.count("is ignored")) == (0, 1)
    assert ran.outcome["res64"] == hex64(prp_residue(COMPOSITE, 40))


@pytest.mark.parametrize(
    ("config", "user"),
    [
        ("-user a#b -cpu box # note", "a#b"),
        ("; note\n-user a;b -cpu box ; note\n// note", "a;b"),
        ('--user="Jo Ann" --computer=box', "Jo Ann"),
        ('-user 6"tall\n-cpu box', '6"tall'),
        ("\r\n  \r\n\t-USER\t José \r--Computer box \r\n", "José"),
        ("\u200b-user\xa0\u201cJo Ann\u201d -cpu box", "Jo Ann"),
        *(("-user José\r\n-cpu box".encode(code), "José") for code in ("utf-8-sig", "utf-32")),
    ],
)
def test_names_come_through_as_they_were_typed(config, user):
    assert finish_with(config).status == 0
    assert (result_lines()[0]["user"], result_lines()[0]["computer"]) == (user, "box")


def test_a_name_that_is_not_utf_8_stays_out_of_the_result():
    ran = finish_with("# café\n-user José -cpu box".encode("cp1252"))
    assert ran.status == 0 and "Line 2 of config.txt has it. Save the file as UTF-8" in ran.err
    assert "user" not in result_lines()[0] and result_lines()[0]["computer"] == "box"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("-proof x", "'--proof'"),
        ("--proof", "Line 1"),
        ("-prp", "needs a value"),
        ("-yield\nMy settings", 'Line 2 of config.txt: "My"'),
        ("-user Jo Ann", "double quotes"),
        ("--nonsense 1", "--nonsense"),
        ("-wagstaff", "does not do"),
        ("-pool a\0b", "zero byte"),
        ("-user " + "x" * 2_000_000, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_is_named(config, cause):
    ran = finish_with(config)
    assert ran.status == 2 and "config.txt" in ran.err and cause in ran.err


@pytest.mark.parametrize("config", ["-use \x1b[2J", "\x1b[2J", "-pool \x1b[2J", "! \x1b[2J"])
def test_escape_codes_are_spelled_out(config):
    ran = finish_with(config)
    assert r"\x1b[2J" in ran.err and "\x1b" not in ran.err


def test_prime95s_settings_are_the_defaults():
    Path("prime.txt").write_text("V5UserID=me\nComputerID=old\n[Worker #1]\nV5UserID=no\n")
    Path("local.txt").write_text("ComputerID=box\nMemory=900 during 7:30-23:30 else 700\n")
    with mock.patch.object(memory, "usable_bytes", return_value=2**20) as allowed:
        assert run_cli("factor", 127, "--b1", 10).status == 0
    assert allowed.call_args.args[1] == 700 * 2**20
    finish_with("-user mine")
    names = [(line["user"], line["computer"]) for line in result_lines()]
    assert names == [("me", "box"), ("mine", "box")]


def test_another_file_called_prime_txt_does_no_harm():
    Path("prime.txt").write_bytes(b"7" * (9 * 2**20))
    assert finish_with("").status == 0


def test_pm1_runs_p_minus_1():
    outcome = run_cli(
        "-pm1", 95531, "-B1", 5000, "-B2", 10000, "--backend", "cpu", "--json"
    ).outcome
    assert outcome["factors"] == result_lines()[0]["factors"] == ["13803875790740641"]
    assert pow(2, 95531, 13803875790740641) == 1


def test_factors_makes_it_a_test_of_the_cofactor():
    Path("config.txt").write_text("-ll 7")
    outcome = run_cli("-prp", 1063, "-factors", 1485761479, *ON_BIGINT).outcome
    assert gmpy2.is_prime((2**1063 - 1) // 1485761479)
    assert (outcome["status"], outcome["known_factors"]) == ("P", ["1485761479"])


def test_tune_tunes():
    with mock.patch.object(measure.tune, "callback", return_value=0) as tune:
        assert run_cli("-prp", 8191, "-tune", "--backend", "cpu").status == 0
    given = tune.call_args.kwargs
    assert (given["exponents"], given["backend"]) == (["8191"], "cpu") and not list(
        Path().iterdir()
    )


def test_a_timing_run_of_a_composite_exponent_is_a_benchmark():
    outcome = run_cli("-prp", 9945, "-iters", 100, "-fft", "4M", *ON_BIGINT).outcome
    assert (outcome["res64"], outcome["iterations"]) == (hex64(prp_residue(9945, 100)), 100)
    assert outcome["ms_per_iter"] > 0 and not list(Path().iterdir())


@pytest.mark.parametrize(
    "command",
    [
        *("-prp 127 -wagstaff", "-prp 127 -ecm", "-ztune", "-worktodo other.txt", "-prp 9945"),
        *("-prp 127 -ll 127", "-ll 1063 -factors 1485761479", "-factors 23", "-pm1 127 -B1 0"),
        *("-pm1 -B1 100", "test 127 -tune", "test 127 -pm1", "factor 127 -prp 7"),
    ],
)
def test_a_flag_that_changes_the_job_is_never_ignored(command):
    write_work("PRP=7")
    ran = run_cli(*command.split())
    assert (ran.status, ran.err.count("\n")) == (2, 1) and not Path("results.txt").exists()


def test_stop_after_counts_for_each_task_and_the_help_says_so():
    write_work("PRP=521", "PRP=607", "PRP=1279")
    outcomes = run_queue("--stop-after", 700, "--json").outcomes
    assert [outcome["iterations"] for outcome in outcomes] == [521, 607, 700]
    assert "counts anew" in " ".join(run_cli("run", "--help").out.split())
