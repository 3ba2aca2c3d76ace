"""Redraw the manual's pictures, and print the thesis's Table 4.1.

The energy plot needs the extra torch. The report's screenshot needs playwright, and chromium on PATH.
"""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier

import oodsweep
from oodsweep.generators.energy import energy_shares
from oodsweep.generators.subspaces import plain_features, train_network
from oodsweep.results.plots import classes, energy, heatmap, trend
from oodsweep.results.report import report
from oodsweep.results.score_plots import score_panels, score_plot
from oodsweep.results.tables import show

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "img"
DETECTION = {
    "n": 500,
    "d": [10, 25, 50, 100, 250, 500],
    "h": [1, 2, 4, 8, 16],
    "seed": [0, 1, 2, 3, 4],
    "detector": ["ed", "md", "knn", "lof", "irwd"],
}
HELD_OUT = [8, 9]
QUESTIONS = ("neighbours", "crossover", "contamination")


def digits() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return scikit-learn's digits as pixels and as principal components of the even rows of known classes."""
    pixels, labels = load_digits(return_X_y=True)
    known = ~np.isin(labels[::2], HELD_OUT)
    components = PCA(16, random_state=0).fit(pixels[::2][known]).transform(pixels)
    return {"pixels": pixels, "pca16": components}, labels


def digits_study(folder: Path) -> dict:
    """Train on the even rows, test on the odd ones, and make each held-out digit an unknown set."""
    representations, labels = digits()
    is_even = np.arange(len(labels)) % 2 == 0
    is_known = ~np.isin(labels, HELD_OUT)
    splits = {"train": is_known & is_even, "known": is_known & ~is_even, "eights": labels == 8, "nines": labels == 9}
    data = {}
    for name, features in representations.items():
        paths = {split: str(folder / f"{name}-{split}.npz") for split in splits}
        for split, rows in splits.items():
            np.savez(paths[split], features=features[rows], labels=labels[rows])
        unknown = {split: paths[split] for split in ("eights", "nines")}
        data[name] = {"train": paths["train"], "known": paths["known"], "unknown": unknown}
    grid = {"representation": list(data), "detector": ["knn", "lof", "md", "mdp", "sed"]}
    return {"experiment": "features", "grid": grid, "data": data}


def spectra() -> dict[str, dict[str, np.ndarray]]:
    """Give the digits' energy shares as pixels, and after training without and with the subspace paper's head."""
    pixels, labels = load_digits(return_X_y=True)
    softmax = MLPClassifier((256, 64), random_state=0).fit(pixels, labels)
    hidden = pixels
    for weights, bias in zip(softmax.coefs_[:-1], softmax.intercepts_[:-1], strict=True):
        hidden = np.maximum(hidden @ weights + bias, 0)
    trained = plain_features(train_network(pixels, labels), pixels)
    features = {"pixels": pixels, "softmax training": hidden, "subspace training": trained}
    return {name: energy_shares(rows, labels) for name, rows in features.items()}


def screenshot(page_file: Path, image: Path) -> None:
    """Take a picture of a report in Chromium."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1050, "height": 920})
        page.goto(page_file.as_uri())
        page.wait_for_selector("#chart .xtitle")
        page.screenshot(path=image)


def main(folder: Path) -> None:
    """Run the studies in a scratch folder, and save the pictures."""
    detection = oodsweep.run({"grid": DETECTION}, out=folder / "detection")
    features = oodsweep.run(digits_study(folder), out=folder / "digits")
    scores = partial(oodsweep.scores, run=folder / "detection")
    cell = {"d": 250, "h": 8, "seed": 0, "detector": "ed,md,knn,lof"}
    figures = {
        "trend": trend(detection, "sensitivity", x="d", panels="calibration", sel={"h": 8, "tpr": 0.95}),
        "versus": trend(detection, ["auroc", "fpr95_in"], x="d", sel={"h": 4}, versus="detector=md", error="ci95"),
        "heatmap": heatmap(detection, x="d", y="h", sel={"detector": ["knn", "md"]}),
        "scores": score_plot(oodsweep.scores(n=500, d=250, h=8, detector="md")),
        "score-panels": score_panels(detection, scores, panels="detector", sel=cell),
        "classes": classes(features),
        "energy": energy(spectra()),
    }
    for name in QUESTIONS:
        answer = oodsweep.run(name, out=folder / name)
        figures[name] = trend(answer, **json.loads(answer.attrs["study"])["plot"])
    for name, figure in figures.items():
        figure.save(IMAGES / f"{name}.png", dpi=120)
    report(detection, folder / "report.html", title="gallery")
    screenshot(folder / "report.html", IMAGES / "report.png")
    print(show(features, "auroc", rows=["unknown_set", "detector"], columns="representation", mean="label"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
