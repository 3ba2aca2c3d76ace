"""Others' detectors: the sign, the labels, and scores that must not depend on the other queries."""

import copy
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyod.models.copod import COPOD
from pyod.models.ecod import ECOD
from pyod.models.knn import KNN
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import oodsweep
from oodsweep._core.parsing import parse_label
from oodsweep.detectors import MDP
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.detectors.plugin_pyod import score_rows_singly
from oodsweep.detectors.rows import Queries, Training

RNG = np.random.default_rng(0)
TRAIN = RNG.standard_normal((90, 4))
LABELS = np.arange(90) % 3
QUERIES = np.vstack([RNG.standard_normal((40, 4)), RNG.standard_normal((40, 4)) + 3])
IS_OUTLIER = np.arange(80) >= 40


def fit(given, labels=None):
    _, measure = PluginMeasure.find(parse_label(given) if isinstance(given, str) else given, Path())
    return Fitted(measure.for_cell(1), Training(TRAIN, labels=labels))


def scores(given, labels=None):
    return fit(given, labels).score(Queries(QUERIES))[0]


def distance(train, queries):
    return np.linalg.norm(queries - train.mean(axis=0), axis=1)


class Wrapper(BaseEstimator):
    def __init__(self, inner, change=np.positive):
        self.inner = inner
        self.change = change

    def fit(self, X):
        self.fitted_ = {"model": copy.deepcopy(self.inner).fit(X)}
        return self

    def decision_function(self, X):
        return self.change(self.fitted_["model"].decision_function(X))


class Delegate:
    def fit(self, X):
        self.method = KNN().fit(X).decision_function

    def score_samples(self, X):
        return self.method(X)


class Centre(BaseEstimator):
    def fit(self, X):
        self.rows_ = X

    def outlierness(self, Q):
        return distance(self.rows_, Q)


SIGNS = {
    "nested pipelines": make_pipeline(StandardScaler(), make_pipeline(KNN())),
    "deeper ones": make_pipeline(make_pipeline(StandardScaler(), make_pipeline(PCA(3), KNN()))),
    "scikit-learn's": make_pipeline(StandardScaler(), make_pipeline(LocalOutlierFactor())),
    "the user's at the end": make_pipeline(StandardScaler(), make_pipeline(Centre())),
    "a search": GridSearchCV(KNN(), {"n_neighbors": [3, 5]}, scoring=lambda model, X: 0, cv=2),
    "a frozen one": FrozenEstimator(KNN().fit(TRAIN)),
    "a kept method": Delegate(),
    "a wrapper": Wrapper(KNN()),
    "a wrapper that turns the sign": Wrapper(make_pipeline(StandardScaler(), KNN()), np.negative),
    "a wrapper of scikit-learn's": Wrapper(IsolationForest(n_estimators=10, random_state=0)),
    "a wrapper of ECOD": make_pipeline(StandardScaler(), Wrapper(ECOD())),
}


@pytest.mark.parametrize("detector", SIGNS.values(), ids=SIGNS)
def test_outliers_score_higher(detector):
    assert roc_auc_score(IS_OUTLIER, scores(detector)) > 0.9


def test_a_wrapper_whose_sign_is_unclear_fails():
    with pytest.raises(ValueError, match="give it outlierness"):
        scores(Wrapper(KNN(), lambda found: np.sin(1000 * found)))


@given(st.sampled_from([ECOD, COPOD]), st.integers(3, 30), st.integers(0, 99), st.booleans())
def test_ecod_and_copod_score_as_pyod_does_one_row_at_a_time(kind, n, seed, has_ties):
    rng = np.random.default_rng(seed)
    rows = rng.exponential(size=(n + 6, 3)) * [1, -1, 1e6]
    if has_ties:
        rows[n : n + 3] = rows[:3]
        rows[1] = rows[2]
    model = kind().fit(rows[:n])
    expected = [model.decision_function(row[None])[0] for row in rows[n:]]
    score_rows_singly(model)
    np.testing.assert_allclose(model.decision_function(rows[n:]), expected, rtol=1e-10)


