"""Redraw the pictures of docs/plots.md. The report's screenshot needs playwright, and chromium on PATH."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import oodsweep
from oodsweep.results.plots import classes, heatmap, trend
from oodsweep.results.report import report
from oodsweep.results.score_plots import score_plot

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "img"
DETECTION = {
    "n": 500,
    "d": [10, 25, 50, 100, 250, 500],
    "h": [1, 2, 4, 8, 16],
    "seed": [0, 1, 2, 3, 4],
    "detector": ["ed", "md", "knn", "lof", "irwd"],
}


def digits_study(folder: Path) -> dict:
    """Save scikit-learn's digits as pixels and as principal components, and hold out 8 and 9."""
    pixels, labels = load_digits(return_X_y=True)
    splits = {"train": slice(0, None, 2), "known": slice(1, None, 2)}
    fitted = PCA(16, random_state=0).fit(pixels[splits["train"]][labels[splits["train"]] < 8])
    data = {}
    for name, features in {"pixels": pixels, "pca16": fitted.transform(pixels)}.items():
        paths = {split: str(folder / f"{name}-{split}.npz") for split in splits}
        for split, rows in splits.items():
            np.savez(paths[split], features=features[rows], labels=labels[rows])
        data[name] = paths | {"unknown_labels": [8, 9]}
    grid = {"representation": list(data), "detector": ["ed", "sed", "knn", "lof"]}
    return {"experiment": "features", "grid": grid, "data": data}


def screenshot(page_file: Path, image: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 690})
        page.goto(page_file.as_uri())
        page.wait_for_selector("#chart .xtitle")
        page.screenshot(path=image)


def main(folder: Path) -> None:
    ds = oodsweep.run({"grid": DETECTION}, out=folder / "detection")
    figures = {
        "trend": trend(ds, "sensitivity", x="d", panels="calibration", sel={"h": 8, "tpr": 0.95}),
        "heatmap": heatmap(ds, x="d", y="h", sel={"detector": ["knn", "md"]}),
        "scores": score_plot(oodsweep.scores(n=500, d=250, h=8, detector="md")),
        "classes": classes(oodsweep.run(digits_study(folder), out=folder / "digits")),
    }
    for name, figure in figures.items():
        figure.save(IMAGES / f"{name}.png", dpi=120)
    report(ds, folder / "report.html", title="gallery")
    screenshot(folder / "report.html", IMAGES / "report.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
