"""The detection experiment, against cells computed from the definitions."""

import numpy as np
import oracles
import pytest
import xarray as xr
from scipy import stats

import oodsweep
from oodsweep.detectors._kernels import among_training, products, search
from oodsweep.detectors.registry import MEASURES
from oodsweep.experiments import load_study
from oodsweep.experiments.simulated import sampler
from oodsweep.sweep.grid import expand

SETTINGS = {"n_test": 40, "calibration": ["train", "loo", "validation"]}
SHAPED = {"f_corr": 0.5, "g_corr": 0.6, "f_var": 0.25, "g_var": 4}
DIMENSIONS = ("generator", "n", "d", "h", "f_corr", "g_corr", "f_var", "g_var", "seed", "detector")


def numbers(ds):
    return ds.drop_vars("seconds")


@pytest.mark.parametrize(
    ("generator", "shape", "outlier_shape"),
    [
        ("gaussian", {}, "identity"),
        ("triangular", SHAPED, "identity"),
        ("uniform", SHAPED, "same"),
        ("laplace", {"f_corr": 1, "g_corr": -0.1}, "same"),
        ("student_t(df=7)", {"f_var": 0.5, "g_var": 1e-7}, "identity"),
    ],
)
def test_cells_follow_the_definitions(sweep, generator, shape, outlier_shape):
    detectors = ["ed", "sed", "md", "md(shrinkage=0.2)", "knn(k=3)", "lof(k=5)", "abof"]
    grid = {"generator": generator, "n": 30, "d": 8, "h": [0, 3], "seed": 5, "detector": detectors, **shape}
    ds = sweep(grid | {"outlier_shape": outlier_shape}, settings=SETTINGS).squeeze()
    rng = np.random.default_rng(5)
    train, known, unknown, validation = (
        oracles.draw(rng, generator, n, 8, **how)
        for n, how in [(30, shape), (40, shape), (40, shape if outlier_shape == "same" else {}), (40, shape)]
    )
    for label in detectors:
        own, inliers, fresh = (oracles.score(label, train, rows) for rows in (train, known, validation))
        calibrations = {"train": own, "loo": oracles.loo(label, train), "validation": fresh}
        for h in (0, 3):
            cell, outliers = ds.sel(detector=label, h=h), oracles.score(label, train, unknown + h / np.sqrt(8))
            oracles.assert_metrics(cell, inliers, outliers, calibrations)
            spread = [np.quantile(scores, ds["quantile"].values) for scores in (own, inliers, outliers)]
            np.testing.assert_allclose(cell.score_quantile, spread, rtol=1e-6)


def test_euclidean_distance_has_the_auroc_of_the_noncentral_f(sweep):
    ds = sweep({"n": 20000, "d": 30, "h": [2, 4], "detector": "ed"}, settings={"n_test": 20000})
    np.testing.assert_allclose(ds.auroc.squeeze(), stats.ncf.sf(1, 30, 30, np.array([2, 4]) ** 2), atol=0.008)


def test_grouping_never_shows(sweep, monkeypatch):
    grid = {"n": 25, "d": [2, 6], "h": [1, 4], "f_corr": 1, "g_corr": [0, 0.5, 1], "seed": 1}
    grid["detector"] = ["md", "knn(k=3)", "lof(k=8)", "irwd(n_proj=10)", "irwd(n_proj=30)", "cosine(normalize=True)"]
    fused = numbers(sweep(grid, settings=SETTINGS))
    xr.testing.assert_allclose(numbers(sweep(grid, settings=SETTINGS, fuse=False)), fused, rtol=1e-9)
    monkeypatch.setattr(sampler, "KEPT_NUMBERS", 0)  # as for a large draw
    xr.testing.assert_allclose(numbers(sweep(grid, settings=SETTINGS)), fused, rtol=1e-9)


def in_order(grid, **settings):
    """Compute a grid in this thread, the largest n first as a worker does; return each cell's score quantiles."""
    cells = expand(load_study({"grid": grid, "settings": {"n_test": 30} | settings}))
    members = [member.value for member in cells.members]
    found = {}
    for draw in sorted((group.value for group in cells.groups), key=lambda draw: -draw.n):
        for outcome in cells.experiment.compute(draw, members):
            found[draw, *outcome.positions] = outcome.values["score_quantile"]
    return found


