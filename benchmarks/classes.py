"""Race the features experiment on 1,000 classes against a per-class loop, which is timed on a sample of the classes."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from baseline import evaluate
from joblib import Parallel, delayed
from measuring import header, oodsweep, row
from peers import PLAIN
from scipy.spatial.distance import cdist

from oodsweep import open_results

ROWS = 300  # of each class
KNOWN = 10  # of each class
D = 512
UNKNOWN = 10_000
SAMPLE = 40
STUDY = """experiment = "features"
grid.detector = ["ed", "sed", "knn", "lof", "mdp"]
data.random = { train = "train.npz", known = "known.npz", unknown = "unknown.npy" }
"""


def whiten(train, sets):
    """Do the part of mdp that all classes share."""
    centred = (train - train.mean(axis=1, keepdims=True)).reshape(-1, D).astype(float)
    root = np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(centred))).T
    return root, [rows @ root for rows in sets]


def one_class(label, train, sets, root, white):
    """Score all test rows, since the overall figures need them, and evaluate the class."""
    train = train.astype(float)
    own = slice(label * KNOWN, (label + 1) * KNOWN)
    scores = [list(map(PLAIN[name](train), [train, *sets])) for name in ("ed", "sed", "knn", "lof")]
    scores.append([cdist([train.mean(axis=0) @ root], rows)[0] for rows in [train @ root, *white]])
    return [evaluate(fitted, known[own], unknown)["auroc"] for fitted, known, unknown in scores]


def main(folder, classes):
    rng = np.random.default_rng(0)
    means = 0.3 * rng.standard_normal((classes, 1, D), np.float32)
    train, known = (means + rng.standard_normal((classes, n, D), np.float32) for n in (ROWS, KNOWN))
    for name, rows in {"train": train, "known": known}.items():
        np.savez(folder / name, rows.reshape(-1, D), np.repeat(np.arange(classes), rows.shape[1]))
    unknown = rng.standard_normal((UNKNOWN, D), np.float32)
    np.save(folder / "unknown", unknown)
    (folder / "study.toml").write_text(STUDY)
    ours = oodsweep("run", folder / "study.toml", "--out", folder / "run")

    sets = [known.reshape(-1, D).astype(float), unknown.astype(float)]
    start = time.perf_counter()
    shared = whiten(train, sets)
    theirs = time.perf_counter() - start
    with Parallel(n_jobs=-1) as parallel:
        for count in (4, SAMPLE):  # the first round starts the processes
            start = time.perf_counter()
            aurocs = parallel(delayed(one_class)(label, train[label], sets, *shared) for label in range(count))
    theirs += (time.perf_counter() - start) * classes / SAMPLE
    gap = abs(open_results(folder / "run").auroc.squeeze().values.T[:SAMPLE] - aurocs).max()
    header("ours", "largest process", "loop", "ratio", "largest gap in AUROC")
    ratio = f"{theirs / ours.seconds:.1f}x"
    row(f"{ours.seconds:.0f} s", f"{ours.peak_bytes / 1e9:.2f} GB", f"{theirs:.0f} s", ratio, f"{gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=1000, help=f"at least {SAMPLE}")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().classes)
