"""One cell's raw scores: their distributions, and the curves and thresholds that follow from them."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from sklearn import metrics

from oodsweep.results._drawing.page import clipped
from oodsweep.results._slices.labels import labels

_INLIERS = {"train": "#777777", "loo": "#DDAA33", "known": "#004488"}
_OUTLIERS = ("#BB5566", "#117733", "#EE7733", "#882255", "#44AA99", "#999933", "#AA4499", "#33BBEE")
_CALIBRATIONS = {"train": ("--", "s"), "loo": (":", "o"), "validation": ("-.", "^")}
_BEST: dict[str, Any] = {"color": "#CC3311", "marker": "*", "markersize": 9, "markeredgewidth": 0, "linewidth": 1}
_TIE = 1e-11  # as in a run: a score within rounding of the threshold is accepted


class Threshold(NamedTuple):
    """A calibrated threshold, and its look as a line and as a point."""

    name: str
    value: float
    look: dict[str, Any]


@dataclass(frozen=True)
class CellScores:
    """The scores of each split, and the thresholds at one TPR."""

    inliers: dict[str, np.ndarray]
    outliers: dict[str, np.ndarray]
    colors: dict[str, str]
    """Of each unknown set."""
    thresholds: list[Threshold]

    @classmethod
    def read(cls, scores: xr.Dataset, all_sets: list[str]) -> Self:
        """Take what `oodsweep.scores` returns, for a simulated cell or one of real features."""
        if "set" in scores.coords:
            sets = scores["set"].values
            outliers = {name: scores["score"].values[sets == name] for name in unknown_sets(scores)}
            inliers = {"known": scores["score"].values[sets == "known"]}
        else:
            outliers = {"unknown": scores["unknown"].values}
            inliers = {name: scores[name].values for name in _INLIERS if name in scores}
        finite = {name: values[np.isfinite(values)] for name, values in inliers.items()}
        limits = scores["threshold"].isel(tpr=0)
        thresholds = []
        for name, value in zip(labels(limits["calibration"]), limits.values, strict=True):
            dash, marker = _CALIBRATIONS[name]
            look = {"color": "black", "linewidth": 1, "linestyle": dash, "marker": marker, "markerfacecolor": "white"}
            thresholds.append(Threshold(f"{name} threshold, TPR {limits['tpr'].item():g}", value, look))
        return cls(
            inliers={name: values for name, values in finite.items() if values.size},
            outliers=outliers,
            colors=dict(zip(all_sets, itertools.cycle(_OUTLIERS))),
            thresholds=[threshold for threshold in thresholds if np.isfinite(threshold.value)],
        )

    def splits(self) -> list[tuple[str, np.ndarray, dict[str, Any]]]:
        """Return each split's name, scores and look."""
        # Fills that lie on each other would muddy all: loo lies on known, and unknown sets on one another.
        fill = 0.3 if len(self.outliers) == 1 else 0
        inliers = [
            (name, values, _area(_INLIERS[name], 0 if name == "loo" else 0.3)) for name, values in self.inliers.items()
        ]
        return inliers + [(name, values, _area(self.colors[name], fill)) for name, values in self.outliers.items()]

    def curve_color(self, unknown_set: str) -> str:
        """Return the colour of a set's ROC curve, which need not tell it from others if there are none."""
        return self.colors[unknown_set] if len(self.colors) > 1 else "0.25"

    def handles(self) -> dict[str, Artist]:
        """Return the legend's entries."""
        handles: dict[str, Artist] = {name: Patch(**look) for name, _, look in self.splits()}
        handles |= {threshold.name: Line2D([], [], **threshold.look) for threshold in self.thresholds}
        return handles | {"best threshold": Line2D([], [], **_BEST)}


def unknown_sets(scores: xr.Dataset) -> list[str]:
    """List the names of a cell's unknown sets."""
    if "set" not in scores.coords:
        return ["unknown"]
    return [name for name in dict.fromkeys(scores["set"].values.tolist()) if name != "known"]


