"""The features experiment on scikit-learn's digits, against direct computations."""

import itertools
import time
from pathlib import Path

import numpy as np
import oracles
import pytest
import xarray as xr
from digits import KNOWN, LABELS, PIXELS, ROWS, SAMPLED, TEST, TRAIN, known_rows, of_class, tables, write_files
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.covariance import ShrunkCovariance
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import oodsweep
from oodsweep.detectors import make_detector
from oodsweep.detectors.rows import RowSource
from oodsweep.experiments.features import characteristics, experiment


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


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
        sets = (of_class(KNOWN, TEST), unknown, of_class(KNOWN, TRAIN))
        *nearest, training = (np.min([score(rows) for score in models], axis=0) for rows in sets)
        oracles.assert_metrics(cell, *nearest, {"train": training}, prefix="overall_")


@pytest.mark.parametrize("calibration_rows", [10_000, 300])
def test_the_overall_threshold_is_the_estimators(sweep, calibration_rows):
    detectors = ["lof", "md", "rmd", "sed", "deep_knn(k=5)", "knn(per_class=False)"]
    settings = {"calibration_rows": calibration_rows}
    ds = sweep({"detector": detectors, "seed": 3}, settings=settings, **tables()).squeeze()
    for label, calibration in itertools.product(detectors, ["train", "loo"]):
        options = {"calibration": calibration, "calibration_rows": calibration_rows, "random_state": 3}
        detector = make_detector(label, **options).fit(*known_rows(TRAIN))
        cell = ds.sel(detector=label, calibration=calibration, tpr=0.95)
        assert cell.overall_threshold.item() == pytest.approx(detector.threshold_, rel=1e-9)
        np.testing.assert_allclose(cell.threshold, detector.class_thresholds_, rtol=1e-9)
        assert cell.overall_specificity == np.mean(detector.predict(of_class([8, 9], TEST)) == -1)


def test_leave_one_out_thresholds_lie_at_n_plus_one_times_the_rate(sweep):
    cell = sweep({"detector": "ed"}, **tables()).squeeze().sel(calibration="loo", tpr=0.95)
    rows, labels = known_rows(TRAIN)
    distances = cdist(rows, [rows[labels == label].mean(axis=0) for label in KNOWN])
    sizes = np.bincount(labels)[labels]
    distances[np.arange(len(rows)), labels] *= sizes / (sizes - 1)  # the mean moves away when the row leaves
    assert cell.overall_threshold.item() == pytest.approx(np.quantile(distances.min(axis=1), 0.95, method="weibull"))
    assert cell.threshold[2].item() == pytest.approx(np.quantile(distances[labels == 2, 2], 0.95, method="weibull"))


def scipys_characteristics(rows):
    rows = rows[:, rows.std(axis=0) > 0]
    first, third = np.quantile(rows, [0.25, 0.75], axis=0)
    outside = (rows < first - 1.5 * (third - first)) | (rows > third + 1.5 * (third - first))
    by_feature = {
        "rows": len(rows),
        "variance": rows.var(axis=0),
        "correlation": abs(np.corrcoef(rows.T))[np.triu_indices(rows.shape[1], 1)],
        "kurtosis": stats.kurtosis(rows, fisher=False),
        "skewness": stats.skew(rows),
        "normality": stats.normaltest(rows).pvalue,
        "outliers": outside.sum(axis=0),
    }
    return {f"class_{name}": np.mean(values) for name, values in by_feature.items()}


def test_characteristics_are_scipys_without_constant_features(sweep):
    found = sweep({"detector": "sed"}, **tables("pixels")).squeeze().sel(label=3)
    for name, value in scipys_characteristics(of_class(3, TRAIN, PIXELS)).items():
        assert found[name].item() == pytest.approx(value), name
    assert found.auroc > 0.9


