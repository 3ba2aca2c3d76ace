"""Race a whole run of the detectors that use a head, deep_knn, mdp and rmd against pytorch-ood's fitting and scoring.

Ours also reads the files, calibrates, and evaluates each class. Needs the extra peers.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import header, oodsweep, row
from peers import PYTORCH_OOD, pytorch_ood
from sklearn.metrics import roc_auc_score

from oodsweep import open_results

D = 512
CLASSES = 200
STUDY = f"""experiment = "features"
grid.detector = {json.dumps(list(PYTORCH_OOD))}
data.random = {{ train = "train.npz", known = "known.npz", unknown = "unknown.npz", head = "head.npz" }}
"""


def draw(rng, centres, count):
    """Return rows like a network's after its last ReLU, and their classes."""
    classes = np.arange(count) % len(centres)
    return np.maximum(centres[classes] + rng.standard_normal((count, D), np.float32), 0), classes


def race_theirs(train, classes, head, test):
    """Yield each detector's label, the seconds of its fitting and scoring, and its scores."""
    pytorch_ood("msp", train, classes, head)  # its imports are not timed
    for label in PYTORCH_OOD:
        start = time.perf_counter()
        scores = pytorch_ood(label, train, classes, head)(test)
        yield label, time.perf_counter() - start, scores


def write_study(folder, rows):
    """Write the study and its files, and return the arguments of `race_theirs`."""
    rng = np.random.default_rng(0)
    centres = 0.25 * rng.standard_normal((2 * CLASSES, D), np.float32)
    train, classes = draw(rng, centres[:CLASSES], rows)
    known, known_classes = draw(rng, centres[:CLASSES], rows // 5)
    unknown, _ = draw(rng, centres[CLASSES:], rows // 5)
    weight = centres[:CLASSES] / 2
    bias = -weight @ train.mean(axis=0)
    np.savez(folder / "train", train, classes)
    np.savez(folder / "known", known, known_classes)
    np.savez(folder / "unknown", unknown)
    np.savez(folder / "head", weight=weight, bias=bias)
    (folder / "study.toml").write_text(STUDY)
    return train, classes, (weight, bias), np.concatenate([known, unknown])


def main(folder, rows):
    arrays = write_study(folder, rows)
    ours = oodsweep("run", folder / "study.toml", "--out", folder / "run")
    results = open_results(folder / "run").squeeze()
    is_unknown = np.repeat([False, True], rows // 5)
    total = 0
    header("detector", "ours, on one core", "pytorch-ood", "AUROC", "gap")
    for label, seconds, scores in race_theirs(*arrays):
        total += seconds
        cell = results.sel(detector=label)
        auroc = cell.overall_auroc.item()
        gap = abs(auroc - roc_auc_score(is_unknown, scores))
        row(label, f"{cell.seconds.item():.2f} s", f"{seconds:.2f} s", f"{auroc:.4f}", f"{gap:.0e}")
    header("training rows", "our whole command", "pytorch-ood", "ratio")
    row(f"{rows:,}", f"{ours.seconds:.1f} s", f"{total:.1f} s", f"{total / ours.seconds:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="training rows; the test rows are two fifths as many")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().rows)
