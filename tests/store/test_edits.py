"""Files that change while a run is going."""

import sys
from pathlib import Path

import pytest

import oodsweep
from oodsweep.sweep import driver, settling

# The cell x = 2 plays the user. It edits by a command, since what a cell writes itself is not a dependency.
EDITING = """
import os
from pathlib import Path

def f(x):
    factor = float(Path("factor.txt").read_text())
    if {when}:
        os.system(f"echo {{{new}}} > factor.txt")
    return x * factor
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("factor.txt").write_text("2\n")
    return {"experiment": "lab.py:f", "grid": {"x": [1, 2, 3, 4]}}


def test_cells_that_read_a_file_before_its_edit_are_computed_again(study, capsys):
    Path("lab.py").write_text(EDITING.format(when="x == 2 and factor == 2", new=100))
    assert oodsweep.run(study, "out", workers=1).value.values.tolist() == [100, 200, 300, 400]
    assert "factor.txt changed during the run" in capsys.readouterr().err
    assert oodsweep.plan(study, "out")["to_compute"] == 0


def test_a_file_that_never_stops_changing_is_named_and_never_reused(study, capsys):
    Path("lab.py").write_text(EDITING.format(when=True, new="factor + 1"))
    assert (oodsweep.run(study, "out", workers=1).status == "done").all()
    assert "factor.txt keeps changing" in capsys.readouterr().err
    assert oodsweep.plan(study, "out")["to_compute"] == 4


def test_a_file_that_only_the_workers_have(study, threads, monkeypatch):
    Path("lab.py").write_text(EDITING.format(when=False, new=0))
    for module in (driver, settling):
        monkeypatch.setattr(module, "current_digests", lambda names, _: dict.fromkeys(names, "missing"))
    for factor in (2, 30):
        Path("factor.txt").write_text(str(factor))
        assert oodsweep.run(study, "out", threads).value.values.tolist() == [factor * x for x in (1, 2, 3, 4)]
