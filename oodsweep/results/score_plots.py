"""The figure of one cell's raw scores."""

import itertools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from sklearn import metrics

from oodsweep.results._drawing.styles import styles
from oodsweep.results._slices.selection import Selection, labels, select
from oodsweep.results._slices.summary import spell
from oodsweep.results.figures import Plot, paper_style

_SPLITS = {"train": "#777777", "loo": "#DDAA33", "known": "#004488", "unknown": "#BB5566"}


@paper_style
def score_plot(scores: xr.Dataset, *, sel: Selection | None = None) -> Plot:
    """Draw histograms and boxes of a cell's scores with its thresholds, and its ROC and precision-recall curves.

    `scores` is what `oodsweep.scores` returns. `sel` may choose the thresholds' `calibration` and `tpr`.
    """
    figure = Plot(figsize=(7.2, 4.6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[2.3, 1], wspace=0.03)[0]
    histogram, boxes = left.subplots(2, sharex=True, height_ratios=[2.8, 1])
    roc, precision_recall = right.subplots(2, gridspec_kw={"hspace": 0.08})

    finite = {name: scores[name].values[np.isfinite(scores[name].values)] for name in _SPLITS if name in scores}
    _distributions(histogram, boxes, {name: values for name, values in finite.items() if values.size})
    _thresholds(histogram, boxes, select(scores, sel)["threshold"].isel(tpr=0))
    histogram.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize=8, borderaxespad=0.2)

    detector = str(scores.attrs.get("detector", ""))
    color = styles(xr.DataArray([detector], name="detector"))[detector].color
    _curves(roc, precision_recall, scores["known"].values, scores["unknown"].values, color)
    cell = {name: labels(xr.DataArray([value]))[0] for name, value in scores.attrs.items()}
    figure.caption(spell(cell), "The curves take known as the positive class.")
    return figure


def _distributions(histogram: Axes, boxes: Axes, splits: dict[str, np.ndarray]) -> None:
    edges = np.histogram_bin_edges(np.concatenate(list(splits.values())), 60)
    for place, (name, values) in enumerate(splits.items()):
        color, shares = _SPLITS[name], np.histogram(values, edges)[0] / len(values)
        face = (color, 0 if name == "loo" else 0.3)  # loo lies on known, and two fills would muddy both
        histogram.stairs(shares, edges, fill=True, facecolor=face, edgecolor=color, linewidth=1, label=name)
        boxes.boxplot(
            values,
            positions=[-place],
            orientation="horizontal",
            tick_labels=[name],
            widths=0.6,
            patch_artist=True,
            boxprops={"facecolor": face, "edgecolor": color},
            whiskerprops={"color": color},
            capprops={"color": color},
            medianprops={"color": color, "linewidth": 1.5},
            flierprops={"marker": ".", "markersize": 2, "markeredgecolor": color},
        )
    histogram.set(ylabel="Share of rows")
    boxes.set(xlabel="Outlierness")
    boxes.yaxis.grid(False)


def _thresholds(histogram: Axes, boxes: Axes, thresholds: xr.DataArray) -> None:
    dashes = itertools.cycle(["--", ":", "-."])
    for name, value, dash in zip(labels(thresholds["calibration"]), thresholds.values, dashes, strict=False):
        if np.isfinite(value):
            label = f"{name} threshold, TPR {thresholds['tpr'].item():g}"
            for ax in (histogram, boxes):
                ax.axvline(value, color="black", linestyle=dash, linewidth=1, label=label)


def _curves(roc: Axes, precision_recall: Axes, known: np.ndarray, unknown: np.ndarray, color: str) -> None:
    truth = np.repeat([True, False], [len(known), len(unknown)])
    inlierness = -np.concatenate([known, unknown])
    fpr, tpr, _ = metrics.roc_curve(truth, inlierness)
    precision, recall, _ = metrics.precision_recall_curve(truth, inlierness)

    roc.plot(fpr, tpr, color=color)
    roc.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
    roc.set(xlabel="False positive rate", ylabel="True positive rate", title=f"AUROC {metrics.auc(fpr, tpr):.3f}")
    precision_recall.plot(recall, precision, color=color, drawstyle="steps-post")
    precision_recall.plot([0, 1], [truth.mean()] * 2, color="0.7", linewidth=0.8)
    aupr = metrics.average_precision_score(truth, inlierness)
    precision_recall.set(xlabel="Recall", ylabel="Precision", title=f"AUPR {aupr:.3f}")
    for ax in (roc, precision_recall):
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
