"""The features experiment on scikit-learn's digits, against direct computations."""

import numpy as np
import oracles
import pytest
import xarray as xr
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.covariance import ShrunkCovariance
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import oodsweep
from oodsweep.detectors._kernels import gaussians

PIXELS, LABELS = load_digits(return_X_y=True)
ROWS = PCA(12, random_state=0).fit_transform(PIXELS)
TRAIN, TEST = slice(0, None, 2), slice(1, None, 2)
KNOWN = np.arange(8)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"pca": ROWS, "pixels": PIXELS}.items():
        np.savez(f"{name}-train.npz", x=rows[TRAIN], y=LABELS[TRAIN])
        np.savez(f"{name}-test.npz", x=rows[TEST], y=LABELS[TEST])
    np.save("noise.npy", 9 * np.random.default_rng(0).normal(size=(70, 12)))


def tables(name="pca", **entries):
    files = {"train": f"{name}-train.npz", "known": f"{name}-test.npz", "unknown_labels": [8, 9]}
    return {"experiment": "features", "data": {name: files | entries}}


def of_class(label, split, rows=ROWS):
    return rows[split][np.isin(LABELS[split], label)]


def scikit_learn(detector, label):
    train = of_class(label, TRAIN)
    mean = train.mean(axis=0, keepdims=True)
    within = np.vstack([of_class(c, TRAIN) - of_class(c, TRAIN).mean(axis=0) for c in KNOWN])
    return {
        "knn": lambda x: NearestNeighbors(n_neighbors=10, algorithm="kd_tree").fit(train).kneighbors(x)[0].mean(1),
        "lof": lambda x: -LocalOutlierFactor(10, novelty=True, algorithm="kd_tree").fit(train).score_samples(x),
        "md": lambda x: cdist(x, mean, "mahalanobis", VI=np.linalg.inv(np.cov(train.T)))[:, 0],
        "mdp": lambda x: cdist(x, mean, "mahalanobis", VI=np.linalg.inv(within.T @ within / len(within)))[:, 0],
        "mdp(shrinkage=0.1)": lambda x: np.sqrt(ShrunkCovariance().fit(within).mahalanobis(x - mean)),
        "sed": lambda x: cdist(x, mean, "seuclidean", V=train.var(axis=0))[:, 0],
    }[detector]


@pytest.mark.parametrize("detector", ["knn", "lof", "md", "mdp", "mdp(shrinkage=0.1)", "sed"])
def test_classes_and_overall_figures_are_scikit_learns(sweep, detector):
    ds = sweep({"detector": detector}, **tables(unknown={"noise": "noise.npy"})).squeeze()
    assert ds.label.values.tolist() == KNOWN.tolist()
    models = [scikit_learn(detector, label) for label in KNOWN]
    own = [score(of_class(label, TRAIN)) for label, score in enumerate(models)]
    for name, unknown in {"held_out": of_class([8, 9], TEST), "noise": np.load("noise.npy")}.items():
        cell = ds.sel(unknown_set=name)
        for label, score in enumerate(models):
            found = cell.sel(label=label)
            oracles.assert_metrics(found, score(of_class(label, TEST)), score(unknown), {"train": own[label]})
        nearest = (np.min([score(rows) for score in models], axis=0) for rows in (of_class(KNOWN, TEST), unknown))
        oracles.assert_metrics(cell, *nearest, {"train": np.concatenate(own)}, prefix="overall_")


def test_characteristics_are_scipys_without_constant_features(sweep):
    found = sweep({"detector": "sed"}, **tables("pixels")).squeeze().sel(label=3)
    rows = of_class(3, TRAIN, PIXELS)
    rows = rows[:, rows.std(axis=0) > 0]
    first, third = np.quantile(rows, [0.25, 0.75], axis=0)
    outside = (rows < first - 1.5 * (third - first)) | (rows > third + 1.5 * (third - first))
    for name, values in {
        "rows": len(rows),
        "variance": rows.var(axis=0),
        "correlation": abs(np.corrcoef(rows.T))[np.triu_indices(rows.shape[1], 1)],
        "kurtosis": stats.kurtosis(rows, fisher=False),
        "skewness": stats.skew(rows),
        "normality": stats.normaltest(rows).pvalue,
        "outliers": outside.sum(axis=0),
    }.items():
        assert found[f"class_{name}"].item() == pytest.approx(np.mean(values)), name
    assert found.auroc > 0.9


