"""The layer that estimators and experiments share: parts of a fit merge into the whole."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodsweep.detectors import make_detector
from oodsweep.detectors.heads import Head
from oodsweep.detectors.model import Nearest, TrainingData, fit_models, merge_calibrations
from oodsweep.detectors.rows import Queries


def measure(label):
    return make_detector(label).measure()


def clusters(seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.arange(80) % 5)
    return rng.normal(size=(80, 4)) + rng.normal(size=(5, 4))[classes], classes, rng.normal(size=(20, 4))


def indices_of(classes):
    return [np.flatnonzero(classes == one) for one in np.unique(classes)]


@pytest.mark.parametrize("label", ["ed", "rmd", "lof(k=3)", "minmax_fraction", "knn(normalize=True)"])
@given(order=st.permutations(range(5)), cut=st.integers(1, 4))
def test_parts_by_class_merge_into_the_whole(label, order, cut):
    train, classes, rows = clusters()
    data = TrainingData(train, indices_of(classes))
    chosen = data.calibration_rows(30, seed=1)
    parts = [fit_models([measure(label)], data, numbers)[0] for numbers in (order[:cut], order[cut:])]
    expected = oracles.class_scores(label, train, classes, rows)
    nearest = Nearest.merge(part.nearest(Queries(rows)) for part in parts)
    np.testing.assert_allclose(nearest.score, expected.min(axis=0))
    np.testing.assert_array_equal(nearest.label, expected.argmin(axis=0))
    own = merge_calibrations(part.calibration("train", chosen) for part in parts)
    np.testing.assert_allclose(own, oracles.class_scores(label, train, classes, train[chosen]).min(axis=0))
    loo = merge_calibrations(part.calibration("loo", chosen) for part in parts)
    np.testing.assert_allclose(loo, make_detector(label).fit(train, classes).loo_scores_[chosen])


def test_rows_may_be_left_out_or_listed_twice():
    train, _, _ = clusters()
    indices = [np.array([50, 9, 3, 20, 41]), np.array([20, 70, 11, 4])]
    (model,) = fit_models([measure("ed")], TrainingData(train, indices))
    listed = [3, 4, 9, 11, 20, 20, 41, 50, 70]
    classes = np.array([0, 1, 0, 1, 0, 1, 0, 0, 1])
    np.testing.assert_allclose(model.calibration("loo"), oracles.nearest_loo("ed", train[listed], classes))


def test_an_undefined_class_is_noted_and_the_others_count():
    train, _, rows = clusters()
    data = TrainingData(train, [np.arange(3), np.arange(3, 8), np.arange(8, 80)])
    (model,) = fit_models([measure("md")], data)
    scores = model.class_scores(Queries(rows))
    assert np.isnan(scores[0]).all()
    np.testing.assert_allclose(scores[2], oracles.score("md", train[8:], rows))
    assert list(model.undefined) == [0]
    assert "shrinkage" in str(model.undefined[0])
    # Five rows in four dimensions have a covariance, but not without one of them.
    np.testing.assert_allclose(model.calibration("loo")[3:8], oracles.score("md", train[8:], train[3:8]))
    nearest = fit_models([measure("md")], data, [0])[0].nearest(Queries(rows))
    assert set(nearest.score) == {np.inf}
    assert set(nearest.label) == {-1}


def test_a_pooled_fit_names_the_heads_class_or_the_nearest_mean():
    train, classes, rows = clusters()
    weight = np.random.default_rng(1).normal(size=(6, 4))
    by_mean = oracles.class_scores("ed", train, classes, rows).argmin(axis=0)
    by_head = (rows @ weight[:5].T).argmax(axis=1)
    queries = Queries(rows + 1e9)
    data = TrainingData(train + 1e9, indices_of(classes), head=Head(weight[:5], -1e9 * weight[:5].sum(axis=1)))
    distance, energy = fit_models([measure("ed(per_class=False)"), measure("energy")], data)
    np.testing.assert_array_equal(distance.nearest(queries).label, by_mean)
    np.testing.assert_array_equal(energy.nearest(queries).label, by_head)
    np.testing.assert_array_equal(data.head_classes(queries), by_head)
    of_other_classes = TrainingData(train, indices_of(classes), head=Head(weight))
    assert of_other_classes.head_classes(Queries(rows)) is None
    (energy,) = fit_models([measure("energy")], of_other_classes)
    np.testing.assert_array_equal(energy.nearest(Queries(rows)).label, by_mean)


def test_calibration_rows_follow_the_seed():
    data = TrainingData(np.zeros((100, 1)))
    chosen = data.calibration_rows(10, 3)
    assert chosen.tolist() == sorted(set(chosen)) == data.calibration_rows(10, 3).tolist()
    assert len(chosen) == 10
    assert set(chosen) != set(data.calibration_rows(10, 4))
    assert data.calibration_rows(100, 3) == data.calibration_rows(None, 3) == slice(None)


def test_a_parameter_at_its_default_changes_no_key():
    assert measure("knn").params() == {"normalize": False, "k": 10, "reduce": "mean"}
    assert measure("knn(per_class=False)").params() == measure("knn").params() | {"per_class": False}
    assert measure("deep_knn").params() == measure("knn(k=50, reduce=max, normalize=True, per_class=False)").params()
    assert measure("deep_knn(per_class=True)").params() != measure("deep_knn").params()
