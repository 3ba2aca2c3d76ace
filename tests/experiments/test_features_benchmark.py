"""Heads, pooled fits, transforms and validation rows in the features experiment."""

from pathlib import Path

import numpy as np
import oracles
import pytest
from digits import (
    KNOWN,
    NOISE,
    TEST,
    TRAIN,
    VALIDATION,
    VALIDATION_LABELS,
    VALIDATION_UNKNOWN,
    known_rows,
    of_class,
    tables,
    write_files,
    write_head,
)
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import oodsweep
from oodsweep.detectors import MDP
from oodsweep.generators import heads

X, Y = known_rows(TRAIN)
KNOWN_ROWS, KNOWN_LABELS = known_rows(TEST)
HELD_OUT = of_class([8, 9], TEST)
MEANS = np.array([X[label == Y].mean(axis=0) for label in KNOWN])


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def auroc(known, unknown):
    return roc_auc_score(np.repeat([0, 1], [len(known), len(unknown)]), np.concatenate([known, unknown]))


def oscr(known, is_right, unknown):
    """The area under the share of known rows that are accepted and right, over that of unknown rows accepted."""
    limits = np.sort(np.concatenate([[-np.inf], known, unknown]))[:, None]
    return np.trapezoid(((known <= limits) & is_right).mean(axis=1), (unknown <= limits).mean(axis=1))


def test_a_pooled_detector_sets_each_class_against_the_unknown_set_at_one_threshold(sweep):
    cell = sweep({"detector": "deep_knn(k=5)"}, **tables()).squeeze()
    known, unknown, own = (oracles.deep_knn(X, rows, k=5) for rows in (KNOWN_ROWS, HELD_OUT, X))
    oracles.assert_metrics(cell, known, unknown, {"train": own}, prefix="overall_")
    for label in KNOWN:
        oracles.assert_metrics(cell.sel(label=label), known[label == KNOWN_LABELS], unknown, {"train": own})


def test_without_a_head_rows_are_classified_by_the_nearest_class(sweep):
    cell = sweep({"detector": "ed"}, **tables()).squeeze()
    distances = cdist(KNOWN_ROWS, MEANS)
    known, unknown = distances.min(axis=1), cdist(HELD_OUT, MEANS).min(axis=1)
    is_right = distances.argmin(axis=1) == KNOWN_LABELS
    assert cell.id_accuracy.item() == pytest.approx(is_right.mean())
    assert cell.overall_oscr.item() == pytest.approx(oscr(known, is_right, unknown))
    wins = unknown[:, None] > known
    delong = np.sqrt(wins.mean(axis=0).var(ddof=1) / len(known) + wins.mean(axis=1).var(ddof=1) / len(unknown))
    assert cell.overall_auroc_se.item() == pytest.approx(delong)
    assert cell.n_features == 12
    assert cell.validation_auroc.isnull()


def test_a_given_head_scores_and_classifies_but_has_no_leave_one_out(sweep):
    classifier = write_head()
    ds = sweep({"detector": ["energy", "ed"]}, **tables(head="head.npz")).squeeze()
    known, unknown, own = (-logsumexp(classifier.decision_function(rows), axis=1) for rows in (KNOWN_ROWS, HELD_OUT, X))
    cell = ds.sel(detector="energy")
    oracles.assert_metrics(cell, known, unknown, {"train": own}, prefix="overall_")
    assert cell.overall_sensitivity.sel(calibration="loo").isnull().all()
    is_right = classifier.predict(KNOWN_ROWS) == KNOWN_LABELS
    np.testing.assert_allclose(ds.id_accuracy, is_right.mean())
    assert cell.overall_oscr.item() == pytest.approx(oscr(known, is_right, unknown))


def test_a_head_that_names_its_classes_may_have_any_order_and_further_ones(sweep):
    classifier = write_head()
    weight, bias = classifier.coef_, classifier.intercept_
    heads.write_head("reversed.npz", weight[::-1], bias[::-1], classes=KNOWN[::-1])
    heads.write_head("more.npz", weight[[3, *KNOWN]], bias[[3, *KNOWN]] + np.eye(9)[0], classes=["x", *KNOWN])
    data = {name: tables(head=f"{name}.npz")["data"]["pca"] for name in ("head", "reversed", "more")}
    ds = sweep({"detector": ["she", "ed"]}, experiment="features", data=data).squeeze()
    np.testing.assert_allclose(ds.overall_auroc[1], ds.overall_auroc[0])
    is_right = classifier.predict(KNOWN_ROWS) == KNOWN_LABELS
    logits = classifier.decision_function(KNOWN_ROWS)
    outbid = logits[:, 3] + 1 > logits.max(axis=1)
    expected = [is_right.mean(), is_right.mean(), np.mean(is_right & ~outbid)]
    np.testing.assert_allclose(ds.id_accuracy.sel(detector="ed"), expected)


