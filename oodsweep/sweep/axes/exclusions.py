"""Find the cells that a study's `[[exclude]]` rules leave out."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.parsing import check_value, listed, spelt_as, table
from oodsweep.errors import InputError
from oodsweep.sweep.axes.cells import Cells
from oodsweep.sweep.axes.columns import Mask, dims_of, points
from oodsweep.sweep.axes.kinds import Holds
from oodsweep.sweep.axes.templates import Template


def find_excluded(rules: Any, cells: Cells) -> Mask:
    """Mark those of the `cells` that match every condition of one of the `rules`."""
    excluded = np.zeros(cells.space.shape(cells.space.labels), bool)
    for rule in listed(rules):
        conditions = table(rule, "[[exclude]]", cells.entries)
        if not conditions:
            raise InputError("an [[exclude]] rule has no condition, so it would leave out every cell")
        matched: Mask = np.ones((), bool)
        for name, condition in conditions.items():
            matched = matched & _matching(name, condition, cells)
        excluded |= matched
    return excluded


def _matching(name: str, condition: Any, cells: Cells) -> Mask:
    axis = cells.entries[name].axis
    column = cells.columns[name]
    if isinstance(condition, Mapping):
        return _within(name, condition, _as_numbers(column.values))[column.place_of]
    if axis.holds is Holds.LABELS:
        matched: Mask = np.zeros((), bool)
        for written in listed(condition):
            matched = matched | _matching_label(name, written, cells)
        return matched
    wanted = [axis.parse(written).value for written in listed(condition)]
    if name in cells.ties:  # a share may have been rounded up by its last digit
        numbers = _as_numbers(column.values)
        close = [np.abs(numbers - each) <= np.spacing(abs(each)) for each in _as_numbers(wanted) if np.isfinite(each)]
        return np.any([np.zeros(len(numbers), bool), *close], axis=0)[column.place_of]
    labels = cells.space.labels[name]
    if isinstance(labels[0], str):
        texts = set(map(str, wanted))
        variants = texts - set(labels)
        found = (label in texts or label.partition("(")[0] in variants for label in labels)
    else:
        found = map(set(wanted).__contains__, labels)  # type: ignore[assignment]
    return np.fromiter(found, bool, len(labels))[column.place_of]


def _as_numbers(values: list[Any]) -> NDArray[np.float64]:
    """Return an array with NaN for whatever is not a number."""
    numbers = (
        value if type(value) is float or (type(value) is int and abs(value) < 1e308) else math.nan for value in values
    )
    return np.fromiter(numbers, float, len(values))


def _within(name: str, condition: Mapping[str, Any], numbers: NDArray[np.float64]) -> Mask:
    where = f"[[exclude]] {name}"
    bounds = table(condition, where, ("min", "max"))
    if not bounds or np.isnan(numbers).all():
        raise InputError(f"{where}: give a value, a list or, for numbers, {{ min = ..., max = ... }}")
    bounds = {end: check_value(f"{where}: {end}", value, float) for end, value in bounds.items()}
    return (bounds.get("min", -math.inf) <= numbers) & (numbers <= bounds.get("max", math.inf))


def _matching_label(name: str, written: Any, cells: Cells) -> Mask:
    column = cells.columns[name]
    labels = cells.space.labels[name]
    template = Template.find(written, cells.referable)
    if template:
        return np.array([value == template for value in column.values])[column.place_of]

    # A bare name that is not itself in the grid stands for all its variants. It may be no valid label by itself.
    names = [label.partition("(")[0] for label in labels]
    bare_name = spelt_as(written, names) if isinstance(written, str) else None
    if bare_name and bare_name not in labels:
        return np.equal(names, bare_name)[column.place_of]

    wanted = cells.entries[name].axis.parse(written)
    if wanted.label in names and wanted.label not in labels:  # another spelling of such a name
        return np.equal(names, wanted.label)[column.place_of]
    found = [label == wanted.label or value == wanted.value for label, value in zip(labels, column.values, strict=True)]
    matched = np.array(found)[column.place_of]
    for place, template in cells.templates(name):
        if not found[place] and names[place] == str(wanted.label).partition("(")[0]:
            matched = matched | ((column.place_of == place) & _fills_to(name, template, wanted.value, cells))
    return matched


def _fills_to(name: str, template: Template, wanted: Any, cells: Cells) -> Mask:
    """Mark where a template is filled in to the wanted value, as `knn(k=$k)` is to `knn(k=5)`."""
    inputs = cells.inputs(template.axes)
    everywhere = cells.space.everywhere(dims_of(inputs.values()))
    matched = np.zeros(everywhere.shape, bool)
    for number, point in enumerate(points(inputs, everywhere)):
        with suppress(InputError):  # that is reported later, unless another rule excludes the cell
            matched.flat[number] = cells.entries[name].axis.parse(template.fill(point)).value == wanted
    return matched