@pytest.mark.parametrize("label", ["pyod.models.ecod:ECOD", "pyod.models.copod:COPOD"])
def test_a_crowd_of_outliers_does_not_hide_from_ecod_and_copod(label):
    alone = scores(label)
    crowded = fit(label).score(Queries(np.vstack([QUERIES, np.tile(QUERIES + 9, (9, 1))])))[0]
    np.testing.assert_array_equal(crowded[:80], alone)
    assert roc_auc_score(IS_OUTLIER, alone) > 0.95


class Learner(Centre):
    def outlierness(self, Q):
        found = super().outlierness(Q)
        self.rows_ = np.vstack([self.rows_, Q])
        return found


def relative(train, queries):
    return distance(train, queries) / distance(train, queries).max()


def only_real_rows(train, queries):
    assert np.isin(queries, [*TRAIN, *QUERIES]).all()
    return distance(queries, queries)


DEPENDENT = {
    "COF": "pyod.models.cof:COF",
    "SOS": pytest.param("pyod.models.sos:SOS", marks=pytest.mark.slow),
    "SOD": pytest.param("pyod.models.sod:SOD", marks=pytest.mark.slow),
    "LMDD": "pyod.models.lmdd:LMDD(n_iter=2)",
    "scaled by the largest": relative,
    "ranks": lambda train, queries: distance(train, queries).argsort().argsort(),
    "divided by their number": lambda train, queries: distance(train, queries) / len(queries),
    "a running mean": lambda train, queries: distance(train, queries).cumsum(),
    "random too": lambda train, rows: distance(rows, rows) + 0.1 * np.random.default_rng().random(len(rows)),
    "needs a large call": lambda train, queries: distance(queries[[70]], queries),
    "constant in a small call": lambda train, queries: distance(queries, queries) * (len(queries) > 70),
    "learns from earlier calls": Learner(),
    "refuses made-up rows": only_real_rows,
    "ECOD in a function": lambda train, queries: ECOD().fit(train).decision_function(queries),
}


@pytest.mark.parametrize("detector", DEPENDENT.values(), ids=DEPENDENT)
def test_a_score_that_depends_on_the_other_queries_fails(detector):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="depends on the other queries"):
        scores(detector)


class Noisy(Centre):
    def __init__(self, noise, random_state=None):
        self.noise = noise
        self.random_state = random_state

    def fit(self, X):
        super().fit(X)
        self.rng_ = np.random.default_rng(self.random_state)
        np.random.seed(self.random_state)  # noqa: NPY002

    def outlierness(self, Q):
        return super().outlierness(Q) + self.noise(self.rng_, len(Q))


SEEDED_NOISES = {
    "for each row": lambda rng, n: rng.random(n),
    "for each call": lambda rng, n: rng.random(),
    "dealt by size": lambda rng, n: rng.random((3, n)).sum(axis=0),
    "from the global stream": lambda rng, n: np.random.rand(n),  # noqa: NPY002
}
UNSEEDED_NOISES = {
    "unseeded": lambda rng, n: np.random.default_rng().random(n),
    "a coin for each call": lambda rng, n: np.random.default_rng().integers(2),
}


@pytest.mark.parametrize("noise", (SEEDED_NOISES | UNSEEDED_NOISES).values(), ids=SEEDED_NOISES | UNSEEDED_NOISES)
def test_a_merely_random_score_is_accepted(noise):
    assert roc_auc_score(IS_OUTLIER, scores(Noisy(noise))) > 0.9


@pytest.mark.parametrize("noise", SEEDED_NOISES.values(), ids=SEEDED_NOISES)
def test_the_probe_leaves_no_trace_in_the_scores(noise):
    by_itself = Noisy(noise, random_state=1)
    by_itself.fit(TRAIN)
    expected = by_itself.outlierness(QUERIES)
    np.testing.assert_array_equal(scores(Noisy(noise)), expected)