def test_logits_serve_the_detectors_that_need_no_features(sweep):
    logits = write_head().decision_function
    np.savez("train.npz", logits(X), Y)
    np.savez("known.npz", logits(KNOWN_ROWS), KNOWN_LABELS)
    np.save("unknown.npy", logits(HELD_OUT))
    data = {"train": "train.npz", "known": "known.npz", "unknown": "unknown.npy", "head": "identity"}
    ds = sweep({"detector": ["max_logit", "react"]}, experiment="features", data={"logits": data}).squeeze()
    assert ds.status.values.tolist() == ["done", "undefined"]
    assert ds.overall_auroc[0] == pytest.approx(auroc(-logits(KNOWN_ROWS).max(1), -logits(HELD_OUT).max(1)))


def test_after_a_transform_a_given_head_is_undefined_and_a_probe_is_fitted_anew(sweep, cli):
    write_head()
    data = {head: tables(head=head)["data"]["pca"] for head in ("head.npz", "probe")} | tables()["data"]
    ds = sweep({"detector": "msp", "transform": "pca(6)"}, "out", experiment="features", data=data).squeeze()
    assert ds.status.values.tolist() == ["undefined", "done", "undefined"]
    assert "does not fit transformed rows" in cli("status out")
    assert "needs a head" in cli("status out")
    assert ds.id_accuracy[1] > 0.85
    assert ds.overall_sensitivity[1].sel(calibration="loo", tpr=0.95).item() == pytest.approx(0.95, abs=0.03)


def test_validation_rows_give_thresholds_and_a_figure_to_tune_on(sweep):
    study = tables(validation="validation.npz", validation_unknown="validation-unknown.npy")
    cell = sweep({"detector": "ed"}, settings={"calibration": "validation", "tpr": 0.9}, **study).squeeze()
    distances = cdist(VALIDATION, MEANS)
    assert cell.overall_threshold.item() == pytest.approx(np.quantile(distances.min(axis=1), 0.9, method="weibull"))
    own = [np.quantile(distances[label == VALIDATION_LABELS, label], 0.9, method="weibull") for label in KNOWN]
    np.testing.assert_allclose(cell.threshold, own)
    expected = auroc(distances.min(axis=1), cdist(VALIDATION_UNKNOWN, MEANS).min(axis=1))
    assert cell.validation_auroc.item() == pytest.approx(expected)


def test_groups_are_a_coordinate_and_change_no_key(sweep):
    unknown = {"noise": "noise.npy", "faint": "validation-unknown.npy"}
    assert "unknown_group" not in sweep({"detector": "ed"}, "out", **tables(unknown=unknown)).coords
    study = {"grid": {"detector": "ed"}, **tables(unknown=unknown, groups={"near": ["held_out"], "far": ["noise"]})}
    assert oodsweep.plan(study, "out")["to_compute"] == 0
    assert sweep(out="out", **study).unknown_group.values.tolist() == ["far", "", "near"]


def test_transforms_are_fitted_on_the_known_training_rows_alone(sweep):
    Path("lab.py").write_text(
        "class Shuffle:\n"
        "    def __init__(self, keep, random_state=None): self.keep, self.seed = keep, random_state\n"
        "    def fit(self, X): X[:] = 0\n"
        "    def transform(self, X): return X[:, self.seed : self.seed + self.keep]\n"
    )
    expected = {
        "none": lambda rows: rows,
        "standardize": StandardScaler().fit(X).transform,
        "l2": Normalizer().transform,
        "pca(4)": PCA(4, svd_solver="full").fit(X).transform,
        "random_projection(dim=5)": GaussianRandomProjection(5, random_state=2).fit(X).transform,
        "sklearn.discriminant_analysis:LinearDiscriminantAnalysis": LinearDiscriminantAnalysis().fit(X, Y).transform,
        "lab.py:Shuffle(keep=3)": lambda rows: rows[:, 2:5],
    }
    ds = sweep({"detector": "knn(per_class=False)", "transform": list(expected), "seed": 2}, **tables()).squeeze()
    for label, transform in expected.items():
        known, unknown, own = (oracles.knn(transform(X), transform(rows)) for rows in (KNOWN_ROWS, HELD_OUT, X))
        cell = ds.sel(transform=label)
        oracles.assert_metrics(cell, known, unknown, {"train": own}, prefix="overall_")
        assert cell.n_features == transform(X).shape[1]
        assert cell.class_variance[0] == pytest.approx(transform(X[Y == 0]).var(axis=0).mean())


def test_a_bare_name_excludes_a_transforms_variants():
    grid = {"detector": "ed", "transform": ["l2", "pca(3)", "pca(dim=4)"]}
    assert oodsweep.plan({"grid": grid, "exclude": [{"transform": "pca"}], **tables()})["excluded"] == 2


def test_a_detector_that_lacks_its_head_does_not_stop_those_that_share_its_search(sweep):
    ds = sweep({"detector": ["nnguide", "deep_knn"]}, **tables()).squeeze()
    assert ds.status.values.tolist() == ["undefined", "done"]


