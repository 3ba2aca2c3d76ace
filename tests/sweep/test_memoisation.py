"""A run computes what the memo lacks, and nothing else."""

import pytest
import xarray as xr

import oodsweep
from oodsweep.cluster.local import Local
from oodsweep.detectors.measures.neighbours import NearestNeighbours
from oodsweep.generators.simulated import Gaussian

GRID = {"n": [20, 30], "d": 4, "h": [1, 2], "seed": [0, 1], "detector": ["ed", "knn"]}


@pytest.fixture
def out(sweep, tmp_path):
    sweep(GRID, tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize(("axis", "value"), [("n", 25), ("h", 0.5), ("seed", 7), ("detector", "lof(k=20)")])
def test_one_more_value_computes_only_the_new_cells(sweep, out, axis, value):
    before, grown = oodsweep.open_results(out), GRID | {axis: [value, *GRID[axis]]}
    assert oodsweep.plan({"grid": grown}, out)["why"] == {"new": 8}
    after = sweep(grown, out)
    xr.testing.assert_equal(after.sel({axis: GRID[axis]}), before)  # the seconds too, so not computed again
    xr.testing.assert_allclose(after.drop_vars("seconds"), sweep(grown).drop_vars("seconds"), rtol=1e-9)


def test_a_finished_run_starts_no_cluster_and_a_narrowed_one_loses_nothing(out, monkeypatch):
    for method in ("start", "warm_up"):
        monkeypatch.setattr(Local, method, lambda *_: pytest.fail("started a cluster"))
    before = oodsweep.open_results(out)
    xr.testing.assert_equal(oodsweep.run({"grid": GRID | {"h": 2}}, out), before.sel(h=[2]))
    xr.testing.assert_identical(oodsweep.run({"grid": GRID}, out), before)


@pytest.mark.parametrize(
    "same",
    [
        {"generator": "MVN"},
        {"detector": ["ED", "knn( K=10, reduce='mean')"]},
        {"h": [1.0, 2.0], "n": [30.0, 20]},
        {"g_corr": [0.1, 0.9]},
        {"f_corr": [0.3, 0.49], "g_corr": 0.5},  # of four columns, one
        {"f_var": [0.5, 1]},
        {"outlier_shape": ["identity", "same"]},
    ],
    ids=str,
)
def test_equivalent_cells_have_one_key(out, same):
    assert oodsweep.plan({"grid": GRID | same}, out)["to_compute"] == 0


def test_equivalent_cells_are_computed_once(tmp_path):
    plan = oodsweep.plan({"grid": GRID | {"f_corr": [0, 1], "g_corr": [0, 0.5]}}, tmp_path)
    assert (plan["cells"], plan["to_compute"], plan["distinct"], plan["tasks"]) == (64, 64, 32, 8)


@pytest.mark.parametrize("settings", [{"n_test": 999}, {"tpr": 0.9}, {"calibration": "validation"}, {"quantiles": 0.4}])
def test_other_settings_are_other_cells(out, settings):
    assert oodsweep.plan({"grid": GRID, "settings": settings}, out)["why"] == {"settings changed": 16}


def test_a_new_version_of_a_detector_outdates_its_cells(out, monkeypatch):
    monkeypatch.setattr(NearestNeighbours, "version", 99)
    assert oodsweep.plan({"grid": GRID}, out)["why"] == {"the version of knn changed": 8}


def test_another_random_stream_outdates_every_cell(out, monkeypatch):
    monkeypatch.setattr(Gaussian, "draw", lambda _, rng, n, d: rng.standard_normal((n + 1, d))[1:])
    assert oodsweep.plan({"grid": GRID}, out)["why"] == {"the random stream changed": 16}


def test_an_undefined_cell_is_remembered_and_a_failed_one_is_tried_again(sweep, tmp_path, monkeypatch):
    grid = {"n": 4, "d": 4, "h": 1, "detector": ["md", "knn", "lof"]}
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="1 cells failed .ZeroDivisionError"):  # noqa: PT031
        patch.setattr(NearestNeighbours, "loo", lambda *_: 1 / 0)
        assert sweep(grid, tmp_path).status.values.ravel().tolist() == ["undefined", "failed", "done"]
    assert oodsweep.plan({"grid": grid}, tmp_path)["why"] == {"failed before": 1}
    assert sweep(grid, tmp_path).status.values.ravel().tolist() == ["undefined", "done", "done"]
