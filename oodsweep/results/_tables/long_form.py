"""Write summaries as CSV, a row for each number, with all its digits."""

import csv
import io
import itertools

import numpy as np

from oodsweep.results._output import spreadsheet_text
from oodsweep.results._slices import Request, Summary, summarise
from oodsweep.results._slices.labels import labels


def long_form(request: Request, named: list[str]) -> str:
    """Write every axis that varies, the `named` ones innermost, and then `metric, mean, error, count`."""
    others = [axis for axis in request.axes if axis in request.varying_axes() or axis in request.baseline]
    summaries: list[Summary] = []
    for metric in request.metrics:
        own = [axis for axis in others if axis not in named and request.varies_along(metric, axis)]
        summaries += summarise(request, *own, *named, metrics=[metric])
    names = [_names(summary) for summary in summaries]
    axes = list(dict.fromkeys(axis for columns in names for axis in columns))

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*map(spreadsheet_text, axes), "metric", "mean", "error", "count"])
    for summary, columns in zip(summaries, names, strict=True):
        size = summary.mean.size
        texts = [*(columns.get(axis, [""] * size) for axis in axes), [summary.metric] * size]
        numbers = [_numbers(array.values) for array in (summary.mean, summary.error, summary.count)]
        rows = zip(*(map(spreadsheet_text, column) for column in texts), *numbers, strict=True)
        writer.writerows(itertools.compress(rows, summary.on_grid.values.ravel()))
    return file.getvalue().removesuffix("\n")


def _names(summary: Summary) -> dict[str, list[str]]:
    """Spell each entry's value of the shown, tied and tuned axes."""
    means = summary.mean
    axes = [*means.dims, *(name for name, axis in means.coords.items() if axis.dims)]
    names = {str(axis): labels(means[axis].broadcast_like(means).transpose(*means.dims)) for axis in axes}
    return names | {axis: labels(chosen) for axis, chosen in summary.choices.items()}


def _numbers(values: np.ndarray) -> list[str]:
    return ["" if np.isnan(value) else repr(value) for value in values.ravel().tolist()]