def test_a_head_of_other_classes_scores_but_does_not_classify(sweep):
    weight = np.random.default_rng(0).normal(size=(30, 12))
    heads.write_head("head.npz", weight, space="a published model")
    cell = sweep({"detector": "max_logit"}, "out", **tables(head="head.npz")).squeeze()
    expected = [-(rows @ weight.T).max(axis=1) for rows in (KNOWN_ROWS, HELD_OUT)]
    assert cell.overall_auroc.item() == pytest.approx(auroc(*expected))
    assert cell.id_accuracy.item() == pytest.approx(np.mean(cdist(KNOWN_ROWS, MEANS).argmin(axis=1) == KNOWN_LABELS))
    np.testing.assert_allclose(oodsweep.fitted("out", calibration="train").outlierness(HELD_OUT), expected[1])


def test_the_width_of_pca_is_an_axis_and_agrees_with_a_pipeline(sweep):
    pipeline = make_pipeline(PCA(5, svd_solver="full"), MDP())
    ds = sweep({"detector": "mdp", "transform": ["none", "pca($dim)"], "dim": [5, 13]}, **tables()).squeeze()
    assert ds.status.values.tolist() == [["done", "done"], ["done", "undefined"]]
    as_detector = sweep({"detector": pipeline}, **tables()).overall_auroc.item()
    pipeline.fit(X, Y)
    expected = auroc(-pipeline.score_samples(KNOWN_ROWS), -pipeline.score_samples(HELD_OUT))
    assert ds.overall_auroc.sel(transform="pca($dim)", dim=5).item() == pytest.approx(expected)
    assert as_detector == pytest.approx(expected)


def test_an_edit_of_a_transformer_or_its_data_is_noticed(sweep):
    code = "import numpy as np\nclass Scale:\n    def fit(self, X): self.w = np.load('w.npy')\n"
    Path("lab.py").write_text(code + "    def transform(self, X): return X * self.w\n")
    study = {"grid": {"detector": "ed", "transform": "lab.py:Scale"}, **tables()}
    thresholds = []
    for weight in (1.0, 3.0):
        np.save("w.npy", weight)
        thresholds.append(sweep(out="out", **study).overall_threshold.values)
    np.testing.assert_allclose(thresholds[1], 3 * thresholds[0])
    Path("lab.py").write_text(code + "    def transform(self, X): return X / self.w\n")
    np.testing.assert_allclose(sweep(out="out", **study).overall_threshold, thresholds[0] / 3)


@pytest.mark.parametrize(
    ("result", "cause"),
    [("X - X.mean(axis=0)", "depends on the other rows"), ("X[:1]", "returned the shape"), ("X * 1e999", "infinite")],
)
def test_a_faulty_transformer_fails_its_cell(sweep, result, cause):
    Path("lab.py").write_text(f"class Bad:\n    def fit(self, X): pass\n    def transform(self, X): return {result}\n")
    with pytest.warns(UserWarning, match=cause):
        sweep({"detector": "ed", "transform": "lab.py:Bad"}, **tables())


def test_contamination_harms_the_classes(sweep):
    ds = sweep({"detector": "knn(k=1)", "contamination": [0, 0.4]}, **tables(unknown={"noise": "noise.npy"})).squeeze()
    np.testing.assert_array_equal(ds.class_rows, [np.bincount(Y)] * 2)
    assert (ds.class_variance[1] > ds.class_variance[0]).all()
    assert ds.id_accuracy[1] < ds.id_accuracy[0] - 0.2


def test_rows_without_labels_are_one_class(sweep):
    np.save("train.npy", X)
    np.save("known.npy", KNOWN_ROWS)
    data = {"plain": {"train": "train.npy", "known": "known.npy", "unknown": "noise.npy"}}
    cell = sweep({"detector": "md"}, experiment="features", data=data).squeeze()
    known, unknown, own = (oracles.md(X, rows) for rows in (KNOWN_ROWS, NOISE, X))
    for prefix in ("", "overall_"):
        oracles.assert_metrics(cell, known, unknown, {"train": own}, prefix=prefix)
    write_head()
    data["plain"]["head"] = "head.npz"
    cell = sweep({"detector": "msp"}, experiment="features", data=data).squeeze()
    assert cell.overall_auroc > 0.5
    assert cell.id_accuracy.isnull()


@pytest.mark.parametrize(
    ("grid", "settings", "message"),
    [
        ({"transform": "pac(3)"}, {}, "did you mean 'pca'"),
        ({"transform": "pca"}, {}, "needs a width"),
        ({"transform": "pca(0)"}, {}, "dim = 0"),
        ({"transform": "l2(3)"}, {}, "unknown key in l2"),
        ({"transform": 3}, {}, "a transform is a label"),
        ({"transform": "sklearn.svm:SVC"}, {}, "not a transformer"),
        ({"samples": 0}, {}, "samples = 0"),
        ({}, {"calibration": "validation"}, r"needs a file of known rows in \[data.pca\]"),
        ({}, {"calibration_rows": 0}, "calibration_rows = 0"),
    ],
)
def test_bad_studies(grid, settings, message):
    with pytest.raises(oodsweep.InputError, match=message):
        oodsweep.plan({"grid": {"detector": "ed", **grid}, "settings": settings, **tables()})