def test_a_plugin_is_probed_once(project):
    project.write("lab.py", "def f(train, queries):\n    with open('calls', 'a') as file: file.write('.')")
    project.edit("lab.py", "write('.')", "write('.')\n    return queries[:, 0]")
    measure = fit("lab.py:f").measure
    for seed in range(10):
        Fitted(measure.for_cell(seed), Training(TRAIN)).score(Queries(QUERIES))
    assert Path("calls").stat().st_size == 10 + 3


class Supervised(Centre):
    def fit(self, X, y):
        self.rows_ = X[y == y.max()]


class Epochs(Centre):
    def fit(self, X, epochs=None, classes=3):
        self.rows_ = X[:epochs][:classes]


def last_class(train, queries, labels=None):
    return distance(train[labels == labels.max()], queries)


@pytest.mark.parametrize(
    ("detector", "labels", "rows"),
    [
        (Supervised, LABELS, TRAIN[2::3]),
        (Supervised, None, TRAIN),
        (last_class, LABELS, TRAIN[2::3]),
        (Epochs, LABELS, TRAIN[:3]),
        (Centre, LABELS, TRAIN),
    ],
)
def test_the_labels_go_to_those_that_can_use_them(detector, labels, rows):
    np.testing.assert_allclose(scores(detector, labels), distance(rows, QUERIES))


def test_the_labels_go_to_a_pipelines_steps_and_not_to_pyod():
    step = LinearDiscriminantAnalysis().fit(TRAIN, LABELS)
    expected = KNN().fit(step.transform(TRAIN)).decision_function(step.transform(QUERIES))
    np.testing.assert_allclose(scores(make_pipeline(LinearDiscriminantAnalysis(), KNN()), LABELS), expected)


def test_a_pipeline_gives_in_a_study_what_it_gives_by_itself(sweep, project):
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    train, known, unknown = np.flatnonzero(y[:600] < 4), 600 + np.flatnonzero(y[600:900] < 4), np.flatnonzero(y == 8)
    for name, chosen in {"train": train, "known": known, "unknown": unknown}.items():
        np.savez(f"{name}.npz", features=X[chosen], labels=y[chosen])
    lab = """
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from oodsweep.detectors import MDP
        model = make_pipeline(PCA(10), MDP())
        """
    project.write("lab.py", lab)
    files = {name: f"{name}.npz" for name in ("train", "known", "unknown")}
    detectors = [make_pipeline(PCA(10), MDP()), "lab.py:model", "lab.py:model(per_class=True)"]
    tables = {"experiment": "features", "data": {"digits": files}, "settings": {"calibration": "train"}}
    found = sweep({"detector": detectors}, **tables).overall_auroc.values.ravel()

    def outlierness(*rows):
        return -make_pipeline(PCA(10), MDP()).fit(*rows).score_samples(X[[*known, *unknown]])

    truth = [0] * len(known) + [1] * len(unknown)
    pooled = roc_auc_score(truth, outlierness(X[train], y[train]))
    nearest = roc_auc_score(truth, np.min([outlierness(X[train][y[train] == digit]) for digit in range(4)], axis=0))
    assert found == pytest.approx([pooled, pooled, nearest])
    assert abs(pooled - nearest) > 0.01


def test_normalize_is_ours_unless_the_plugin_takes_it(project):
    project.write("lab.py", "def f(train, queries): return queries[:, 0]")
    project.write("own.py", "def f(train, queries, normalize=False): return queries[:, 0] + normalize")
    np.testing.assert_allclose(scores("lab.py:f(normalize=True)"), QUERIES[:, 0] / np.linalg.norm(QUERIES, axis=1))
    np.testing.assert_allclose(scores("own.py:f(normalize=True)"), QUERIES[:, 0] + 1)


@pytest.mark.parametrize(
    ("label", "message"),
    [("sklearn.svm:LinearSVC", "is a classifier"), ("pyod.models.knn:KNN(per_class='often')", "per_class = 'often'")],
)
def test_what_is_no_detector_is_refused(label, message):
    with pytest.raises(oodsweep.InputError, match=message):
        fit(label)