def test_a_small_class_is_undefined_alone_and_the_overall_figure_says_so(sweep, cli):
    kept = (LABELS[TRAIN] != 2) | (np.arange(len(LABELS[TRAIN])) < 40)
    np.savez("small.npz", ROWS[TRAIN][kept], LABELS[TRAIN][kept])
    ds = sweep({"detector": ["md", "mdp"]}, "out", **tables(train="small.npz")).squeeze()
    assert ds.label[ds.auroc.sel(detector="md").isnull()].values.tolist() == [2]
    assert ds.class_status.sel(label=2).values.tolist() == ["undefined", "done"]
    assert ds.undefined_classes.values.tolist() == [1, 0]
    assert ds.overall_auroc.isnull().values.tolist() == [True, False]
    assert "undefined on: 2" in cli("show out")


def test_the_seed_draws_the_held_out_classes_and_the_rows(sweep):
    ds = sweep({"detector": "ed", "n": [5, 1000], "seed": [0, 1]}, **tables(unknown_labels=3)).squeeze()
    absent = ds.class_status == "absent"
    assert (absent.sum("label") == 3).all()
    assert (absent.sel(seed=0) != absent.sel(seed=1)).any()
    assert set(ds.class_rows.sel(n=5).fillna(5).values.flat) == {5}
    assert ds.class_rows.sel(n=1000).max() > 80


def test_representations_may_differ_in_classes_and_sets(sweep):
    one, other = tables(unknown="noise.npy"), tables("pixels", unknown_labels=[0])
    both = sweep({"detector": "knn"}, experiment="features", data=one["data"] | other["data"])
    for study in (one, other):
        alone = sweep({"detector": "knn"}, **study).auroc
        xr.testing.assert_equal(both.auroc.sel({dim: alone[dim] for dim in alone.dims}), alone)
    assert both.auroc.notnull().sum() == 2 * 8 + 9


def test_sampled_features(sweep):
    sampled = ROWS[TEST, :, None] + np.random.default_rng(0).normal(size=(*ROWS[TEST].shape, 4)) * 5
    np.savez("sampled.npz", sampled, LABELS[TEST])
    grid = {"detector": "subspace", "sampling": ["min", "mean", "single"]}
    ds = sweep(grid, **tables(known="sampled.npz")).squeeze()
    angles = np.array(
        [[oracles.subspace(of_class(c, TRAIN), rows) for rows in sampled.transpose(2, 0, 1)] for c in KNOWN]
    )
    known = LABELS[TEST] < 8
    for sampling, scores in {
        "min": angles.min((0, 1)),
        "mean": angles.min(0).mean(0),
        "single": angles.min(0)[0],
    }.items():
        oracles.assert_metrics(ds.sel(sampling=sampling), scores[known], scores[~known], {}, prefix="overall_")


def test_mdp_factorises_once(sweep, monkeypatch):
    calls, factorise = [], gaussians.FittedGaussian._whitener
    monkeypatch.setattr(gaussians.FittedGaussian, "_whitener", lambda *args: calls.append(1) or factorise(*args))
    sweep({"detector": "mdp"}, **tables())
    assert len(calls) == 1


def test_a_file_is_keyed_by_its_content(sweep, tmp_path):
    sweep({"detector": "ed"}, "out", **tables())
    (tmp_path / "pca-train.npz").rename("moved.npz")
    study = {"grid": {"detector": "ed"}, **tables(train="moved.npz")}
    assert oodsweep.plan(study, "out")["to_compute"] == 0
    np.savez("moved.npz", x=ROWS[TRAIN] + 1e-9, y=LABELS[TRAIN])
    assert oodsweep.plan(study, "out")["why"] == {"a data file changed": 1}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"known": "pixels-test.npz"}, "pixels-test.npz.*64"),
        ({"train": "few.npz"}, "pca-test.npz: the label '0' is not in .*few.npz"),
        ({"unknown_labels": ["nine"]}, "unknown class in unknown_labels 'nine'"),
        ({"unknown_labels": 10}, "leaves no known class"),
        ({"train": "noise.npy"}, "noise.npy: has no labels"),
        ({"unknown": "absent.csv"}, "absent.csv"),
    ],
)
def test_bad_data_names_the_file_and_the_cause(entries, message):
    np.savez("few.npz", ROWS[LABELS > 0], LABELS[LABELS > 0])
    with pytest.raises(oodsweep.InputError, match=message):
        oodsweep.plan({"grid": {"detector": "ed"}, **tables(**entries)})
