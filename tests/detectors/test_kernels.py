"""The paths that only larger data take, against SciPy and scikit-learn."""

import numpy as np
import oracles
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.neighbors import LocalOutlierFactor
from threadpoolctl import threadpool_limits

from oodsweep import UndefinedError
from oodsweep.detectors import make_detector
from oodsweep.detectors._kernels import arm_products
from oodsweep.detectors._kernels.search import neighbours, other_neighbours
from oodsweep.detectors.rows import Queries, Training

LARGE = {
    "tiles": lambda rng: rng.normal(size=(2600, 40)),
    "tree": lambda rng: rng.normal(size=(2600, 3)),
    "tree with ties": lambda rng: rng.integers(0, 7, (2600, 3)).astype(float),
    "ties": lambda rng: rng.integers(0, 2, (2600, 14)).astype(float),
    "beyond float32": lambda rng: rng.normal(size=(2600, 20)) + 1e6 * rng.integers(0, 3, (2600, 1)),
    "one huge row": lambda rng: rng.normal(size=(2600, 20)) * np.where(np.arange(2600) % 2550 == 5, 1e60, 1)[:, None],
}


@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.parametrize(("k", "threads"), [(7, 1), (300, 2)])
def test_search_is_exact_with_ties_to_the_lower_row(kind, k, threads):
    rows = LARGE[kind](np.random.default_rng(0))
    train, shifts = Training(rows[:2500]), [0, 0.5, 1e3]
    within = cdist(train.rows, train.rows) + np.diag(np.full(train.n, np.inf))
    with threadpool_limits(threads):
        found = [other_neighbours(train, k), *zip(*neighbours(train, Queries(rows[2500:], shifts), k), strict=True)]
    tables = [within, *(cdist(rows[2500:] + shift, train.rows) for shift in shifts)]
    for (distance, index), table in zip(found, tables, strict=True):
        expected = oracles.nearest(table, k)
        np.testing.assert_allclose(distance, expected[0], rtol=1e-13)
        if kind != "one huge row":  # to which all others are equally far, up to rounding
            np.testing.assert_array_equal(index, expected[1])


def test_lof_is_scikit_learns():
    rng = np.random.default_rng(0)
    train, queries = rng.normal(size=(400, 9)), rng.normal(size=(50, 9))
    ours, theirs = make_detector("lof(k=15)").fit(train), LocalOutlierFactor(15, novelty=True).fit(train)
    np.testing.assert_allclose(ours.score_samples(queries), theirs.score_samples(queries), rtol=1e-8)
    np.testing.assert_allclose(-ours.loo_scores_, theirs.negative_outlier_factor_, rtol=1e-8)


def test_ledoit_wolf_is_scikit_learns():
    rng = np.random.default_rng(0)
    train, queries = rng.normal(size=(30, 50)) * np.arange(1, 51), rng.normal(size=(9, 50))
    ours = make_detector("mdp(shrinkage='ledoit-wolf')").fit(train).outlierness(queries)
    np.testing.assert_allclose(ours**2, LedoitWolf().fit(train).mahalanobis(queries), rtol=1e-9)


def test_singular_covariance_names_the_cure():
    with pytest.raises(UndefinedError, match="shrinkage"):
        make_detector("md").fit(np.random.default_rng(0).normal(size=(5, 5)))


def test_columns_that_are_collinear_up_to_float32_are_singular():
    rows = np.random.default_rng(0).normal(size=(500, 20))
    with pytest.raises(UndefinedError, match="collinear"):
        make_detector("md").fit((rows - rows.mean(axis=1, keepdims=True) + 30).astype(np.float32))


def test_md_ignores_the_units_of_the_columns():
    rows, units = np.random.default_rng(0).normal(size=(60, 4)), np.array([1e-40, 1e-9, 1, 1e30])
    plain, scaled = (make_detector("md").fit(x[:50]).outlierness(x[50:]) for x in (rows, rows * units))
    np.testing.assert_allclose(scaled, plain, rtol=1e-10)


def test_md_has_no_loo_at_one_row_more_than_dimensions():
    rows = np.random.default_rng(0).normal(size=(6, 5))
    detector = make_detector("md").fit(rows)
    assert np.isnan(detector.loo_scores_).all()
    with pytest.raises(UndefinedError, match="calibration"):
        detector.predict(rows)
    assert (make_detector("md", calibration="train").fit(rows).predict(rows) == 1).all()


