"""Whole studies on users' files, against scikit-learn on the arrays that the files were made of."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.usefixtures("folder")

TRAIN, KNOWN, UNKNOWN = np.random.default_rng(0).standard_normal((3, 100, 4))
STUDY = """
experiment = "features"
[grid]
detector = "ed"
[data.noise]
train = %s
known = "known.csv"
unknown = "unknown.csv"
"""


@pytest.fixture
def _tables(folder):
    """Noise, whose class and row number alone tell the unknown rows from the others."""
    for at, (name, rows) in enumerate({"train": TRAIN, "known": KNOWN, "unknown": UNKNOWN}.items()):
        table = pd.DataFrame(rows, 100 * at + np.arange(100), list("abcd"))
        table.assign(ImageId=table.index, Class=50 * (at // 2)).to_csv(f"{name}.csv")


@pytest.mark.usefixtures("_tables")
def test_noise_scores_as_noise(sweep):
    train = {"path": "train.csv", "labels": "Class", "ignore": "ImageId"}
    data = {"noise": {"train": train, "known": "known.csv", "unknown": "unknown.csv"}}
    found = sweep({"detector": "ed"}, experiment="features", data=data)
    distances = np.linalg.norm(np.vstack([KNOWN, UNKNOWN]) - TRAIN.mean(axis=0), axis=1)
    assert found.overall_auroc.item() == pytest.approx(roc_auc_score(np.arange(200) >= 100, distances))


@pytest.mark.usefixtures("_tables")
def test_plan_asks_and_then_says_what_it_read(cli, folder):
    (folder / "study.toml").write_text(STUDY % '{ path = "train.csv", ignore = "ImageId" }')
    assert 'labels = "Class"' in " ".join(cli("plan study.toml", expect=2).split())
    (folder / "study.toml").write_text(STUDY % '{ path = "train.csv", ignore = "ImageId", labels = "Class" }')
    line = "known.csv: 100 rows, 4 features, 1 class in 'Class'; left out: the unnamed index, 'ImageId'"
    assert line in cli("plan study.toml")


def test_one_file_as_odds_ships_it(sweep):
    savemat("odds.mat", {"X": np.vstack([TRAIN, UNKNOWN[:20] + 20]), "y": (np.arange(120) >= 100)[:, None] * 1.0})
    data = {"odds": {"file": "odds.mat", "test_share": 0.3, "unknown_labels": [1]}}
    found = sweep({"detector": "knn", "seed": [0, 1]}, experiment="features", data=data).squeeze()
    assert found.overall_auroc.values.tolist() == [1, 1]
    assert found.class_rows.values.tolist() == [70, 70]
    assert len(set(found.class_variance.values.tolist())) == 2
