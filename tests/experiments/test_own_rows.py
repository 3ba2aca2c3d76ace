"""Outliers in other directions, contamination, correlated generators, and rows from users' functions."""

import numpy as np
import oracles
import pytest
import xarray as xr
from scipy import linalg, stats

import oodsweep
from oodsweep.experiments.simulated import draws, sampler

SHAPED = {"f_corr": 0.5, "g_corr": 0.6, "f_var": 0.25, "g_var": 4}
ALL_CALIBRATIONS = ["train", "loo", "validation"]


def numbers(ds):
    return ds.drop_vars("seconds")


def covariance(generator, d):
    if generator == "ar1(rho=-0.7)":
        return linalg.toeplitz((-0.7) ** np.arange(d))
    if generator == "power_law(alpha=2)":
        variances = 1 / np.arange(1, d + 1) ** 2
        return np.diag(variances * d / variances.sum())
    return np.eye(d)


def unit_vector(direction, d, seed):
    if direction == "random":
        return draws.Draw(None, 1, d, None, False, seed, "random").heading() / np.sqrt(d)
    return {"diagonal": np.ones(d) / np.sqrt(d), "first": np.eye(d)[0], "last": np.eye(d)[-1]}[direction]


@pytest.mark.parametrize(
    ("generator", "shape"), [("gaussian", SHAPED), ("ar1(rho=-0.7)", {}), ("power_law(alpha=2)", {})]
)
def test_mahalanobis_has_the_auroc_of_the_noncentral_f_in_each_direction(sweep, generator, shape):
    d = 8
    grid = {"generator": generator, "n": 20000, "d": d, "h": [1, 2.5], "detector": "md", "outlier_shape": "same"}
    ds = sweep(grid | shape | {"direction": draws.DIRECTIONS}, settings={"n_test": 20000}).squeeze()
    root = oracles.shaping(d, **shape) if shape else np.eye(d)
    precision = np.linalg.inv(root.T @ covariance(generator, d) @ root)
    for direction in draws.DIRECTIONS:
        unit = unit_vector(direction, d, seed=0)
        expected = stats.ncf.sf(1, d, d, ds.h.values**2 * (unit @ precision @ unit))
        np.testing.assert_allclose(ds.auroc.sel(direction=direction), expected, atol=0.01)


def test_the_random_direction_is_a_unit_vector_of_its_own_for_each_seed():
    first, second = (unit_vector("random", 400, seed) for seed in (0, 1))
    assert np.linalg.norm(first) == pytest.approx(1)
    assert abs(first @ second) < 0.2
    assert abs(np.corrcoef(first, np.random.default_rng(0).standard_normal(400))[0, 1]) < 0.2


@pytest.mark.parametrize("kept_numbers", [0, 10**6])
@pytest.mark.parametrize("outlier_shape", ["identity", "same"])
def test_directions_and_contamination_follow_the_definitions(sweep, monkeypatch, outlier_shape, kept_numbers):
    monkeypatch.setattr(sampler, "KEPT_NUMBERS", kept_numbers)
    detectors = ["sed", "md", "knn(k=3)"]
    grid = {"n": 100, "d": 8, "h": [1, 3], "seed": 5, "detector": detectors, "outlier_shape": outlier_shape, **SHAPED}
    ds = sweep(grid | {"direction": ["last", "random"], "contamination": [0, 0.29]}, settings={"n_test": 40}).squeeze()
    rng = np.random.default_rng(5)
    base, known, unknown = (rng.standard_normal((n, 8)) for n in (100, 40, 40))
    root = oracles.shaping(8, **SHAPED)
    outlier_root = root if outlier_shape == "same" else np.eye(8)
    for direction, h, share, count in [
        ("last", 1, 0, 0),
        ("random", 3, 0, 0),
        ("last", 3, 0.29, 29),
        ("random", 1, 0.29, 29),
    ]:
        shift = h * unit_vector(direction, 8, seed=5)
        train = np.vstack([base[:count] @ outlier_root + shift, base[count:] @ root])
        for label in detectors:
            oracles.assert_metrics(
                ds.sel(detector=label, h=h, direction=direction, contamination=share),
                oracles.score(label, train, known @ root),
                oracles.score(label, train, unknown @ outlier_root + shift),
                {"train": oracles.score(label, train, train), "loo": oracles.loo(label, train)},
            )


def test_naming_the_defaults_of_the_optional_axes_recomputes_nothing(sweep, tmp_path):
    grid = {"n": 30, "d": 4, "h": 2, "detector": "ed"}
    sweep(grid, tmp_path)
    more = {"direction": "diagonal", "contamination": [0, 0.01]}  # 1% of 30 rows is none
    assert oodsweep.plan({"grid": grid | more}, tmp_path)["to_compute"] == 0


