import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from oodsweep.cli.views import app
from oodsweep.errors import InputError
from oodsweep.experiments.features.row_scores import scores
from oodsweep.results._delong import difference_error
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


def test_the_options_of_a_study_give_way_to_the_users(folder, saved):
    table = {"metric": ["auroc"], "x": "h", "sel": {"d": 100, "seed": 0}, "size": [5, 4]}
    ds = xr.load_dataset(folder / "results.zarr", engine="zarr").assign_attrs(study=json.dumps({"plot": table}))
    ds.to_zarr(folder / "results.zarr", mode="w", zarr_format=2)
    assert "Caption: d=10, seed=0" in call("plot", folder, "--sel D=10 --no-caption")
    call("plot", folder, "--x d --size 7x3")
    assert [figure.axes[0].get_xlabel() for figure in saved] == ["h", "d"]
    assert [figure.get_size_inches().tolist() for figure in saved] == [[5, 4], [7, 3]]


def test_the_scores_of_a_detection_run(sweep, tmp_path, saved):
    grid = {"n": 40, "d": [3, 5], "h": 2, "seed": [0, 1], "detector": ["ed", "md"]}
    ds = sweep(grid, tmp_path, settings={"n_test": 30}).sel(d=5, seed=0, tpr=0.99).squeeze()
    output = call("plot", tmp_path, "--kind scores -s d=5 -s detector=md -s tpr=0.99")
    assert "Axes left to fix: seed." in output
    assert saved[0].axes[0].lines[0].get_xdata()[0] == pytest.approx(
        ds.threshold.sel(detector="md", calibration="train")
    )
    call("plot", tmp_path, "--kind scores --panels detector -s d=5")
    assert [ax.get_title() for ax in saved[1].axes[2::3]] == [f"AUROC {auroc:.3f}" for auroc in ds.auroc.values]


def test_a_features_run_from_tuning_to_paired_errors_and_scores(sweep, tmp_path, saved):
    rng = np.random.default_rng(0)
    data = {"unknown": {}, "groups": {"near": ["a", "b"], "far": ["c"]}}
    for name, shift in {
        "train": 0,
        "known": 0,
        "validation": 0,
        "validation_unknown": 1,
        "a": 1,
        "b": 1,
        "c": 2,
    }.items():
        np.savez(tmp_path / name, features=rng.normal(shift, size=(40, 4)), labels=np.arange(40) % 2)
        (data["unknown"] if len(name) == 1 else data)[name] = str(tmp_path / f"{name}.npz")
    run = tmp_path / "run"
    ds = sweep(
        {"detector": ["ed", "knn(k=$k)"], "k": [1, 5]}, run, experiment="features", data={"mine": data}
    ).squeeze()

    output = call("show", run, "--rows detector --columns unknown_group --tune k --versus detector=ed --format csv")
    far = pd.read_csv(io.StringIO(output)).set_index("unknown_group").loc["far"]
    k = int(ds.validation_auroc.sel(detector="knn(k=$k)").idxmax("k"))
    ed, knn = (scores(run=run, detector=detector, k=k) for detector in ds.detector.values)
    rows = [cell.score[cell.set == name] for cell in (knn, ed) for name in ("known", "c")]
    gain = ds.overall_auroc.sel(k=k, unknown_set="c").diff("detector").item()
    assert far[["k", "mean", "error"]].tolist() == pytest.approx([k, gain, difference_error(*rows)])

    call("plot", run, "--kind scores -s detector=ed -s unknown_set=a")
    assert saved[0].axes[2].get_title() == f"AUROC {ds.overall_auroc.sel(detector='ed', k=1, unknown_set='a'):.3f}"


def test_scores_need_a_run_that_has_them(tmp_path):
    with pytest.raises(InputError, match="detection or the features experiment"):
        call("plot", write_run(tmp_path, "overlap", {"d": [1]}, {}), "--kind scores")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("show", "--sel h", "AXIS=VALUE"),
        ("plot", "--y h --lines d", "--lines does not apply to --kind heatmap"),
        ("plot", "--size 6", "width and a height"),
        ("plot", "--kind scores --rank", "--rank does not apply"),
        ("report", "--out a.txt", r"must end in \.html"),
    ],
)
def test_bad_calls(folder, command, options, message):
    with pytest.raises(InputError, match=message):
        call(command, folder, options)
