"""What the tests and the benchmarks share."""

import pytest


@pytest.fixture(autouse=True)
def keeping_pytests_own_priority(monkeypatch):
    """A command that runs inside this process would lower its priority for good."""
    monkeypatch.setattr("prp.cli.configured.lower_priority", lambda: None)
