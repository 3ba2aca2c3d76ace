import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

from oodsweep import InputError, detectors
from oodsweep.detectors import KNN, MD, OpenSetClassifier, make_detector
from oodsweep.detectors.estimators import ESTIMATORS
from oodsweep.detectors.registry import MEASURES


def expected_failures(estimator):
    calibrated = ["check_outliers_train", "check_outliers_fit_predict"]
    if estimator.name == "correlation":
        checks = [*calibrated, "check_classifier_data_not_an_array", "check_fit2d_1feature"]
        return dict.fromkeys(checks, "in one or two columns a correlation is undefined, or only ever -1 or 1")
    if estimator.name == "rmd":
        return dict.fromkeys(calibrated, "with one class every score is 0, so no training row is an outlier")
    if estimator.name.startswith("minmax"):
        return dict.fromkeys(calibrated, "no training row lies outside the training rows' box")
    return {"check_outliers_fit_predict": "fit_predict judges each row without itself, and predict cannot"}


@parametrize_with_checks([ESTIMATORS[name]() for name in MEASURES], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_class_is_exported():
    assert {cls.__name__ for cls in ESTIMATORS.values()} < set(dir(detectors))


@pytest.fixture
def rows():
    return np.random.default_rng(0).normal(size=(2400, 60))


def test_thresholds(rows):
    train = rows[:400]
    loo = KNN(tpr=0.9).fit(train)
    assert loo.threshold_ == pytest.approx(np.quantile(loo.loo_scores_, 0.9, method="weibull"))
    own = KNN(calibration="train").fit(train)
    assert own.threshold_ == pytest.approx(np.quantile(own.outlierness(train), 0.95))
    first, third = np.quantile(loo.loo_scores_, [0.25, 0.75])
    assert KNN(threshold="tukey").fit(train).threshold_ == pytest.approx(third + 1.5 * (third - first))


@pytest.mark.parametrize("label", ["knn", "md", "sed", "lof"])
def test_p_values_are_uniform_on_new_rows(label, rows):
    detector = make_detector(label).fit(rows[:1200])
    p = detector.p_values(rows[1200:])
    for level in (0.05, 0.5):
        assert (p <= level).mean() == pytest.approx(level, abs=3 * np.sqrt(2 * level * (1 - level) / 1200))
    assert detector.p_values(rows[:1] + 50) == 1 / 1201


@pytest.mark.parametrize("step", [PCA(10), GaussianRandomProjection(10, random_state=0)])
def test_in_a_pipeline(step, rows):
    rows = rows * 0.9 ** np.arange(60)
    pipeline = make_pipeline(step, MD()).fit(rows[:1200])
    assert 0.92 < (pipeline.predict(rows[1200:]) == 1).mean() < 0.99
    assert (pipeline.predict(rows[:50] * 30) == -1).all()


def test_column_names_are_checked(rows):
    frame = pd.DataFrame(rows[:50, :3], columns=list("abc"))
    with pytest.raises(ValueError, match="feature names"):
        KNN().fit(frame).predict(frame[["b", "a", "c"]])


@pytest.mark.parametrize("names", [np.arange(10), np.arange(10, dtype=np.uint8), np.array(list("abcdefghij"))])
def test_open_set_classifier_on_digits(names):
    rows, digits = load_digits(return_X_y=True)
    train = (np.arange(len(rows)) % 2 == 0) & (digits < 7)
    model = OpenSetClassifier(LogisticRegression(max_iter=2000), "knn(k=3)").fit(rows[train], names[digits[train]])
    predicted, digits = model.predict(rows[1::2]), digits[1::2]
    assert (predicted == names[digits])[digits < 7].mean() > 0.88
    assert (predicted == model.unknown_label_)[digits >= 7].mean() > 0.9
    closed = model.classifier_.predict(rows[1::2])
    margins = [model.detector_.decision_function(row[None], c)[0] for row, c in zip(rows[1::2], closed, strict=True)]
    np.testing.assert_array_equal(predicted == model.unknown_label_, np.array(margins) < 0)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("kn", "did you mean 'knn'"),
        ("knn(k=0)", "greater than or equal to 1"),
        ("knn(k=2.5)", "integer"),
        ("knn(k=True)", "number"),
        ("knn(kk=3)", "did you mean 'k'"),
        ("knn(10)", "name each"),
        ("knn(k=__import__('os').getpid())", "plain value"),
        ("abof(spread='iqr')", "needs k"),
        ("md(shrinkage=2)", "ledoit-wolf"),
    ],
)
def test_bad_labels(label, message):
    with pytest.raises(InputError, match=message):
        make_detector(label)
