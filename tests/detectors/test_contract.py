"""One suite that every detector has to pass."""

import pickle

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from oodsweep import UndefinedError
from oodsweep._core import threads
from oodsweep.detectors import make_detector, row_source
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.registry import MEASURES
from oodsweep.detectors.rows import Queries, Training

LABELS = [
    "ed",
    "manhattan",
    "minkowski",
    "cosine",
    "correlation",
    "sed",
    "md",
    "mdp",
    "rmd",
    "residual",
    "knn",
    "deep_knn",
    "lof",
    "abof",
    "minmax_fraction",
    "minmax_distance",
    "subspace",
    "irwd(n_proj=40)",
    "minkowski(p=0.5)",
    "md(shrinkage=0.1)",
    "md(shrinkage='ledoit-wolf')",
    "mdp(shrinkage=0.3)",
    "rmd(shrinkage=0.3)",
    "md(normalize=True, shrinkage=0.01)",
    "residual(dim=1)",
    "deep_knn(k=4)",
    "knn(k=1)",
    "knn(k=3, reduce='max')",
    "knn(k=500)",
    "knn(normalize=True)",
    "lof(k=2)",
    "lof(k=500)",
    "abof(weighted=False)",
    "abof(k=6)",
    "abof(k=8, spread='iqr', weighted=False)",
]
every_detector = pytest.mark.parametrize("label", LABELS)
every_one_class_detector = pytest.mark.parametrize("label", [label for label in LABELS if not label.startswith("rmd")])
every_per_class_detector = pytest.mark.parametrize("label", [label for label in LABELS if "deep" not in label])


def _with(rows, index, value):
    rows[index] = value
    return rows


# Each maps 60 ordinary rows to hard ones. The first 40 train; the rest, and some training rows, are the queries.
HARD = {
    "plain": lambda x: x,
    "float32": lambda x: (x + 100).astype(np.float32),
    "far from the origin": lambda x: x + 1e7 * np.arange(1, 7),
    "tiny units": lambda x: x * 1e-35,
    "huge units": lambda x: x * 1e35,
    "mixed units": lambda x: x * [1e-3, 1e-2, 1, 1, 1e2, 1e3],
    "all the same": lambda x: _with(x, slice(0, 40), x[0].copy()),
    "one dimension": lambda x: x[:, :1],
    "wide": lambda x: np.random.default_rng(1).normal(size=(60, 90)) + 1,
    "duplicates": lambda x: _with(x, slice(0, 14), x[0].copy()),
    "near-duplicates": lambda x: _with(x, slice(30, 50), x[:20] + 1e-7 * x[40:]),
    "ties": lambda x: np.round(x),
    "constant column": lambda x: _with(x, (slice(0, 40), 2), 0.1),
    "collinear columns": lambda x: _with(x, (slice(None), 0), x[:, 1] - 2 * x[:, 2]),
    "sparse": lambda x: np.hstack([x * (x > 1.5), np.eye(60)[:, 38:42]]),
    "one gross outlier": lambda x: _with(x, 7, x[7] * 3e3),
    "distant clusters": lambda x: x + 1e4 * (np.arange(60) % 2)[:, None] * np.arange(6),
    "distant queries": lambda x: _with(x, slice(40, None), x[40:] * 1e4),
}


def hard(kind):
    rows = HARD[kind](np.random.default_rng(0).normal(size=(60, 6)) + 1)
    return rows[:40], np.vstack([rows[40:], rows[:10]])


def assert_right(found, expected, label):
    # A score that is 0 in theory is as exact as its terms: angles and cosines are of size 1.
    bounded = (
        label.startswith(("cosine", "correlation", "subspace", "deep")) or "weighted=False" in label or "norm" in label
    )
    floor = 1e-13 if bounded else 1e-12 * np.median(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=floor)


def check_scores(label, train, queries):
    try:
        expected = oracles.score(label, train, queries)
    except oracles.Undefined:
        with pytest.raises(UndefinedError):
            make_detector(label).fit(train)
        return None
    detector = make_detector(label).fit(train)
    assert_right(detector.outlierness(queries), expected, label)
    return detector


