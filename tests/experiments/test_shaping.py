"""The overlap and estimation experiments, against a plain computation of each cell."""

import itertools

import numpy as np
import oracles
import pytest

from oodsweep.experiments import load_study
from oodsweep.experiments.simulated import estimation, overlap
from oodsweep.generators.simulated import Gaussian
from oodsweep.sweep.grid import expand

SHAPES = {"f_corr": [0, 0.3, 1], "g_corr": [-0.05, 0.7, 1], "f_var": [0.2, 0.6], "g_var": [0.3, 1]}
VARIANCES = {"gaussian": 1, "uniform": 1 / 3, "triangular": 1 / 6, "laplace": 2, "student_t(df=7)": 7 / 5}


def shapes():
    return (dict(zip(SHAPES, values, strict=True)) for values in itertools.product(*SHAPES.values()))


@pytest.mark.parametrize(("generator", "d"), [("gaussian", 10), ("uniform", 1), ("triangular", 7)])
def test_overlap(sweep, monkeypatch, generator, d):
    monkeypatch.setattr(overlap, "_CHUNK", 64)
    ds = sweep({"generator": generator, "n": 50, "d": d, "seed": 3, **SHAPES}, experiment="overlap").squeeze()
    for shape in shapes():
        rng = np.random.default_rng(3)
        a, b = (oracles.draw(rng, generator, 50, d, **shape) for _ in range(2))
        common = np.prod(np.minimum(a.max(0), b.max(0)) - np.maximum(a.min(0), b.min(0)))
        iou = common / (np.prod(np.ptp(a, 0)) + np.prod(np.ptp(b, 0)) - common)
        assert [ds.iou.sel(shape), ds.log10_iou.sel(shape)] == pytest.approx([iou, np.log10(iou)])


def test_overlap_of_disjoint_boxes_and_of_volumes_beyond_floats(sweep):
    ds = sweep({"n": [2, 30], "d": 6000}, experiment="overlap").squeeze()
    assert ds.iou.values.tolist() == [0, 0]
    assert ds.log10_iou[0] == -np.inf
    assert -1000 < ds.log10_iou[1] < -308


@pytest.mark.parametrize(("generator", "d"), list(zip(VARIANCES, [10, 1, 7, 20, 5], strict=True)))
def test_estimation(sweep, generator, d):
    ds = sweep({"generator": generator, "n": 50, "d": d, "seed": 3, **SHAPES}, experiment="estimation").squeeze()
    for shape in shapes():
        rows, root = oracles.draw(np.random.default_rng(3), generator, 50, d, **shape), oracles.shaping(d, **shape)
        errors = (np.atleast_2d(np.cov(rows.T)) - VARIANCES[generator] * root.T @ root) ** 2
        between = (errors.sum() - errors.trace()) / (d * (d - 1)) if d > 1 else np.nan
        found = [ds[name].sel(shape).item() for name in ("mse_means", "mse_vars", "mse_covs", "mse_cov")]
        expected = [np.mean(rows.mean(0) ** 2), errors.trace() / d, between, errors.mean()]
        assert found == pytest.approx(expected, nan_ok=True)


def test_estimation_over_several_chunks_and_strips(sweep):
    n, d = 2 * estimation._CHUNK_ROWS + 5, 300
    ds = sweep({"n": n, "d": d}, experiment="estimation")
    errors = np.cov(np.random.default_rng(0).standard_normal((n, d)).T) - np.eye(d)
    assert ds.mse_cov.item() == pytest.approx(np.mean(errors**2))
    assert ds.mse_vars.item() == pytest.approx(2 / (n - 1), rel=0.3)


@pytest.mark.parametrize("experiment", ["overlap", "estimation"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_ladder_of_n_gives_the_numbers_of_each_n_alone(experiment, order):
    def results(ladder):
        grid = {"generator": ["uniform", "ar1"], "n": ladder, "d": 40, "f_corr": 0.5, "g_corr": [0, 0.4]}
        grid = expand(load_study({"experiment": experiment, "grid": grid}))
        members = [member.value for member in grid.members]
        for group in grid.groups[::order]:
            for outcome in grid.experiment.compute(group.value, members):
                if isinstance(outcome.values, dict):
                    yield group.value, outcome.values

    ladder = [1, 2, 3, 6, 50, 75, *range(100, 115)]
    together = dict(results(ladder))
    alone = {draw: values for n in ladder for draw, values in results(n)}
    assert together.keys() == alone.keys()
    for draw, values in alone.items():
        np.testing.assert_allclose(list(together[draw].values()), list(values.values()), rtol=1e-10)


def test_the_largest_n_draws_for_the_others(monkeypatch):
    drawn = []
    draw = Gaussian.draw
    monkeypatch.setattr(Gaussian, "draw", lambda self, rng, n, d: drawn.append(n * (d == 5)) or draw(self, rng, n, d))
    grid = expand(load_study({"experiment": "overlap", "grid": {"n": [10, 30, 40], "d": 5}}))
    for group in reversed(grid.groups):
        assert list(grid.experiment.compute(group.value, [grid.members[0].value]))
    assert sum(drawn) == 80
