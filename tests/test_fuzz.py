"""A short run of the fuzzer."""

import logging

from tools.fuzz import READERS, run_fuzzer


def test_mangled_files_give_no_traceback_and_no_stall(monkeypatch):
    # pytest-xdist cannot pass on a captured message that quotes bytes which are not text.
    monkeypatch.setattr(logging.getLogger("prp"), "propagate", False)
    tally = run_fuzzer(rounds=50 * len(READERS), seed=1)
    # The edits must be mild enough that some files get through, and harsh enough that some do not.
    assert all(tally[name, 0] and tally[name, 2] for name in ("config", "savefile"))
    assert tally["proof", 1] and tally["proof", 2] and tally["work_line", 2] and tally["record", 0]
