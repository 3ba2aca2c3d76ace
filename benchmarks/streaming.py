"""Run deep_knn, vim and mdp on memory-mapped float16 rows as many as ImageNet's, and report the largest process."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import header, oodsweep, row

from oodsweep import open_results, plan

D = 512
CLASSES = 1000
BLOCK = 10_000
STUDY = """experiment = "features"
grid.detector = ["deep_knn", "vim", "mdp"]
settings.calibration_rows = {calibration_rows}

[data.random]
train = {{ path = "train.npy", labels = "labels.npy" }}
known = "known.npz"
unknown = "unknown.npy"
head = "head.npz"
"""


def draw(rng, centres, classes):
    return (centres[classes] + rng.standard_normal((len(classes), D), np.float32)).astype(np.float16)


def write_study(folder, rows, scored):
    rng = np.random.default_rng(0)
    centres = 0.25 * rng.standard_normal((2 * CLASSES, D), np.float32)
    classes = np.arange(rows) % CLASSES
    train = np.lib.format.open_memmap(folder / "train.npy", "w+", np.float16, (rows, D))
    for start in range(0, rows, BLOCK):
        train[start : start + BLOCK] = draw(rng, centres, classes[start : start + BLOCK])
    train.flush()
    tested = np.arange(scored // 3) % CLASSES
    np.save(folder / "labels", classes)
    np.savez(folder / "known", draw(rng, centres, tested), tested)
    np.save(folder / "unknown", draw(rng, centres, tested + CLASSES))
    np.savez(folder / "head", weight=centres[:CLASSES], bias=np.zeros(CLASSES))
    (folder / "study.toml").write_text(STUDY.format(calibration_rows=scored // 3))
    return folder / "study.toml"


def main(folder, rows, scored):
    study = write_study(folder, rows, scored)
    planned = plan(study, folder / "run")
    usage = oodsweep("run", study, "--out", folder / "run")
    results = open_results(folder / "run").squeeze()
    header("training rows", "scored rows", "tasks", "time", "largest process", "planned")
    sizes = [f"{size / 1e9:.2f} GB" for size in (usage.peak_bytes, planned["peak_bytes"])]
    row(f"{rows:,}", f"{scored:,}", planned["tasks"], f"{usage.seconds:.0f} s", *sizes)
    header("detector", "on one core", "AUROC")
    for label, cell in results.groupby("detector"):
        row(label, f"{cell.seconds.item():.0f} s", f"{cell.overall_auroc.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_280_000, help="training rows")
    parser.add_argument("--scored", type=int, default=6000, help="a third each of known, unknown and calibration rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.rows, options.scored)
