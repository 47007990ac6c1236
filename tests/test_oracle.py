"""The oracle against big integers, and beside the fast engines."""

import random
import re
from pathlib import Path

import gmpy2
import numpy as np
import pytest

import prp
from prp import oracle
from prp.backends import choose_backend
from prp.diagnostics.matrices import matrix_rows
from prp.gpu.source import read_kernel_file
from prp.modulus import SpecialModulus
from prp.transform.fields import FP64
from prp.transform.passes import Pass
from prp.transform.plan import lengths, max_exponent
from tests.support import COMPOSITE, PRIME, assert_arithmetic, final_res64, proof_holds, run_cli


@pytest.mark.parametrize("length", [n for n in lengths() if n <= 1024])
def test_every_operation_at_both_ends_of_a_length(length):
    for p in (3 * length + 1, max_exponent(length)):
        assert_arithmetic(oracle.OracleEngine(SpecialModulus(p), length), seed=p)


@pytest.mark.parametrize("n", [1, 2, 12, 13, 90, 128])
def test_the_transform_is_the_sum_that_defines_it(n):
    rng, roots = random.Random(n), oracle.roots_of_unity(n)
    line = np.array([complex(rng.random(), rng.random()) for _ in range(n)])
    sums = [sum(x * np.exp(-2j * np.pi * j * k / n) for j, x in enumerate(line)) for k in range(n)]
    assert np.allclose(oracle.transform(line, roots), sums)
    exact = [complex(gmpy2.root_of_unity(n, -j % n)) for j in range(n)]
    assert np.abs(roots - exact).max() < 2.0**-52


def test_carries_that_run_all_the_way_round():
    engine, modulus = oracle.OracleEngine(SpecialModulus(PRIME), 256), 2**PRIME - 1
    for value in (0, 1, modulus - 1, modulus - 2, 2 ** (PRIME - 1), modulus // 3, modulus // 2):
        x = engine.load(value)
        engine.square(x, 3)
        assert engine.read(x) == pow(value, 8, modulus)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_the_fast_engines_have_the_oracles_matrix(backend):
    fast = choose_backend(SpecialModulus(PRIME), prp.Options(backend=backend)).open()
    plain = oracle.OracleEngine(SpecialModulus(PRIME), fast.plan.length, fast.variant.height)
    value = 0x12345 + sum(7 << fast.plan.start_bit(j) for j in range(3, 256, 5))  # no carries
    fast.run([Pass.COLUMNS], fast.load(value))
    rows, pairs = matrix_rows(fast, FP64, is_product=False), plain.columns(plain.load(value))
    rows, k = rows[..., 0] + 1j * rows[..., 1], np.arange(len(pairs))
    assert np.allclose(np.stack([rows[k], rows[-k].conj()], 1), pairs)


def test_the_commands_run_on_it():
    flags = ("--backend", "oracle", "--json")
    made = run_cli("test", COMPOSITE, "--proof", 2, *flags).outcome
    assert (made["backend"], made["res64"]) == ("oracle", final_res64(COMPOSITE))
    assert proof_holds(made["proof"]) and run_cli("verify", made["proof"], *flags).status == 0
    assert run_cli("test", PRIME, "--ll", *flags).outcome["status"] == "P"
    found = run_cli("factor", 9239, "--b1", 100, "--b2", 500, *flags).outcome
    assert found["factors"] == ["800633263"]
    assert run_cli("bench", PRIME, "--iters", 20, "--profile", *flags).outcome["profile"] == []
    assert run_cli("bench", PRIME, "--ring", "m61", *flags).status == 2


def test_each_pass_has_a_kernel_function_of_its_name_in_the_file_that_the_manual_gives():
    manual = (Path(__file__).parents[1] / "docs" / "algorithm.md").read_text("utf-8")
    files = dict(re.findall(r"(?m)^\|[^|]*\| `(\w+)` \| `([\w/]+\.cl)` \|", manual))
    assert files.keys() >= {"columns", "product", "carry", "columns_back", "rounded", "balance"}
    for name, file in files.items():
        assert callable(getattr(oracle, name, None) or getattr(oracle.OracleEngine, name))
        definition = rf"(?m)^(INLINE \w+|KERNEL\(\w+\)) {name}\("
        assert re.search(definition, read_kernel_file(file)), f"{file} has no {name}"
