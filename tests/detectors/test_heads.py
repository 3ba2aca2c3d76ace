"""The contract of the detectors that use a classifier's head."""

import pickle

import head_oracles
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from oodsweep import InputError, UndefinedError
from oodsweep._core import threads
from oodsweep.detectors import SHE, Energy, MaxLogit, OpenSetClassifier, coordinate_quantile, make_detector, row_source
from oodsweep.detectors.registry import HEAD_MEASURES
from oodsweep.detectors.rows import Training

OF_LOGITS = ["msp", "max_logit", "entropy", "energy", "gen", "kl_matching"]
OF_FEATURES = ["react", "ash", "scale", "dice", "vim", "she", "nnguide", "fdbd", "nci"]
VARIANTS = [
    "energy(temperature=2.5)",
    "gen(gamma=0.5, top=2)",
    "react(q=0.3)",
    "ash(q=0.375)",
    "ash(q=1)",
    "scale(q=0)",
    "dice(q=0.5)",
    "vim(dim=0)",
    "vim(dim=10)",
    "nnguide(k=1)",
    "nnguide(k=500)",
    "nci(alpha=0)",
]
every_detector = pytest.mark.parametrize("label", OF_LOGITS + OF_FEATURES)


def problem(seed=0, n=60, d=12, classes=4):
    """Return rows of a ReLU, their classes, a head that gets most of them right, and queries."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, d))
    labels = np.arange(n) % classes
    train = np.maximum(centres[labels] + rng.normal(size=(n, d)) + 0.5, 0)
    queries = np.vstack([np.maximum(rng.normal(size=(10, d)) + 0.5, 0), train[:5]])
    return train, labels, (centres - 0.9 * centres.mean(axis=0), rng.normal(size=classes) / 4), queries


# Each changes the rows and the head: (rows, weight, bias).
HARD = {
    "plain": lambda x, w, b: (x, w, b),
    "float16": lambda x, w, b: (x.astype(np.float16), w, b),
    "ties": lambda x, w, b: (np.round(x), w, b),
    "signed": lambda x, w, b: (x - 0.6, w, b),
    "confident": lambda x, w, b: (x, 12 * w, b),
    "huge logits": lambda x, w, b: (x, w, b + 5e3),
    "negative energies": lambda x, w, b: (x, w, b - 9),
    "tiny units": lambda x, w, b: (x * 1e-20, w * 1e20, b),
    "a class that is never predicted": lambda x, w, b: (x, w, b - [0, 0, 50, 0]),
    "a row of zeros": lambda x, w, b: (x * (np.arange(len(x)) != 2)[:, None], w, b),
}


def assert_right(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12 * min(1, np.abs(expected).max() * 1e3))


def check_scores(label, train, classes, head, queries):
    try:
        expected = head_oracles.score(label, train, classes, head, queries)
    except oracles.Undefined:
        with pytest.raises(UndefinedError):
            make_detector(label, head=head).fit(train, classes)
        return
    assert_right(make_detector(label, head=head).fit(train, classes).outlierness(queries), expected)


@pytest.mark.parametrize("label", OF_LOGITS + OF_FEATURES + VARIANTS)
@pytest.mark.parametrize("kind", HARD)
def test_scores_follow_the_definition(label, kind):
    train, classes, head, queries = problem()
    train, *changed_head = HARD[kind](train, *head)
    check_scores(label, train, classes, changed_head, HARD[kind](queries, *head)[0])


@every_detector
@given(n=st.integers(6, 30), d=st.integers(1, 20), classes=st.integers(2, 6), seed=st.integers(0, 2**16))
def test_any_shape(label, n, d, classes, seed):
    train, labels, head, queries = problem(seed, n, d, classes)
    check_scores(label, train + np.linspace(0, 1, n)[:, None], labels, head, queries[8:12] + 0.01)


@every_detector
def test_threads_blocks_and_company_do_not_matter(label, tmp_path, monkeypatch):
    train, classes, head, queries = problem(n=600)
    np.save(tmp_path / "train.npy", train.astype(np.float16))
    stored = np.load(tmp_path / "train.npy", mmap_mode="r")
    plain = make_detector(label, head=head, calibration="train").fit(stored.astype(np.float64), classes)
    one_by_one = [plain.outlierness(row[None])[0] for row in queries]
    monkeypatch.setattr(threads, "THREAD_WORK", 1)
    monkeypatch.setattr(row_source, "HELD_NUMBERS", 10)
    monkeypatch.setattr(coordinate_quantile, "SAMPLE_NUMBERS", 500)
    monkeypatch.setattr(row_source.RowSource, "whole", small_only(row_source.RowSource.whole))
    with threadpool_limits(2):
        streamed = clone(plain).fit(stored, classes)
        np.testing.assert_allclose(streamed.outlierness(queries), one_by_one, rtol=1e-9)
    assert streamed.threshold_ == pytest.approx(plain.threshold_, rel=1e-9)


def small_only(whole):
    def checked(source):
        assert source.n < 600, "all rows were converted to float64"
        return whole(source)

    return checked


@given(
    q=st.sampled_from([0, 0.001, 0.3, 0.5, 0.9, 0.995, 1]),
    kind=st.sampled_from(["normal", "relu", "whole", "misleading"]),
    seed=st.integers(0, 99),
)
def test_the_streamed_quantile_is_numpys(q, kind, seed):
    rows = np.random.default_rng(seed).normal(size=(100, 7))
    sampled = (np.arange(100) % 10 == 0)[:, None]
    rows = {"normal": rows, "relu": rows.clip(0), "whole": rows.round(), "misleading": rows + 9 * sampled}[kind]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coordinate_quantile, "SAMPLE_NUMBERS", 70)
        assert coordinate_quantile.coordinate_quantile(Training(rows), q) == np.quantile(rows, q)


@every_detector
@pytest.mark.parametrize("probe", [False, True])
def test_fitted_state_is_its_own(label, probe):
    train, classes, head, queries = problem()
    detector = make_detector(label, head="probe" if probe else head).fit(train, classes)
    expected = detector.outlierness(queries)
    stored = pickle.dumps(detector)
    assert (train[7].tobytes() in stored) == (label == "nnguide")
    for array in (train, *head):
        array[:] = 0
    np.testing.assert_array_equal(detector.outlierness(queries), expected)
    np.testing.assert_array_equal(pickle.loads(stored).outlierness(queries), expected)


@every_detector
def test_a_given_head_has_no_loo_and_is_calibrated_on_other_rows(label):
    train, classes, head, queries = problem()
    detector = make_detector(label, head=head, tpr=0.8).fit(train, classes)
    assert np.isnan([*detector.loo_scores_, detector.threshold_]).all()
    for method in (detector.predict, detector.p_values):
        with pytest.raises(UndefinedError, match="calibrate"):
            method(queries)
    scores = head_oracles.score(label, train, classes, head, queries[:9])
    assert_right(detector.calibrate(queries[:9]).threshold_, np.sort(scores)[7])
    assert (detector.predict(queries[:9]) == 1).sum() == 8


@every_detector
def test_identity_takes_the_rows_as_logits(label):
    train, classes, (weight, bias), queries = problem()
    detector = make_detector(label, head="identity")
    if label in OF_FEATURES:
        with pytest.raises(UndefinedError, match="needs features"):
            detector.fit(train @ weight.T + bias, classes)
        return
    detector.fit(train @ weight.T + bias, classes)
    expected = head_oracles.score(label, train, classes, (weight, bias), queries)
    assert_right(detector.outlierness(queries @ weight.T + bias), expected)


def probe_head(train, classes):
    """Return the layer that a probe fits."""
    layer = MaxLogit(head="probe").fit(train, classes)._model.measure.layer()
    return layer.weight, layer.bias


def test_the_probe_is_a_logistic_regression_whatever_the_unit():
    train, classes, _, queries = problem()
    unit = np.sqrt(train.var(axis=0).mean())
    theirs = LogisticRegression(tol=1e-10, max_iter=10_000).fit(train / unit, classes)
    for factor in (1, 1e-9):
        ours = make_detector("msp", head="probe").fit(train * factor, classes)
        expected = theirs.predict_proba(queries / unit).max(axis=1)
        np.testing.assert_allclose(-ours.outlierness(queries * factor), expected, atol=1e-3)


@every_detector
def test_a_probe_is_cross_fitted_with_the_detector(label):
    train, classes, _, _ = problem(n=50, classes=5)  # dealt in turn, each class would fall into one fold
    expected = np.empty(50)
    for fold in range(5):
        held = np.arange(50) // 5 % 5 == fold
        others = (train[~held], classes[~held])
        expected[held] = head_oracles.score(label, *others, probe_head(*others), train[held])
    assert_right(make_detector(label, head="probe").fit(train, classes).loo_scores_, expected)


def test_vim_does_not_follow_the_rounding_of_a_probe():
    """A probe's rows sum to 0 in theory, so the last singular value of its weight is rounding."""
    rows, digits = load_digits(return_X_y=True)
    expected = head_oracles.score("vim", rows, digits % 2, probe_head(rows, digits % 2), rows[:2])
    assert_right(make_detector("vim", head="probe").fit(rows, digits % 2).outlierness(rows[:2]), expected)


