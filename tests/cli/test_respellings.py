"""A work file and config.txt, saved and typed in other ways, mean the same or say what is wrong."""

import re
from pathlib import Path

import pytest

from tests.support import AID, final_res64, result_lines, run_queue

pytestmark = pytest.mark.quick

CLEAN = {
    "worktodo.txt": f"[Worker #1]\n# Café\nPRP={AID},1,2,101,-1,77,0\n"
    'PRP=N/A,1,2,29,-1,99,0,3,5,"233,1103"\nTest=103,74,1\n',
    "config.txt": "-user José\n# Café\n-proof 2 --block 400\n",
}


def flags_in_capitals(text):
    return text.upper().replace("JOSÉ", "José")


SAME = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last ending": lambda text: text.rstrip().encode(),
    "capitals": lambda text: flags_in_capitals(text).encode(),
    "small letters": lambda text: text.lower().replace("josé", "José").encode(),
    "blanks": lambda text: (
        text.replace(",", " , ").replace("=", " = ").replace("\n", " \n ").encode()
    ),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", "\t\n\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").replace("\n", "\xa0\n").encode(),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n  \n")).encode(),
    "title as a comment": lambda text: f"; My file\n{text}".encode(),
    **{
        f"{codec} with a mark": lambda text, codec=codec: f"\ufeff{text}".encode(codec)
        for codec in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
}
# prp says that it has rewritten an assigned line, or its file, which is spelled like this.
BEYOND_AUTOPRIMENET = {
    *("small letters", "blanks", "tabs", "no-break spaces"),
    *(respelling for respelling in SAME if respelling.endswith("with a mark")),
}


def run_with(name, content):
    for clean_name, text in CLEAN.items():
        Path(clean_name).write_text(text, "utf-8")
    Path(name).write_bytes(content)
    return run_queue()


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("respelling", SAME)
def test_the_result_is_the_clean_files(name, respelling):
    ran = run_with(name, SAME[respelling](CLEAN[name]))
    assert ran.status == 0 and "ignored" not in ran.err
    is_rewritten = name == "worktodo.txt" and respelling in BEYOND_AUTOPRIMENET
    assert re.findall(r"WARNING: (\w+)", ran.err) == ["AutoPrimeNet"] * is_rewritten
    lines = result_lines()
    expected = [final_res64(101), final_res64(29), final_res64(103, ll=True)]
    assert [line["res64"].lower() for line in lines] == expected
    assert (lines[0]["aid"], lines[0]["user"], lines[0]["proof"]["power"]) == (AID, "José", 2)
    assert (lines[1]["status"], lines[1]["known-factors"]) == ("P", ["233", "1103"])


@pytest.mark.parametrize("name", CLEAN)
def test_a_title_line_is_named_with_the_cure(name):
    ran = run_with(name, f"Mine\n{CLEAN[name]}".encode())
    assert ran.status == 2 and name in ran.err and "Mine" in ran.err and "#" in ran.err
