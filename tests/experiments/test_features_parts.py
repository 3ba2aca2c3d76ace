"""Large features cells are computed in parts, which must not show in the results."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from digits import tables, write_files

import oodsweep
from oodsweep.detectors import row_source
from oodsweep.detectors._kernels import gaussians, products
from oodsweep.experiments import load_study
from oodsweep.experiments.features import characteristics, parts
from oodsweep.sweep.grid import expand
from oodsweep.sweep.parts import compute_cell


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def cut_into(count, monkeypatch):
    """Have the digits treated as large."""
    monkeypatch.setattr(parts, "_part_count", lambda seconds, most: count)
    monkeypatch.setattr(parts, "_WHOLE_SECONDS", 0)


def only_cell(study):
    grid = expand(load_study(study))
    return grid.experiment, grid.groups[0].value, grid.members[0].value


@pytest.mark.parametrize(
    ("grid", "entries"),
    [
        ({"detector": ["lof", "md", "mdp", "ed", "deep_knn(k=3)", "nnguide", "msp"]}, {"head": "probe"}),
        ({"detector": ["md", "knn"], "n": [12, 13], "transform": "standardize"}, {"unknown_labels": 3}),
        ({"detector": ["ed", "deep_knn"], "sampling": ["min", "mean"]}, {"known": "sampled.npz"}),
    ],
)
def test_parts_give_the_results_of_whole_cells(sweep, monkeypatch, grid, entries):
    study = tables(unknown="noise.npy", validation="validation.npz", **entries)
    study["settings"] = {"calibration": ["train", "loo", "validation"], "calibration_rows": 400}
    whole = sweep(grid, "whole", **study)
    cut_into(5, monkeypatch)
    experiment, *cell = only_cell({"grid": grid, **study})
    assert "scores 5 of 5" in experiment.parts(*cell)
    cut = sweep(grid, "cut", **study)
    assert "failed" not in cut.status
    xr.testing.assert_allclose(cut.drop_vars("seconds"), whole.drop_vars("seconds"), rtol=1e-9)
    last = {axis: cut[axis].values.tolist()[-1] for axis in cut.status.dims}
    xr.testing.assert_allclose(oodsweep.scores(run="cut", **last), oodsweep.scores(run="whole", **last), rtol=1e-9)


def test_a_worker_factorises_the_pooled_covariance_once_for_all_its_parts(monkeypatch):
    calls = []
    factorise = gaussians.FittedGaussian._whitener
    monkeypatch.setattr(gaussians.FittedGaussian, "_whitener", lambda *args: calls.append(1) or factorise(*args))
    cut_into(4, monkeypatch)
    compute_cell(*only_cell({"grid": {"detector": "mdp"}, **tables()}))
    assert len(calls) == 1


def test_a_users_transform_is_fitted_once_for_a_cell_since_it_may_be_random(monkeypatch):
    cut_into(4, monkeypatch)
    experiment, *cell = only_cell({"grid": {"detector": "knn", "transform": "sklearn.decomposition:PCA"}, **tables()})
    assert not experiment.parts(*cell)


def test_six_hundred_classes_plan_as_many_tasks():
    rng = np.random.default_rng(0)
    for name, rows in {"train": 20, "known": 5}.items():
        np.savez(name, rng.standard_normal((600 * rows, 32), np.float32), np.repeat(np.arange(600), rows))
    np.save("unknown", rng.standard_normal((3000, 32), np.float32))
    data = {"many": {"train": "train.npz", "known": "known.npz", "unknown": "unknown.npy"}}
    assert oodsweep.plan({"experiment": "features", "grid": {"detector": "knn"}, "data": data})["tasks"] >= 8


def test_finished_classes_are_not_fitted_again_after_a_failure(sweep):
    Path("lab.py").write_text(
        "import os\n"
        "classes = set()\n"
        "def score(train, queries):\n"
        "    with open('fits', 'a') as log: log.write(f'{len(train)}\\n')\n"
        "    if os.access('broken', os.F_OK):\n"
        "        classes.add(len(train) + train[0, 0])\n"
        "        if len(classes) > 4: raise OSError('the disk is full')\n"
        "    return abs(queries - train.mean(axis=0)).sum(axis=1)\n"
    )
    study = {"grid": {"detector": "lab.py:score(per_class=True)"}, "settings": {"calibration": "train"}, **tables()}
    expected = sweep(**study)
    everything = len(Path("fits").read_text().split())
    Path("fits").unlink()
    Path("broken").touch()
    with pytest.warns(UserWarning, match="the disk is full"):
        sweep(out="out", **study)
    Path("broken").unlink()
    Path("fits").unlink()
    xr.testing.assert_equal(sweep(out="out", **study).drop_vars("seconds"), expected.drop_vars("seconds"))
    assert len(Path("fits").read_text().split()) < everything


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["deep_knn", "vim", "mdp", "md(per_class=False)"])
def test_mapped_float16_rows_are_never_all_converted(detector, monkeypatch):
    rng = np.random.default_rng(0)
    n, d = 200_000, 128
    np.save("train", rng.standard_normal((n, d), np.float32).astype(np.float16))
    np.save("labels", np.arange(n) % 20)
    np.savez("known", rng.standard_normal((100, d)), np.arange(100) % 20)
    np.save("unknown", rng.standard_normal((100, d)))
    np.savez("head", weight=rng.standard_normal((20, d)), bias=np.zeros(20))
    monkeypatch.setattr(row_source, "HELD_NUMBERS", 2**21)  # the limits, scaled down as the rows are
    monkeypatch.setattr(products, "HELD_COMPACT", 2**21)
    monkeypatch.setattr(characteristics, "_HELD_NUMBERS", 2**20)
    data = {"train": {"path": "train.npy", "labels": "labels.npy"}, "known": "known.npz", "unknown": "unknown.npy"}
    study = {"experiment": "features", "grid": {"detector": detector}, "settings": {"calibration_rows": 200}}
    cell = only_cell(study | {"data": {"large": data | {"head": "head.npz"}}})
    tracemalloc.start()
    try:
        assert 0.3 < compute_cell(*cell).values["overall_auroc"].item() < 0.7
        assert tracemalloc.get_traced_memory()[1] < 8 * n * d * 0.75
    finally:
        tracemalloc.stop()