@every_detector
@pytest.mark.parametrize("kind", HARD)
def test_scores_and_loo_follow_the_definition(label, kind):
    if kind in ("ties", "far from the origin", "one dimension"):  # unit length would leave only rounding to compare
        label = label.replace("normalize=True", "normalize=False").replace("deep_knn", "knn")
    train, queries = hard(kind)
    detector = check_scores(label, train, queries)
    if detector is None:
        return
    try:
        expected = oracles.loo(label, train)
    except oracles.Undefined:  # singular without some row, which then is as outlying as can be
        assert np.isnan(detector.loo_scores_).all() or detector.loo_scores_.max() > 1e5
        return
    assert_right(detector.loo_scores_, expected, label)


@every_detector
@given(
    n=st.integers(1, 40),
    d=st.integers(1, 20),
    exponent=st.integers(-20, 20),
    offset=st.sampled_from([0.5, 3, 1e3]),
    seed=st.integers(0, 2**16),
)
def test_any_shape_and_scale(label, n, d, exponent, offset, seed):
    rows = (
        np.random.default_rng(seed).normal(size=(n + 5, d + ("normalize" in label or "deep" in label))) + offset
    ) * 10.0**exponent
    check_scores(label, rows[:n], rows[n:])


@every_one_class_detector
@pytest.mark.parametrize("d", [1, 30])
def test_shifts_and_training_scores_equal_plain_queries(label, d):
    rng = np.random.default_rng(0)
    train, rows, shifts = rng.normal(size=(70, d)), rng.normal(size=(20, d)), [0, 0.3, -2, 40]
    try:
        expected = [oracles.score(label, train, queries) for queries in (train, *(rows + shift for shift in shifts))]
    except oracles.Undefined:
        assert d == 1
        return
    fitted = Fitted(make_detector(label).measure(), Training(train))
    assert_right(fitted.own(), expected[0], label)
    assert_right(fitted.score(Queries(rows, shifts)), expected[1:], label)


@every_one_class_detector
def test_company_and_threads_do_not_matter(label, monkeypatch):
    rng = np.random.default_rng(0)
    train, rows = rng.normal(size=(90, 25)) + 1, rng.normal(size=(30, 25))
    alone = make_detector(label).fit(train)
    monkeypatch.setattr(threads, "THREAD_WORK", 1)
    shared, queries = Training(train), Queries(rows)
    with threadpool_limits(2):
        others = ("irwd(n_proj=7)", "irwd(n_proj=90)", "knn(k=33)", "md")
        *company, fitted = (Fitted(make_detector(name).measure(), shared) for name in (*others, label))
        for other in company:
            other.score(queries)
        np.testing.assert_allclose(fitted.score(queries)[0], alone.outlierness(rows), rtol=1e-9)
        np.testing.assert_allclose(fitted.loo(), alone.loo_scores_, rtol=1e-9)
    one_by_one = [alone.outlierness(row[None])[0] for row in rows]
    np.testing.assert_allclose(one_by_one, alone.outlierness(rows), rtol=1e-9)


@every_detector
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_input_names_the_row(label, bad):
    train, queries = hard("plain")
    classes = np.arange(40) % 2 if label.startswith("rmd") else None
    detector = make_detector(label).fit(train, classes)
    with pytest.raises(ValueError, match="row 3"):
        detector.outlierness(_with(queries, (3, 1), bad))
    with pytest.raises(ValueError, match="row 17"):
        detector.fit(_with(train, (17, 0), bad), classes)


class Tensor:
    """What NumPy sees of a torch tensor: its memory, without a copy."""

    def __init__(self, rows):
        self.rows = rows

    def __array__(self, dtype=None, copy=None):
        return np.array(self.rows, dtype, copy=copy)