@pytest.mark.parametrize("generator", ["ar1(rho=-0.7)", "power_law(alpha=2)"])
def test_estimation_knows_a_generators_true_covariance(sweep, generator):
    ds = sweep({"generator": generator, "n": 50, "d": 8, **SHAPED}, experiment="estimation")
    root = oracles.shaping(8, **SHAPED)
    true = covariance(generator, 8)
    rows = np.random.default_rng(0).standard_normal((50, 8)) @ np.linalg.cholesky(true).T @ root
    assert ds.mse_cov.item() == pytest.approx(np.mean((np.cov(rows.T) - root.T @ true @ root) ** 2))


def sorted_mixture(rng, n, d):
    centres = 20 * rng.standard_normal((3, d))
    return centres[np.arange(n) * 3 // n] + rng.standard_normal((n, d))


def test_a_generators_centres_are_the_same_in_all_splits(sweep):
    grid = {"generator": sorted_mixture, "n": 600, "d": 5, "h": 6, "detector": "knn"}
    ds = sweep(grid, settings={"calibration": ALL_CALIBRATIONS})
    np.testing.assert_allclose(ds.sensitivity.sel(tpr=0.95, calibration=["loo", "validation"]), 0.95, atol=0.03)
    assert ds.auroc.item() > 0.99
    without_validation = numbers(sweep(grid))
    xr.testing.assert_equal(without_validation, numbers(ds).sel(calibration=["train", "loo"]))


def test_a_generators_centres_are_the_same_in_both_sets_of_overlap(sweep):
    ds = sweep({"generator": sorted_mixture, "n": 600, "d": 3}, experiment="overlap")
    assert ds.iou.item() > 0.8


SCENARIOS = """
def wider(rng, n, d, n_test, scale=2, validation=True):
    rows = {"train": rng.normal(size=(n, d)), "known": rng.normal(size=(n_test, d))}
    rows["unknown"] = scale * rng.normal(size=(n_test // 2, d))
    return rows | ({"validation": rng.normal(size=(n_test, d))} if validation else {})

def broken(rng, n, d, n_test, fault):
    rows = wider(rng, n, d, n_test)
    if fault == "nan":
        rows["known"][3] = float("nan")
    if fault == "width":
        rows["unknown"] = rows["unknown"][:, 1:]
    if fault == "key":
        rows["unkown"] = rows.pop("unknown")
    if fault == "validation":
        del rows["validation"]
    return rows["train"] if fault == "array" else rows
"""


@pytest.fixture
def scenarios(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.py").write_text(SCENARIOS)


@pytest.mark.usefixtures("scenarios")
def test_a_scenario_makes_all_the_rows(sweep):
    grid = {"scenario": "rows.py:wider(scale=$h)", "h": [1.5, 3], "n": 30, "d": 4, "seed": 2, "detector": "md"}
    ds = sweep(grid, "out", settings={"n_test": 40, "calibration": ["loo", "validation"]})
    assert ds.auroc.dims == ("scenario", "n", "d", "seed", "detector", "h")
    rng = np.random.default_rng(2)
    train, known, unknown, validation = (rng.normal(size=(n, 4)) for n in (30, 40, 20, 40))
    calibrations = {"loo": oracles.loo("md", train), "validation": oracles.score("md", train, validation)}
    outliers = oracles.score("md", train, 3 * unknown)
    oracles.assert_metrics(ds.sel(h=3).squeeze(), oracles.score("md", train, known), outliers, calibrations)
    np.testing.assert_allclose(oodsweep.scores(run="out", h=3).unknown, outliers)


@pytest.mark.usefixtures("scenarios")
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("nan", "as known, returned NaN or infinity in row 3"),
        ("width", r"as unknown, returned the shape \(20, 3\)"),
        ("key", "did you mean 'unknown'"),
        ("validation", "no validation rows"),
        ("array", "has to return a dict"),
    ],
)
def test_a_scenarios_bad_rows_fail_its_cell(sweep, fault, reason):
    grid = {"scenario": f"rows.py:broken(fault='{fault}')", "n": 30, "d": 4, "detector": "ed"}
    with pytest.warns(UserWarning, match=reason):
        assert sweep(grid, settings={"n_test": 40, "calibration": "validation"}).status.item() == "failed"


@pytest.mark.usefixtures("scenarios")
@pytest.mark.parametrize("more", [{"h": 2}, {"generator": "uniform"}, {"f_corr": 0.5}, {"contamination": 0.1}])
def test_a_scenario_refuses_the_axes_that_it_replaces(more):
    with pytest.raises(oodsweep.InputError, match="would have no effect"):
        oodsweep.plan({"grid": {"scenario": "rows.py:wider", "n": 30, "d": 4, "detector": "ed"} | more})
