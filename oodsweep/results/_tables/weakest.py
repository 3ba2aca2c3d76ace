"""The classes that an overall figure hides."""

import numpy as np

from oodsweep.results._slices import Gap, Summary
from oodsweep.results._slices.labels import labels
from oodsweep.results._tables.formats import aligned
from oodsweep.results._tables.layout import by_row, filled_rows, stub, words

_NAMED = 5


def weakest_classes(classes: Summary, rows: list[str]) -> list[str]:
    """List each row's three weakest classes, from a summary over `rows` and `label`."""
    names = labels(classes.mean["label"])
    filled = filled_rows(classes, rows)
    means = by_row(classes.mean, rows)[filled]
    partial = by_row(classes.partial, rows)[filled]
    order = np.argsort(means * (classes.direction or 1), kind="stable")

    def entry(row: int, position: int) -> str:
        if np.isnan(means[row, position]):
            return ""
        number, _ = classes.digits(means[row, position])
        return f"{names[position]}: {number}{'*' if partial[row, position] else ''}"

    headings = [f"weakest class by {classes.metric}", "second", "third"]
    columns = [
        words(heading, [entry(row, position) for row, position in enumerate(positions)])
        for heading, positions in zip(headings, order.T, strict=False)
    ]
    return aligned([*stub(classes, rows), *columns])


def undefined_classes(classes: Summary, rows: list[str]) -> list[str]:
    """Name the classes that leave an overall figure without a value."""
    undefined = (classes.gap == Gap.UNDEFINED) & classes.mean.notnull().any("label")
    names = labels(classes.mean["label"][by_row(undefined, rows).any(axis=0)])
    if not names:
        return []
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"An overall figure needs every class, and a detector is undefined on: {', '.join(names[:_NAMED])}{more}."]
