"""Write summaries as CSV, a row for each number, with all its digits."""

import csv
import io

import numpy as np

from oodsweep.results._output import spreadsheet_text
from oodsweep.results._slices import Summary
from oodsweep.results._slices.labels import labels


def long_form(summaries: list[Summary]) -> str:
    """Write the pinned, shown, tied and tuned axes, and then `metric, mean, error, count`."""
    pinned = dict.fromkeys(axis for summary in summaries for axis in summary.pinned)
    first = summaries[0]
    tied = [name for name, axis in first.mean.coords.items() if axis.dims]
    shown = list(dict.fromkeys([*first.mean.dims, *tied]))

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(
        [*map(spreadsheet_text, map(str, [*pinned, *shown, *first.choices])), "metric", "mean", "error", "count"]
    )
    for summary in summaries:
        means = summary.mean
        names = [[summary.pinned.get(axis, "")] * means.size for axis in pinned]
        names += [labels(means[axis].broadcast_like(means).transpose(*means.dims)) for axis in shown]
        names += [labels(chosen) for chosen in summary.choices.values()]
        names.append([summary.metric] * means.size)
        numbers = [_numbers(array.values) for array in (means, summary.error, summary.count)]
        rows = zip(*(map(spreadsheet_text, column) for column in names), *numbers, strict=True)
        writer.writerows(row for row, on_grid in zip(rows, summary.on_grid.values.ravel(), strict=True) if on_grid)
    return file.getvalue().removesuffix("\n")


def _numbers(values: np.ndarray) -> list[str]:
    return ["" if np.isnan(value) else repr(value) for value in values.ravel().tolist()]
