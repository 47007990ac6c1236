"""The stored best number of workers. test_bench.py has the measurement."""

import shutil
from types import SimpleNamespace

import pytest

import prp
from prp.diagnostics import throughput
from prp.files.tuning import tuning_path
from prp.modulus import SpecialModulus
from prp.transform.plan import Plan
from tests.support import FIXTURES

pytestmark = pytest.mark.quick

MODULUS = SpecialModulus(136279841)


def example_cpu(length):
    family = SimpleNamespace(hardware="Example CPU", kernels="0123456789abcdef")
    return SimpleNamespace(
        plan=Plan(MODULUS, length), shortest_length=length, has_variants=True, family=lambda: family
    )


@pytest.mark.parametrize("fixture", ["throughput-1.json", "tuning-1-throughput.json"])
def test_a_stored_number_of_workers_is_used_and_outlasts_a_new_one(monkeypatch, tmp_path, fixture):
    monkeypatch.setenv("PRP_CACHE_DIR", str(tmp_path))
    stored, other = example_cpu(7864320), example_cpu(2**23)
    is_tuning = fixture.startswith("tuning")
    path = tuning_path("Example CPU, throughput") if is_tuning else throughput._record_path(stored)
    shutil.copy(FIXTURES / fixture, path)

    def best_count(backend):
        monkeypatch.setattr(throughput, "_on_cpu", lambda *_: backend)
        return throughput.best_worker_count(MODULUS, prp.Options())

    assert best_count(stored) == 3
    throughput._remember_best_split(other, 2)
    assert (best_count(stored), best_count(other)) == (3, 2)
