"""A subclass that overrides `outlierness` is followed by every other method, and by a sweep."""

import pickle

import numpy as np
import oracles
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from oodsweep.detectors import ED, KNN, Energy, OpenSetClassifier
from oodsweep.errors import InputError


class Hundredfold(KNN):
    def outlierness(self, X, label=None):
        return 100 * super().outlierness(X, label)


class Reversed(ED):
    def outlierness(self, X):
        return -super().outlierness(X)


class Halved(KNN):
    """Changes the rows on their way in, and needs what it sets after the fit."""

    def fit(self, X, y=None):
        super().fit(np.asarray(X) / 2, y)
        self.factor_ = 2
        return self

    def outlierness(self, X, label=None):
        return self.factor_ * super().outlierness(np.asarray(X) / 2, label)


@pytest.fixture
def rows():
    return np.random.default_rng(0).normal(size=(1200, 5))


def cross_fitted(train):
    folds = np.arange(len(train)) % 5
    scores = np.empty(len(train))
    for fold in range(5):
        scores[folds == fold] = oracles.knn(train[folds != fold], train[folds == fold], k=3)
    return scores


@pytest.mark.parametrize(("kind", "factor"), [(Hundredfold, 100), (Halved, 1)])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_thresholds_and_p_values_are_of_its_scores(kind, factor, wrap, rows):
    train, new = rows[:200], rows[200:]
    detector = pickle.loads(pickle.dumps(clone(kind(k=3)).fit(wrap(train))))
    expected = factor * oracles.knn(train, new, k=3)
    loo = factor * cross_fitted(train)
    np.testing.assert_allclose(detector.score_samples(new), -expected)
    np.testing.assert_allclose(detector.loo_scores_, loo)
    threshold = np.quantile(loo, 0.95, method="weibull")
    np.testing.assert_allclose(detector.decision_function(new), threshold - expected, atol=1e-7)
    np.testing.assert_allclose(detector.p_values(new), (1 + (loo >= expected[:, None]).sum(axis=1)) / 201)
    np.testing.assert_array_equal(detector.fit_predict(wrap(train)) == 1, loo <= threshold)
    assert detector.calibrate(new).threshold_ == pytest.approx(np.quantile(expected, 0.95, method="weibull"))
    own = factor * oracles.knn(train, train, k=3)
    assert kind(k=3, calibration="train").fit(wrap(train)).threshold_ == pytest.approx(np.quantile(own, 0.95))


@pytest.mark.parametrize("detector", [Hundredfold(), Reversed()])
def test_the_open_set_classifier_follows_it(detector, rows):
    classes = np.arange(1200) % 2
    rows = rows + 9 * classes[:, None]
    model = OpenSetClassifier(LogisticRegression(), detector).fit(rows[:600], classes[:600])
    assert np.mean(model.predict(rows[600:]) == classes[600:]) == pytest.approx(0.95, abs=0.03)
    assert (model.predict(np.full((1, 5), -50)) == -1) == isinstance(detector, Hundredfold)


def test_the_nearest_class_follows_it(rows):
    classes = np.arange(1200) % 2
    rows = rows + 9 * (1 + classes[:, None])
    np.testing.assert_array_equal(Halved().fit(rows, classes).nearest_class(rows), classes)


def test_a_threshold_that_it_sets_is_kept(rows):
    class Strict(Hundredfold):
        def fit(self, X):
            super().fit(X)
            self.threshold_ = 7.0
            return self

    assert Strict().fit(rows[:50]).threshold_ == 7


def test_refits_give_a_given_head_no_loo(rows):
    class Doubled(Energy):
        def outlierness(self, X, label=None):
            return 2 * super().outlierness(X, label)

    assert np.isnan(Doubled(head="identity").fit(rows).threshold_)


def test_a_sweep_follows_it(sweep):
    ds = sweep({"n": 50, "d": 5, "h": 3, "detector": [ED(), Reversed()]})
    plain, reverse = ds.auroc.values.ravel()
    assert plain > 0.8
    assert reverse == pytest.approx(1 - plain)


def test_scores_that_nothing_would_call_are_refused():
    with pytest.raises(InputError, match="override outlierness"):

        class Ignored(KNN):
            def scores(self, train, queries):
                return 0