def test_a_probe_rejects_unknown_digits():
    rows, digits = load_digits(return_X_y=True)
    train, test = slice(0, 900, 2), slice(1, 900, 2)
    model = OpenSetClassifier(LogisticRegression(max_iter=2000), Energy(head="probe", tpr=0.9))
    predicted = model.fit(rows[train], np.where(digits < 6, digits, -1)[train]).predict(rows[test])
    assert 0.83 < (predicted == digits[test])[digits[test] < 6].mean() < 0.97
    assert (predicted == -1)[digits[test] >= 6].mean() > 0.6


def test_rows_of_the_head_are_the_sorted_classes(tmp_path):
    train, classes, (weight, bias), queries = problem()
    names = np.array(["ant", "bee", "cat", "dog"])
    np.savez(tmp_path / "head.npz", weight=weight, bias=bias)
    order = np.arange(60)[::-1]
    detector = SHE(head=tmp_path / "head.npz").fit(train[order], names[classes][order])
    assert_right(detector.outlierness(queries), head_oracles.score("she", train, classes, (weight, bias), queries))
    np.testing.assert_array_equal(detector.nearest_class(queries), names[(queries @ weight.T + bias).argmax(axis=1)])


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (None, "needs a head"),
        ("prob", "head should be"),
        (np.ones((4, 12)), "head should be"),
        ((np.ones((12, 4)), np.ones(12)), "takes 4 features, but the rows have 12"),
        ((np.ones((4, 12)), np.ones(3)), "bias has the shape"),
        ((np.ones((1, 12)), np.ones(1)), "row of zeros"),
        ((np.ones((5, 12)), np.ones(5)), "each of the 4 classes"),
        ((np.full((4, 12), np.nan), None), "NaN"),
        ("identity", "each of the 4 classes"),
    ],
)
def test_bad_heads(head, message):
    train, classes, _, _ = problem()
    with pytest.raises(InputError, match=message):
        Energy(head=head).fit(train, classes)


def test_what_needs_labels_says_so():
    train, _, head, _ = problem()
    with pytest.raises(UndefinedError, match="two or more classes"):
        Energy(head="probe").fit(train)
    with pytest.raises(UndefinedError, match="labelled"):
        SHE(head=head).fit(train)
    with pytest.raises(InputError, match="per_class"):
        make_detector("energy(per_class=True)")


def test_every_built_in_is_covered():
    assert {*OF_LOGITS, *OF_FEATURES} == set(HEAD_MEASURES)
