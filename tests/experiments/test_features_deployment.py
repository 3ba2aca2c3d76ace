"""What comes out of a features run besides its metrics: row scores, estimators, and decisions on new rows."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from digits import KNOWN, LABELS, NOISE, ROWS, TEST, TRAIN, VALIDATION, known_rows, tables, write_files, write_head
from scipy.spatial.distance import cdist

import oodsweep

X, Y = known_rows(TRAIN)
MEANS = np.array([X[label == Y].mean(axis=0) for label in KNOWN])
IS_KNOWN = LABELS[TEST] < 8
VALIDATED = {"calibration": ["train", "loo", "validation"]}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def test_row_scores_are_stored_and_need_no_data_files(sweep):
    ds = sweep({"detector": ["ed", "knn"]}, "out", **tables(unknown={"noise": "noise.npy"})).squeeze()
    for path in Path().glob("*.np?"):
        path.unlink()
    found = oodsweep.scores(run="out", detector="ed")
    distances = cdist(np.vstack([ROWS[TEST][IS_KNOWN], NOISE, ROWS[TEST][~IS_KNOWN]]), MEANS)
    np.testing.assert_allclose(found.score, distances.min(axis=1))
    np.testing.assert_array_equal(found.nearest_class, distances.argmin(axis=1))
    assert found.set.values.tolist() == ["known"] * IS_KNOWN.sum() + ["noise"] * 70 + ["held_out"] * (~IS_KNOWN).sum()
    assert found.file_row.values.tolist() == [*np.flatnonzero(IS_KNOWN), *range(70), *np.flatnonzero(~IS_KNOWN)]
    assert found.label[found.set == "known"].values.tolist() == LABELS[TEST][IS_KNOWN].tolist()
    np.testing.assert_array_equal(found.threshold, ds.overall_threshold.sel(detector="ed", unknown_set="noise"))


def test_a_detection_run_gives_its_scores_too(sweep):
    sweep({"n": 30, "d": 3, "h": [1, 2], "detector": "ed"}, "out", settings={"n_test": 20})
    expected = oodsweep.scores(n=30, d=3, h=2, detector="ed", n_test=20)
    np.testing.assert_array_equal(oodsweep.scores(run="out", h=2).unknown, expected.unknown)
    with pytest.raises(oodsweep.InputError, match="a run of detection"):
        oodsweep.fitted("out", h=2)


@pytest.mark.parametrize(
    ("grid", "entries"),
    [
        ({"detector": "lof"}, {}),
        ({"detector": "irwd(n_proj=30)", "seed": 4, "n": 40, "contamination": 0.1}, {}),
        ({"detector": "mdp", "transform": "pca(6)"}, {"unknown_labels": 2}),
        ({"detector": "deep_knn(k=3)", "transform": "random_projection(8)", "seed": 1}, {}),
        ({"detector": "energy", "transform": "standardize"}, {"head": "probe"}),
        ({"detector": "sklearn.ensemble:IsolationForest(n_estimators=5)", "seed": 2}, {}),
        ({"detector": "subspace", "sampling": "mean", "samples": 3}, {"known": "sampled.npz"}),
    ],
)
def test_score_repeats_the_runs_scores_and_decisions(sweep, cli, grid, entries):
    cell = sweep(grid, "out", **tables(**entries)).squeeze().sel(calibration="loo", tpr=0.95)
    cli(f"score out {entries.get('known', 'pca-test.npz')} --out rows.csv")
    stored = oodsweep.scores(run="out")
    rows = pd.read_csv("rows.csv")
    assert rows.columns.tolist() == ["row", "score", "nearest_class", "p_value", "accepted"]
    rows = rows.set_index("row").loc[stored.file_row]
    np.testing.assert_allclose(rows.score, stored.score, rtol=1e-6)
    np.testing.assert_array_equal(rows.nearest_class, stored.nearest_class)
    is_known = (stored.set == "known").values
    assert rows.accepted[is_known].mean() == cell.overall_sensitivity
    assert (~rows.accepted[~is_known]).mean() == cell.overall_specificity
    assert rows.p_value[rows.accepted].min() > 0.045
    assert rows.p_value[~rows.accepted].max() < 0.055


def test_fitted_takes_the_validation_threshold_and_the_lowest_rate_unless_told(sweep):
    grid = {"detector": ["ed", "knn(k=$k)"], "k": [2, 3], "transform": ["none", "pca(12)"]}
    ds = sweep(grid, "out", settings=VALIDATED, **tables(validation="validation.npz"))
    reference = cdist(VALIDATION, MEANS).min(axis=1)
    expected = cdist(NOISE, MEANS)
    for transform in grid["transform"]:  # a rotation changes no distance
        cell = {"detector": "ed", "k": 2, "transform": transform}
        limits = ds.overall_threshold.sel(cell).squeeze()
        detector = pickle.loads(pickle.dumps(oodsweep.fitted("out", **cell)))
        assert detector.threshold_ == limits.sel(calibration="validation", tpr=0.95)
        np.testing.assert_allclose(detector.outlierness(NOISE), expected.min(axis=1))
        np.testing.assert_array_equal(detector.nearest_class(NOISE), expected.argmin(axis=1))
        np.testing.assert_array_equal(detector.predict(NOISE) == 1, expected.min(axis=1) <= detector.threshold_)
        higher = (reference >= expected.min(axis=1)[:, None]).sum(axis=1)
        np.testing.assert_allclose(detector.p_values(NOISE), (1 + higher) / (1 + len(reference)))
        assert oodsweep.fitted("out", **cell, calibration="train", tpr=0.99).threshold_ == limits[0, 1]
    assert oodsweep.fitted("out", detector="knn", k=3, transform="none").k == 3


def test_a_given_head_needs_a_threshold_that_exists(sweep, cli):
    write_head()
    sweep({"detector": "she"}, "out", **tables(head="head.npz"))
    assert "validation file" in cli("score out noise.npy", expect=2)
    printed = cli("score out noise.npy --sel calibration=train")
    assert pd.read_csv(io.StringIO(printed), nrows=70).p_value.isna().all()


def test_classes_keep_their_names_and_stay_text_in_a_spreadsheet(sweep, cli):
    names = np.array(["-1", "=1+1", *"abcdef89"])
    for name, split in {"train": TRAIN, "test": TEST}.items():
        np.savez(f"pca-{name}.npz", ROWS[split], names[LABELS[split]])
    sweep({"detector": "ed"}, "out", **tables())
    assert oodsweep.fitted("out").nearest_class(MEANS).tolist() == names[:8].tolist()
    np.save("means.npy", MEANS[:3])
    cli("score out means.npy --out rows.csv")
    assert pd.read_csv("rows.csv").nearest_class.tolist() == ["-1", "'=1+1", "a"]


def test_a_model_that_would_not_be_the_runs_is_refused(sweep):
    Path("lab.py").write_text(
        "import numpy as np\n"
        "class Projection:\n"
        "    def fit(self, X): self.direction = np.random.default_rng().normal(size=X.shape[1])\n"
        "    def outlierness(self, Q): return Q @ self.direction\n"
    )
    sweep({"detector": ["ed", "lab.py:Projection"]}, "out", **tables())
    with pytest.raises(oodsweep.InputError, match="does not give the scores that the run stored"):
        oodsweep.fitted("out", detector="lab.py:Projection")
    np.savez("pca-train.npz", x=ROWS[TRAIN] + 1e-9, y=LABELS[TRAIN])
    with pytest.raises(oodsweep.InputError, match="a data file changed since the run"):
        oodsweep.fitted("out", detector="ed")


def test_bad_calls(sweep, cli):
    sweep({"detector": ["ed", "md", "msp"], "n": 12}, "out", **tables())
    for arguments, cause in {
        "noise.npy": "select a value of detector",
        "noise.npy -s detector=md": "this cell is undefined",
        "noise.npy -s detector=ed -s tpr=0.95,0.99": "one value of tpr",
        "noise.npy -s detector=ed -s calibration=validation": "unknown value of calibration",
        "pixels-test.npz -s detector=ed": "has 64 features",
        "noise.npy -s detector=ed -o rows.txt": "must end in .csv",
        "rows.csv -s detector=ed -o rows.csv": "would be overwritten",
        "absent.npy -s detector=ed": "absent.npy",
    }.items():
        assert cause in cli(f"score out {arguments}", expect=2)
