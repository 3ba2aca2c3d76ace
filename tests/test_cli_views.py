import shlex
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from oodsweep.cli.views import app
from oodsweep.errors import InputError
from oodsweep.results.figures import Plot

IRWD = "irwd(n_proj=100, seed=42)"


def write_run(folder, experiment, grid, further):
    values = xr.DataArray(0.75, coords=grid | further, dims=[*grid, *further])
    ds = xr.Dataset({"auroc": values, "status": xr.DataArray("done", coords=grid, dims=list(grid))})
    if further:
        ds["class_status"] = xr.full_like(values, "done", object)
    ds = ds.assign_coords(calibration=["train"], tpr=[0.95, 0.99]).assign_attrs(experiment=experiment)
    ds.to_zarr(folder / "results.zarr", zarr_format=2)
    return folder


@pytest.fixture
def folder(tmp_path):
    grid = {"d": [10, 100], "h": [4.0, 8.0], "seed": [0, 1], "detector": [IRWD, "ed", "md"]}
    return write_run(tmp_path, "detection", grid, {})


@pytest.fixture
def saved(monkeypatch):
    figures = []
    monkeypatch.setattr(Plot, "save", lambda figure, path: figures.append(figure))
    return figures


def call(command, folder, options=""):
    result = CliRunner().invoke(app, [command, str(folder), *shlex.split(options)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_show_takes_repeated_selections_and_labels_with_commas(folder):
    lines = call("show", folder, "--sel h=8 --sel 'detector=IRWD(n_proj=100,seed=42)' --sel detector=md").splitlines()
    assert lines[1] == "at h=8"
    assert [line.split("  ")[0] for line in lines[2:]] == ["detector", IRWD, "md"]


def test_the_suggested_options_fix_the_open_axes(folder):
    suggested = call("show", folder, "--rows d --columns h").split("Shown at ")[1]
    assert IRWD in suggested
    assert "left to fix" not in call("show", folder, f"--rows d --columns h {suggested}")


def test_default_files(folder):
    for command, name in {"plot": "plot.png", "report": "report.html", "export": "results.csv"}.items():
        assert call(command, folder) == f"Wrote {folder / name}\n"
        assert (folder / name).stat().st_size > 0
    assert len(pd.read_csv(folder / "results.csv")) == 24


def test_y_asks_for_a_heat_map(folder, saved):
    call("plot", folder, "--x d --y h")
    assert saved[0].axes[0].images


def test_features_default_to_the_classes(tmp_path, saved):
    write_run(tmp_path, "features", {"representation": ["a"], "detector": ["ed"]}, {"label": ["cat", "dog"]})
    call("plot", tmp_path)
    call("plot", tmp_path, "--x label")
    assert ["A point is a class" in figure.get_supxlabel() for figure in saved] == [True, False]


def test_scores_are_asked_for_one_whole_cell(folder, saved, monkeypatch):
    def cell_scores(path, cell):
        assert (path, cell) == (folder, {"d": 100, "h": 8.0, "seed": 0, "detector": "md"})
        thresholds = xr.DataArray([[1.0, 2.0]], coords={"calibration": ["train"], "tpr": [0.95, 0.99]})
        return xr.Dataset(
            dict.fromkeys(["train", "known", "unknown"], ("row", np.arange(3.0))) | {"threshold": thresholds}
        )

    monkeypatch.setitem(
        sys.modules, "oodsweep.experiments.simulated.raw_scores", SimpleNamespace(cell_scores=cell_scores)
    )
    output = call("plot", folder, "--kind scores -s d=100 -s h=8 -s detector=md -s tpr=0.99")
    assert "Axes left to fix: seed." in output
    assert saved[0].axes[0].lines[0].get_xdata()[0] == 2


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("show", "--sel h", "AXIS=VALUE"),
        ("plot", "--y h --lines d", "--lines does not apply to --kind heatmap"),
        ("report", "--out a.txt", r"must end in \.html"),
    ],
)
def test_bad_calls(folder, command, options, message):
    with pytest.raises(InputError, match=message):
        call(command, folder, options)
