import re

import numpy as np
import oracles
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

from oodsweep import InputError, UndefinedError, detectors
from oodsweep.detectors import ED, KNN, MD, OpenSetClassifier, _calibration, make_detector
from oodsweep.detectors.estimators import ESTIMATORS, estimator_for
from oodsweep.detectors.model import TrainingData, fit_models
from oodsweep.detectors.registry import MEASURES, resolve
from oodsweep.detectors.rows import Queries


def expected_failures(estimator):
    failures = {"check_outliers_fit_predict": "fit_predict judges each row without itself, and predict cannot"}
    if estimator.name == "correlation":
        checks = ["check_outliers_train", "check_classifier_data_not_an_array", "check_fit2d_1feature"]
        failures |= dict.fromkeys(checks, "in one or two columns a correlation is undefined, or only ever -1 or 1")
    if estimator.name.startswith("minmax"):
        failures["check_outliers_train"] = "no training row lies outside the training rows' box"
    return failures


# Several checks fit without labels, for which rmd and a probe are undefined.
@parametrize_with_checks(
    [ESTIMATORS[name]() for name in MEASURES if name != "rmd"], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_class_is_exported():
    assert {cls.__name__ for cls in ESTIMATORS.values()} < set(dir(detectors))


@pytest.mark.parametrize("cls", ESTIMATORS.values())
def test_help_explains_each_parameter_and_cites_a_paper(cls):
    for name, default in cls().get_params().items():
        assert re.search(rf"^{name} : .*default={re.escape(repr(default))}\n    \S", cls.__doc__, re.MULTILINE), name
    assert re.search(r"^References\n-+\n.*\b(19|20)\d\d\b", cls.__doc__, re.MULTILINE | re.DOTALL)


def test_an_estimator_shows_nothing_of_its_measure():
    assert not {"work", "reserve", "own", "loo", "family", "scores"} & set(dir(KNN()))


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


def test_calibrate_takes_thresholds_and_p_values_from_other_rows(rows):
    classes = np.arange(400) % 3
    detector = KNN(tpr=0.9).fit(rows[:400], classes)
    untouched = detector.class_thresholds_[2]
    validation = np.vstack([rows[400:500], rows[500:505] + 50])
    labels = np.r_[np.arange(100) % 2, [-1] * 5]
    scores = oracles.class_scores("knn", rows[:400], classes, rows[400:500])
    assert detector.calibrate(validation, labels) is detector
    assert detector.threshold_ == pytest.approx(np.quantile(scores.min(axis=0), 0.9, method="weibull"))
    expected = [np.quantile(scores[one, one::2], 0.9, method="weibull") for one in (0, 1)]
    np.testing.assert_allclose(detector.class_thresholds_, [*expected, untouched])
    np.testing.assert_allclose(np.sort(detector.p_values(rows[400:500])), np.arange(2, 102) / 101)
    assert detector.p_values(rows[:1] + 50, label=1) == 1 / 51
    with pytest.raises(InputError, match="unknown class 3"):
        detector.calibrate(validation, labels + 2)
    with pytest.raises(NotFittedError):
        KNN().calibrate(validation)


@pytest.mark.parametrize("per_class", [True, False])
def test_calibration_rows_bound_the_overall_threshold(per_class, rows):
    classes = np.arange(300) % 2
    every = KNN(per_class=per_class).fit(rows[:300], classes)
    some = KNN(per_class=per_class, calibration_rows=40).fit(rows[:300], classes)
    assert len(some.loo_scores_) == 40
    assert np.isclose(some.loo_scores_[:, None], every.loo_scores_, rtol=1e-12).any(axis=1).all()
    assert some.threshold_ == pytest.approx(np.quantile(some.loo_scores_, 0.95, method="weibull"))
    assert clone(some).set_params(random_state=1).fit(rows[:300], classes).threshold_ != some.threshold_
    np.testing.assert_array_equal(some.fit_predict(rows[:300], classes) == 1, every.loo_scores_ <= some.threshold_)


def test_many_classes_are_scored_in_blocks(rows, monkeypatch):
    classes = np.arange(900) % 3
    whole = KNN().fit(rows[:900], classes)
    monkeypatch.setattr(_calibration, "_BLOCK_SCORES", 1)
    cut = KNN().fit(rows[:900], classes)
    np.testing.assert_allclose(cut.loo_scores_, whole.loo_scores_)
    expected = oracles.class_scores("knn", rows[:900], classes, rows[900:1500])
    np.testing.assert_allclose(cut.outlierness(rows[900:1500]), expected.min(axis=0))
    np.testing.assert_array_equal(cut.nearest_class(rows[900:1500]), expected.argmin(axis=0))


@pytest.mark.parametrize("label", ["knn", "md", "knn(k=1)", "minmax_distance", "lof", "knn(calibration='train')"])
def test_fit_predict_judges_each_row_without_itself(label):
    rows = np.random.default_rng(0).normal(size=(500, 100))
    assert np.mean(make_detector(label).fit_predict(rows) == -1) == 0.05
    rows[7, 0] = 50
    assert make_detector(label).fit_predict(rows)[7] == -1


def test_fit_predict_refuses_where_there_is_no_loo(rows):
    with pytest.raises(UndefinedError, match="too few rows"):
        MD().fit_predict(rows[:61])


@pytest.mark.parametrize("kind", [int, float, object])
def test_rows_labelled_minus_one_are_left_out(kind, rows):
    labels = np.where(np.arange(300) % 5 == 0, -1, np.arange(300) % 2)
    train = rows[:300] + 3 * (labels == -1)[:, None]
    detector = KNN().fit(train, labels.astype(kind))
    without = KNN().fit(train[labels != -1], labels[labels != -1])
    assert detector.classes_.tolist() == [0, 1]
    assert detector.threshold_ == without.threshold_
    np.testing.assert_array_equal(detector.outlierness(train), without.outlierness(train))
    judged = KNN().fit_predict(train, labels.astype(kind))
    assert (judged[labels == -1] == -1).all()
    np.testing.assert_array_equal(judged[labels != -1] == 1, without.loo_scores_ <= without.threshold_)


def test_cross_validation_with_outliers_labelled_minus_one(rows):
    labels = np.where(np.arange(300) % 5 == 0, -1, 1)
    assert cross_val_score(ED(), rows[:300] + (labels == -1)[:, None], labels, scoring="roc_auc").min() > 0.97


@pytest.mark.parametrize(
    ("labels", "message"), [([-1, -1, -1], "every row"), ([0, np.nan, 1], "row 1 is NaN"), ([0, 1], "inconsistent")]
)
def test_bad_labels_of_rows(labels, message, rows):
    with pytest.raises(ValueError, match=message):
        ED().fit(rows[:3], np.array(labels))


def test_a_fit_that_fails_leaves_no_old_one(rows):
    detector = MD().fit(rows)
    with pytest.raises(UndefinedError):
        detector.fit(rows[:5])
    with pytest.raises(NotFittedError):
        detector.predict(rows)


def test_a_missing_device_is_an_error(rows):
    with pytest.raises(InputError, match="cuda:99"):
        ED(device="cuda:99").fit(rows)


@pytest.mark.parametrize("label", ["knn(k=3, per_class=False)", "irwd(n_proj=20)", "irwd(n_proj=20, seed=5)", "energy"])
def test_the_estimator_for_a_cells_measure_scores_as_it_does(label, rows):
    measure = make_detector(label).measure().for_cell(7)
    classes = np.arange(100) % 2
    data = TrainingData(rows[:100], [np.arange(0, 100, 2), np.arange(1, 100, 2)], head="probe")
    (model,) = fit_models([measure], data)
    detector = clone(estimator_for(measure, head="probe", calibration_rows=30, random_state=7)).fit(rows[:100], classes)
    np.testing.assert_allclose(detector.outlierness(rows[100:120]), model.scores(Queries(rows[100:120])))
    np.testing.assert_allclose(detector.loo_scores_, model.calibration("loo", data.calibration_rows(30, 7)))


def test_an_estimator_in_a_study_stands_for_its_label(tmp_path):
    assert resolve(KNN(k=3, per_class=False, tpr=0.5), tmp_path)[0] == "knn(k=3, per_class=False)"
    assert resolve(make_detector("energy"), tmp_path)[0] == "energy"
    with pytest.raises(InputError, match=r"belongs in the \[data.NAME\] table"):
        resolve(make_detector("energy", head="probe"), tmp_path)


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