def count_calls(monkeypatch, owner, name):
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_a_plane_of_shapes_shares_its_products_and_keeps_its_scores(monkeypatch):
    grid = {"n": 60, "d": 130, "h": [1, 9], "f_corr": 0.5, "g_corr": [-0.015, 0.4, 1], "f_var": [0.2, 1]}
    grid |= {"g_var": [0.01, 9], "outlier_shape": ["identity", "same"], "direction": ["diagonal", "random"]}
    grid["detector"] = ["knn(k=3)", "lof(k=5)", "irwd(n_proj=20)"]
    direct = count_calls(monkeypatch, products.Products, "multiply")
    cut = count_calls(monkeypatch, sampler, "Pieces")
    fits = count_calls(monkeypatch, search, "among_training")
    shared = in_order(grid)
    assert not direct
    assert len(fits) == 12
    assert len(cut) <= 3 * 6  # not for each of the 48 draws

    monkeypatch.setattr(sampler, "KEPT_NUMBERS", 0)
    np.testing.assert_equal(shared, in_order(grid))


def test_shapes_with_the_same_columns_cost_the_same_so_that_they_run_in_turn():
    grid = {"n": 60, "d": 130, "h": 1, "f_corr": 0.5, "g_corr": [0.2, 0.4, 0.6], "detector": "knn"}
    grid["outlier_shape"] = ["identity", "same"]
    assert len({group.size for group in expand(load_study({"grid": grid})).groups}) == 1


@pytest.mark.parametrize("generator", ["gaussian", "triangular", "student_t", "ar1"])
def test_a_ladder_of_n_shares_its_draw_and_search_and_keeps_its_scores(generator, monkeypatch):
    grid = {"generator": generator, "n": [20, 300, 700], "d": 15, "h": 2, "detector": ["md", "lof(k=4)"]}
    calibration = ["loo", "validation"]
    alone = {}
    for n in grid["n"]:
        alone |= in_order(grid | {"n": n}, calibration=calibration)
    searches = count_calls(monkeypatch, among_training, "cheapest_products")
    streams = count_calls(monkeypatch, np.random, "default_rng")
    shared = in_order(grid, calibration=calibration)
    np.testing.assert_equal(shared, alone)
    assert [train.n for train, _ in searches] == [700, 20]
    assert len(streams) <= 2  # the draw, and the fingerprint of the stream


def test_undefined_cells_stand_alone(sweep):
    ds = sweep({"n": [4, 40], "d": 6, "h": 2, "f_corr": 1, "g_corr": [-0.5, 0, 1], "detector": ["ed", "md"]}).squeeze()
    assert (ds.status == "done").sel(detector="ed").values.tolist() == [[False, True, True]] * 2
    assert (ds.status == "done").sel(detector="md").values.tolist() == [[False] * 3, [False, True, False]]
    assert set(ds.status.values.flat) == {"done", "undefined"}
    xr.testing.assert_equal(ds.auroc.notnull(), ds.status == "done")


@pytest.mark.parametrize("generator", ["gaussian", "student_t(df=0.5)"])
def test_no_detector_fails_on_the_smallest_grids(sweep, generator):
    grid = {"generator": generator, "n": [1, 2, 3], "d": [1, 2], "h": [0, 1e12], "f_var": 1, "g_var": [0, 1]}
    ds = sweep(grid | {"detector": list(MEASURES)}, settings={"n_test": 1})
    assert set(ds.status.values.flat) == {"done", "undefined"}


def test_plain_xarray_opens_the_store(sweep, tmp_path):
    grid = {"generator": ["Uniform", "MVN"], "n": [30, 20], "d": 10, "h": 2, "g_corr": 0.5, "detector": ["MD", "ed"]}
    sweep(
        grid | {"f_corr": {"start": 0, "stop": 1, "step": 0.1}}, tmp_path / "out", exclude={"n": 20, "detector": "ed"}
    )
    ds = xr.open_zarr(tmp_path / "out/results.zarr")
    assert ds.auroc.dims == ds.status.dims == ds.seconds.dims == DIMENSIONS
    assert ds.sensitivity.dims == (*DIMENSIONS, "calibration", "tpr")
    assert ds.score_quantile.dims == (*DIMENSIONS, "split", "quantile")
    assert [ds[axis].values.tolist() for axis in ("generator", "n")] == [["uniform", "mvn"], [20, 30]]
    at = ds.sel(f_corr=0.3, generator="mvn").squeeze()
    assert at.status.values.tolist() == [["done", "excluded"], ["done", "done"]]
    assert at.auroc.isnull().values.tolist() == [[False, True], [False, False]]
    assert all(variable.attrs["long_name"] for variable in ds.variables.values())
    assert {"study", "versions", "oodsweep_format"} <= ds.attrs.keys()


