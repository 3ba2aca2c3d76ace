import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
import xarray as xr

import oodsweep
from oodsweep.detectors.registry import MEASURES
from oodsweep.results.store.blocks import STATUS_NAMES

STUDY = (
    'grid = { n = [4, 20], d = 5, h = [1, 2], detector = ["md", "knn"] }\nexclude = { n = 20, h = 2, detector = "md" }'
)


@pytest.fixture(autouse=True)
def _study(tmp_path):
    (tmp_path / "small.toml").write_text(STUDY)


def test_plan_run_status(cli):
    plan = json.loads(cli("plan small.toml --json"))
    assert (plan["cells"], plan["to_compute"]) == (8, 7)
    assert plan["core_seconds"] > 0 < plan["peak_bytes"]
    assert not Path("runs").exists()
    assert "2 undefined: the covariance is singular" in cli("run small.toml --workers 1 --plot")
    assert Path("runs/small/plot.png").read_bytes().startswith(b"\x89PNG")
    assert Path("runs/small/study-copy.toml").read_text() == STUDY
    status = json.loads(cli("status runs/small --json"))
    assert [status[name] for name in STATUS_NAMES] == [5, 2, 0, 1, 0]
    assert "0 to compute" in cli("plan small.toml")


@pytest.fixture
def _grown_and_interrupted(cli, monkeypatch):
    cli("run small.toml")
    Path("small.toml").write_text(STUDY.replace("[1, 2]", "[1, 2, 3]"))
    with monkeypatch.context() as patch:
        patch.setattr("oodsweep.sweep.driver.compute_plan", lambda *_, **__: sys.exit(9))
        cli("run small.toml", expect=9)


@pytest.mark.usefixtures("_grown_and_interrupted")
@pytest.mark.parametrize("command", ["collect", "show", "export"])
def test_an_unfinished_run_gives_what_is_there_not_the_run_before(cli, command):
    cli(f"{command} runs/small")
    ds = xr.open_zarr("runs/small/results.zarr", chunks=None)
    assert (ds.status.sel(h=3) == "pending").all()
    assert ds.auroc.count() == 5
    assert "4 pending" in cli("collect runs/small")


@pytest.mark.usefixtures("_grown_and_interrupted")
def test_a_dataset_that_cannot_be_brought_up_to_date_in_place_is_built_elsewhere(monkeypatch):
    monkeypatch.setattr("oodsweep.results.store.publishing.publish", Mock(side_effect=PermissionError("read-only")))
    assert oodsweep.open_results("runs/small").h.values.tolist() == [1, 2, 3]


def test_the_studys_plot_table_is_the_default(cli, monkeypatch):
    Path("small.toml").write_text(STUDY + '\nplot = { metric = "f1", x = "h", lines = "n" }')
    drawn = []
    monkeypatch.setattr("oodsweep.results.figures.Plot.save", lambda figure, _: drawn.append(figure.axes[0]))
    cli("run small.toml --plot")
    cli("plot runs/small --x n")
    assert ["F1" in axes.get_ylabel() + axes.figure.get_supylabel() for axes in drawn] == [True, False]


def test_a_table_prints_under_an_ascii_locale(cli):
    Path("small.toml").write_text(STUDY.replace("d = 5", "d = 5, seed = [0, 1]"))
    cli("run small.toml")
    command = [sys.executable, "-m", "oodsweep", "show", "runs/small"]
    assert b"mean ? sd" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_detectors_lists_them_all(cli):
    assert set(MEASURES) <= {line.partition("(")[0] for line in cli("detectors").splitlines()}


@pytest.mark.parametrize("line", ["run nothing.toml", "run .", "status .", "collect .", "run small.toml --workers 0"])
def test_bad_calls(cli, line):
    assert cli(line, expect=2).startswith("Error: ")


def test_help_imports_nothing_heavy():
    check = "import sys, oodsweep.cli as cli; cli.call(['--help']); assert not {'numpy', 'dask'} & set(sys.modules)"
    assert "submit" in subprocess.check_output([sys.executable, "-c", check], text=True)


def test_a_terminal_gets_a_bar_with_the_time_left(lab):
    lab.order(pace=0.05)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "oodsweep", "run", lab.study, "--out", lab.out, "--workers", "1"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
        os.close(ours)
    assert "━" in screen.decode()
    assert b" left" in screen