def _area(color: str, fill: float) -> dict[str, Any]:
    return {"facecolor": (color, fill), "edgecolor": color}


def draw_distributions(histogram: Axes, boxes: Axes, cell: CellScores) -> None:
    """Draw each split as a histogram and as a box, with the calibrated thresholds across both."""
    splits = cell.splits()
    edges = np.histogram_bin_edges(np.concatenate([values for _, values, _ in splits]), 60)
    for place, (name, values, look) in enumerate(splits):
        shares = np.histogram(values, edges)[0] / len(values)
        histogram.stairs(shares, edges, fill=True, linewidth=1, **look)
        color = look["edgecolor"]
        boxes.boxplot(
            values,
            positions=[-place],
            orientation="horizontal",
            tick_labels=[clipped(name, 16)],
            widths=0.6,
            patch_artist=True,
            boxprops=dict(look),
            whiskerprops={"color": color},
            capprops={"color": color},
            medianprops={"color": color, "linewidth": 1.5},
            flierprops={"marker": ".", "markersize": 2, "markeredgecolor": color},
        )
    for threshold, ax in itertools.product(cell.thresholds, (histogram, boxes)):
        ax.axvline(threshold.value, **threshold.look | {"marker": ""})
    histogram.tick_params(labelbottom=False)
    histogram.set_ylabel("Share of rows")
    boxes.set_xlabel("Outlierness")
    boxes.yaxis.grid(False)


def draw_roc(roc: Axes, histogram: Axes, cell: CellScores) -> None:
    """Draw each unknown set's ROC curve, with the calibrated thresholds and the one nearest to the corner."""
    known = cell.inliers["known"]
    areas = []
    for name, unknown in cell.outliers.items():
        fpr, tpr, limits = metrics.roc_curve(*_truth_and_inlierness(known, unknown), drop_intermediate=False)
        areas.append(metrics.auc(fpr, tpr))
        roc.plot(fpr, tpr, color=cell.curve_color(name))
        best = 1 + np.argmin(np.hypot(fpr, 1 - tpr)[1:])  # the first point accepts nothing, and has no threshold
        roc.plot(fpr[best], tpr[best], **_BEST, clip_on=False, zorder=4, label="best threshold")
        if len(cell.outliers) == 1:
            histogram.vlines(
                -limits[best], 0, 1, _BEST["color"], linewidth=1, transform=histogram.get_xaxis_transform()
            )
        for threshold in cell.thresholds:
            limit = threshold.value + _TIE * abs(threshold.value)
            point = (np.mean(unknown <= limit), np.mean(known <= limit))
            roc.plot(*point, **threshold.look, markersize=4.5, clip_on=False, zorder=3, label=threshold.name)
    roc.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
    _unit_square(roc, "AUROC", areas, "False positive rate", "True positive rate")


def draw_precision_recall(ax: Axes, cell: CellScores) -> None:
    """Draw each unknown set's precision and recall."""
    areas = []
    for name, unknown in cell.outliers.items():
        truth, inlierness = _truth_and_inlierness(cell.inliers["known"], unknown)
        precision, recall, _ = metrics.precision_recall_curve(truth, inlierness)
        areas.append(metrics.average_precision_score(truth, inlierness))
        ax.plot(recall, precision, color=cell.curve_color(name), drawstyle="steps-post")
        ax.plot([0, 1], [truth.mean()] * 2, color="0.7", linewidth=0.8)
    _unit_square(ax, "AUPR", areas, "Recall", "Precision")


def _truth_and_inlierness(known: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat([True, False], [len(known), len(unknown)]), -np.concatenate([known, unknown])


def _unit_square(ax: Axes, metric: str, areas: list[float], x: str, y: str) -> None:
    extremes = dict.fromkeys(f"{area:.3f}" for area in (min(areas), max(areas)))
    ax.set(title=f"{metric} {' to '.join(extremes)}", xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