def test_a_store_of_many_chunks_is_the_same(sweep, monkeypatch):
    grid = {"n": [10, 20, 30], "d": [2, 3], "h": [1, 2], "seed": range(5), "detector": ["ed", "md"]}
    whole = sweep(grid)
    monkeypatch.setattr("oodsweep.results.store.dataset.CHUNK_BYTES", 6000)
    xr.testing.assert_equal(numbers(sweep(grid)), numbers(whole))


def test_raw_scores_are_those_of_the_sweep(sweep):
    cell = {"n": 50, "d": 8, "h": 3, "detector": "md", "seed": 2, **SHAPED}
    raw = oodsweep.scores(**cell, **SETTINGS)
    calibrations = {name: raw[name].values for name in SETTINGS["calibration"]}
    oracles.assert_metrics(sweep(cell, settings=SETTINGS).squeeze(), raw.known.values, raw.unknown.values, calibrations)
    with pytest.raises(oodsweep.InputError, match="one value for h"):
        oodsweep.scores(**cell | {"h": [1, 2]})


def test_reordering_or_removing_settings_recomputes_nothing(sweep, tmp_path):
    grid = {"n": 30, "d": 4, "h": [1, 2], "detector": ["ed", "knn"]}
    sweep(grid, tmp_path / "out", settings=SETTINGS)
    fewer = {"n_test": 40, "calibration": ["validation", "train"], "tpr": 0.99, "quantiles": [0.5, 0]}
    assert oodsweep.plan({"grid": grid, "settings": fewer}, tmp_path / "out")["to_compute"] == 0
    resumed = sweep(grid, tmp_path / "out", settings=fewer)
    xr.testing.assert_equal(numbers(resumed), numbers(sweep(grid, settings=fewer)))
    for change in ({"n_test": 41}, {"tpr": 0.9}):
        assert oodsweep.plan({"grid": grid, "settings": fewer | change}, tmp_path / "out")["to_compute"] == 4


def test_thresholds_accept_their_share_of_few_rows(sweep):
    settings = {"n_test": 25, "calibration": ["loo", "validation"], "tpr": 0.95}
    ds = sweep({"n": 25, "d": 3, "h": 1, "seed": range(400), "detector": "ed"}, settings=settings)
    np.testing.assert_allclose(ds.sensitivity.mean("seed").squeeze(), 0.95, atol=0.01)  # the linear rule gives 0.916


def test_irwd_takes_its_directions_from_the_cells_seed(sweep):
    ds = sweep({"n": 30, "d": 4, "h": 2, "seed": 7, "detector": "irwd(n_proj=5)"}, settings={"n_test": 40})
    rng = np.random.default_rng(7)
    train, known = (rng.standard_normal((n, 4)) for n in (30, 40))
    directions = np.random.default_rng([1000003, 7]).standard_normal((5, 4))
    below = ((train @ directions.T)[:, None] <= known @ directions.T).sum(axis=0)
    scores = -np.minimum(below, 30 - below).mean(axis=1) / 30
    found = ds.score_quantile.sel(split="known").squeeze()
    np.testing.assert_allclose(found, np.quantile(scores, ds["quantile"].values), atol=1e-12)


def test_each_detector_has_its_own_seconds(sweep):
    seconds = sweep({"n": 30, "d": 4, "h": [1, 2], "detector": ["ed", "sed", "abof"]}).seconds.squeeze()
    assert len(set(seconds.sel(h=1).values)) == 3
    np.testing.assert_array_equal(seconds.sel(h=1), seconds.sel(h=2))


def test_a_detector_that_needs_a_head_is_refused():
    with pytest.raises(oodsweep.InputError, match='experiment = "features"'):
        oodsweep.plan({"grid": {"n": 30, "d": 4, "h": 1, "detector": "energy"}})