@every_detector
@pytest.mark.parametrize("classes", [None, np.ones(40), np.arange(40) % 2], ids=["unlabelled", "one", "two"])
@pytest.mark.parametrize("wrap", [np.asarray, Tensor, lambda rows: pd.DataFrame(rows, copy=False)])
def test_fitted_state_is_its_own(label, classes, wrap):
    train, queries = hard("plain")
    given = wrap(train)
    assert np.shares_memory(np.asarray(given), train)
    detector = clone(make_detector(label)).fit(given, np.arange(40) % 2 if label.startswith("rmd") else classes)
    expected = detector.outlierness(queries)
    train[:] = 0
    np.testing.assert_array_equal(detector.outlierness(queries), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(detector)).outlierness(queries), expected)


def labelled():
    train, queries = hard("plain")
    return train + (np.arange(40) % 3 == 0)[:, None], np.array(["b", "a", "a"])[np.arange(40) % 3], queries


@every_per_class_detector
def test_classes_are_fitted_apart_and_the_nearest_counts(label):
    train, classes, queries = labelled()
    detector = make_detector(label, tpr=0.8).fit(train, classes)
    expected = oracles.class_scores(label, train, classes, queries)
    assert_right(detector.outlierness(queries, label="b"), expected[1], label)
    assert_right(detector.outlierness(queries), expected.min(axis=0), label)
    is_clear = ~np.isclose(*expected, rtol=1e-6, atol=0)
    nearest = np.where(expected[0] < expected[1], "a", "b")
    np.testing.assert_array_equal(detector.nearest_class(queries)[is_clear], nearest[is_clear])
    loo = oracles.nearest_loo(label, train, classes)
    assert_right(detector.loo_scores_, loo, label)
    assert_right(detector.threshold_, np.quantile(loo, 0.8, method="weibull"), label)
    own = oracles.class_loo(label, train, classes)[classes == "a"]
    assert_right(detector.class_thresholds_[0], np.quantile(own, 0.8, method="weibull"), label)


@every_per_class_detector
def test_one_of_many_classes_scores_as_among_all(label):
    """Many classes share one product, and a fitted estimator has dropped the rows that another path might need."""
    rng = np.random.default_rng(0)
    classes = np.arange(320) % 40
    train = rng.normal(size=(320, 4)) + rng.normal(size=(40, 4))[classes]
    queries = rng.normal(size=(3, 4))
    detector = make_detector(label).fit(train, classes)
    expected = oracles.class_scores(label, train, classes, queries)
    assert_right(detector.outlierness(queries, label=7), expected[7], label)
    assert_right(detector.outlierness(queries), expected.min(axis=0), label)


@every_one_class_detector
def test_a_pooled_fit_ignores_the_classes(label):
    train, classes, queries = labelled()
    detector = make_detector(label, per_class=False).fit(train, classes)
    for scores in (detector.outlierness(queries), detector.outlierness(queries, label="b")):
        assert_right(scores, oracles.score(label, train, queries), label)
    assert_right(detector.loo_scores_, oracles.loo(label, train), label)


@every_one_class_detector
def test_some_training_rows_score_as_among_all(label):
    train, _ = hard("plain")
    chosen = np.array([0, 3, 4, 17, 39])
    fitted = Fitted(make_detector(label).measure(), Training(train))
    assert_right(fitted.loo(chosen), oracles.loo(label, train)[chosen], label)
    assert_right(fitted.own(chosen), oracles.score(label, train, train[chosen]), label)


@every_detector
def test_half_precision_rows_are_streamed_from_a_file(label, tmp_path, monkeypatch):
    train, classes, queries = labelled()
    np.save(tmp_path / "train.npy", train.astype(np.float16))
    stored = np.load(tmp_path / "train.npy", mmap_mode="r")
    held = make_detector(label).fit(stored.astype(np.float64), classes)
    monkeypatch.setattr(row_source, "HELD_NUMBERS", 10)
    streamed = make_detector(label).fit(stored, classes)
    assert_right(streamed.outlierness(queries), held.outlierness(queries), label)
    assert_right(streamed.loo_scores_, held.loo_scores_, label)


def test_every_built_in_is_covered():
    assert {label.partition("(")[0] for label in LABELS} == set(MEASURES)
