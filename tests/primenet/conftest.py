import hashlib
from pathlib import Path
from unittest import mock

import pytest

from prp.cli import work
from tests.primenet.server import USER, PrimeNet
from tests.support import run_cli
from tools.join import in_a_hurry

STAND_IN = Path(__file__).with_name("standin.py").read_bytes()


@pytest.fixture
def sha256():
    return hashlib.sha256(STAND_IN).hexdigest()


@pytest.fixture(autouse=True)
def server(sha256):
    """Every download and every request of these tests goes to this mock."""
    with PrimeNet() as server, in_a_hurry(server.url, sha256):
        server.script = STAND_IN
        yield server


@pytest.fixture
def join():
    """Give `prp join`, without the `prp run` that it ends in."""

    def join(*flags, user=USER):
        with mock.patch.object(work.run, "invoke", return_value=0):
            return run_cli("join", user, "--backend", "bigint", *flags, verbose=False)

    return join