@pytest.mark.parametrize("shrinkage", [0, 0.2, "ledoit-wolf"])
def test_pooled_and_relative_distances(shrinkage):
    rng = np.random.default_rng(0)
    classes = np.arange(45) % 3
    train, queries = rng.normal(size=(45, 20)) + classes[:, None], rng.normal(size=(8, 20))

    def squared(rows, labels, targets, label, fixed=None):
        """Return the pooled and the background distance, and how each was shrunk."""
        within = rows - np.array([rows[labels == c].mean(axis=0) for c in range(3)])[labels]
        pairs = [(within, rows[labels == label].mean(axis=0)), (rows - rows.mean(axis=0), rows.mean(axis=0))]
        fixed = fixed or [oracles.shrinking(centred, len(rows), shrinkage) for centred, _ in pairs]
        found = [
            oracles.squared_mahalanobis(centred, len(rows), targets - mean, *how)
            for (centred, mean), how in zip(pairs, fixed, strict=True)
        ]
        return *found, fixed

    mdp, rmd = (make_detector(f"{name}(shrinkage={shrinkage!r})").fit(train, classes) for name in ("mdp", "rmd"))
    pooled, background, fixed = squared(train, classes, queries, 1)
    np.testing.assert_allclose(mdp.outlierness(queries, label=1), np.sqrt(pooled), rtol=1e-9)
    np.testing.assert_allclose(rmd.outlierness(queries, label=1), pooled - background, rtol=1e-8)
    refits = [squared(np.delete(train, i, 0), np.delete(classes, i), train[[i]], 1, fixed) for i in range(1, 45, 3)]
    pooled, background = np.array([refit[:2] for refit in refits])[..., 0].T
    assert mdp.class_thresholds_[1] == pytest.approx(np.quantile(np.sqrt(pooled), 0.95, method="weibull"), rel=1e-9)
    assert rmd.class_thresholds_[1] == pytest.approx(np.quantile(pooled - background, 0.95, method="weibull"), rel=1e-8)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("kind", ["plain", "near-duplicates", "distant clusters", "distant queries"])
@pytest.mark.parametrize(("held", "d"), [(0, 40), (100, 40), (100, 80)])
def test_abof_by_quadratic_forms(weighted, kind, held, d, monkeypatch):
    monkeypatch.setattr(arm_products, "_HELD_ROWS", held)
    monkeypatch.setattr(arm_products, "_TILE", 32)
    rng = np.random.default_rng(0)
    train, queries = rng.normal(size=(100, d)), rng.normal(size=(12, d))
    if kind == "near-duplicates":
        queries = train[:12] + queries * np.logspace(-11, 0, 12)[:, None]
    elif kind == "distant clusters":
        train[::2] += 1e3
    elif kind == "distant queries":
        queries *= np.logspace(0, 5 if d == 40 else 4, 12)[:, None]  # farther, the rounding of the arms shows
    queries, label = np.vstack([queries, train[:2]]), f"abof(weighted={weighted})"
    found = make_detector(label).fit(train).outlierness(queries)
    np.testing.assert_allclose(found, oracles.score(label, train, queries), rtol=1e-6)


def test_abof_on_a_line_where_one_arm_is_far_the_shortest():
    rng = np.random.default_rng(0)
    train = rng.normal(size=(1000, 1))
    queries = train[:8] + np.logspace(-12, -1, 8)[:, None]
    found = make_detector("abof").fit(train).outlierness(queries)
    np.testing.assert_allclose(found, oracles.abof(train, queries), rtol=1e-9)


@pytest.mark.parametrize(
    "label", ["irwd(n_proj=20)", "md", "sed", "minmax_distance", "residual", "subspace", "cosine", "minkowski"]
)
def test_rows_in_several_blocks(label):
    rng = np.random.default_rng(0)
    train, queries = rng.normal(size=(9000, 130)) + 1, rng.normal(size=(20, 130))
    with threadpool_limits(2):
        found = make_detector(label).fit(train).outlierness(np.tile(queries, (500, 1)))
    if label == "residual":  # the oracle's full SVD would be 9000 x 9000
        centred = queries - train.mean(axis=0)
        expected = np.linalg.norm(centred @ np.linalg.eigh(np.cov(train.T))[1][:, :65], axis=1)
    else:
        expected = oracles.score(label, train, queries)
    np.testing.assert_allclose(found, np.tile(expected, 500), rtol=1e-7)