@given(st.integers(8, 60), st.integers(2, 9), st.sampled_from([np.float16, np.float32, np.float64]))
def test_characteristics_are_the_same_when_read_in_stripes(n, d, dtype):
    rows = np.random.default_rng(n).lognormal(size=(2 * n, d)).astype(dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(characteristics, "_HELD_NUMBERS", 20)
        patch.setattr(characteristics, "_CACHED_NUMBERS", 20)
        found = characteristics.characterise(RowSource(rows, np.arange(0, 2 * n, 2)))
    assert found == pytest.approx(scipys_characteristics(rows[::2].astype(float)))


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


def test_sampled_features(sweep, cli):
    grid = {"detector": "subspace", "sampling": ["min", "mean", "single"], "samples": [2, 4, 5]}
    ds = sweep(grid, "out", **tables(known="sampled.npz")).squeeze()
    angles = np.array(
        [[oracles.subspace(of_class(c, TRAIN), rows) for rows in SAMPLED.transpose(2, 0, 1)] for c in KNOWN]
    )
    known = LABELS[TEST] < 8
    rules = {"min": np.min, "mean": np.mean, "single": lambda scores, axis: scores.take(0, axis)}
    for samples, (sampling, reduce) in itertools.product([2, 4], rules.items()):
        cell = ds.sel(sampling=sampling, samples=samples)
        scores = reduce(angles.min(0)[:samples], axis=0)
        oracles.assert_metrics(cell, scores[known], scores[~known], {}, prefix="overall_")
        scores = reduce(angles[3, :samples], axis=0)
        oracles.assert_metrics(cell.sel(label=3), scores[LABELS[TEST] == 3], scores[~known], {})
    assert ds.status.sel(samples=5).values.tolist() == ["undefined", "undefined", "done"]
    assert "a file has only 4" in cli("status out")


def test_a_seed_counts_only_where_something_is_drawn(sweep):
    def distinct(grid, **study):
        return oodsweep.plan({"grid": {"seed": [1, 2, 3], **grid}, **tables(), **study})["distinct"]

    assert distinct({"detector": ["knn", "irwd(seed=4)"], "n": [900, 1000], "transform": ["none", "pca(3)"]}) == 2 * 2
    assert distinct({"detector": ["knn", "irwd"]}) == 1 + 3
    for axis in ({"n": 20}, {"contamination": 0.1}, {"transform": "random_projection(3)"}):
        assert distinct({"detector": "knn", **axis}) == 3
    assert distinct({"detector": "knn"}, settings={"calibration_rows": 50}) == 3


def test_irwd_takes_its_directions_from_the_seed(sweep):
    sweep({"detector": "irwd(n_proj=20, per_class=False)", "seed": [1, 2]}, "out", **tables())
    for seed in (1, 2):
        expected = oracles.irwd(of_class(KNOWN, TRAIN), of_class(KNOWN, TEST), 20, [1_000_003, seed])
        np.testing.assert_allclose(oodsweep.scores(run="out", seed=seed).score[: len(expected)], expected)


def test_the_key_has_the_random_stream_but_not_the_thresholds(sweep, monkeypatch):
    study = {"grid": {"detector": "ed"}, **tables(unknown_labels=2)}
    sweep(out="out", **study)
    assert oodsweep.plan(study | {"settings": {"tpr": 0.99, "calibration": "loo"}}, "out")["to_compute"] == 0
    monkeypatch.setattr(experiment, "random_stream", lambda: "that of another NumPy")
    assert oodsweep.plan(study, "out")["why"] == {"the random stream changed": 1}


def test_one_file_is_split_by_the_seed_and_described(cli, threads):
    np.savez("all.npz", x=ROWS, y=LABELS)
    data = 'data.all = { file = "all.npz", test_share = 0.3, unknown_labels = [9] }'
    Path("one.toml").write_text(f'experiment = "features"\ngrid = {{ detector = "ed", seed = [0, 1] }}\n{data}')
    assert "all.npz: 1,797 rows, 12 features, 10 classes" in cli("plan one.toml")
    oodsweep.run("one.toml", client=threads)
    tested = [oodsweep.scores(run="runs/one", seed=seed) for seed in (0, 1)]
    assert set(tested[0].file_row.values) != set(tested[1].file_row.values)
    for found in tested:
        assert found.sizes["row"] == pytest.approx(0.3 * len(ROWS), abs=10)
        trained = ~np.isin(np.arange(len(ROWS)), found.file_row)
        means = [ROWS[trained & (label == LABELS)].mean(axis=0) for label in range(9)]
        np.testing.assert_allclose(found.score, cdist(ROWS[found.file_row], means).min(axis=1))


def test_seconds_are_each_detectors_own(sweep):
    def sleeper(train, queries):
        time.sleep(0.05)
        return queries[:, 0]

    seconds = sweep({"detector": ["ed", sleeper]}, **tables()).seconds.squeeze().values
    assert seconds[1] - seconds[0] > 0.05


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
