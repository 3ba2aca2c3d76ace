"""A study's cells: the value of every axis in each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oodsweep._core.expressions import Expression
from oodsweep.errors import InputError
from oodsweep.sweep.axes.columns import Column, Mask, Space, dims_of, points
from oodsweep.sweep.axes.entries import Entry, read_dimension
from oodsweep.sweep.axes.kinds import Holds
from oodsweep.sweep.axes.ranges import Range
from oodsweep.sweep.axes.templates import Template, find_axes
from oodsweep.sweep.axes.ties import Tie, in_order

MAX_FILLED = 100_000
"""The labels that one template may stand for. Each is parsed and checked, as if it had been typed."""


class Cells:
    """The cells of a grid.

    Parameters
    ----------
    entries : dict of Entry
        Its axes.
    only : dict, optional
        The one label to keep of each axis of labels.

    Attributes
    ----------
    entries : dict of Entry
    referable : list of str
        The axes that a `$name` may stand for.
    space : Space
    columns : dict of Column
        Those of all axes, with each `Template` as it stands.
    ties : dict of Tie
    """

    def __init__(self, entries: dict[str, Entry], only: Mapping[str, Any] | None = None) -> None:
        self.entries = entries
        self.referable = [name for name, entry in entries.items() if entry.axis.holds is not Holds.LABELS]
        expressions = {name: given for name, (_, given) in entries.items() if isinstance(given, Expression)}
        references = {
            name: find_axes(expression.names, self.referable, f'{name} = "{expression}"')
            for name, expression in expressions.items()
        }
        order = in_order(references)

        dimensions = {}
        for name, (axis, given) in entries.items():
            if isinstance(given, Expression):
                continue
            # Other labels are not even read, since they may name code or files that are not at hand.
            kept = [only[name]] if only and axis.holds is Holds.LABELS else given
            dimensions[name] = read_dimension(name, axis, kept, self.referable)
        self.space = Space({name: dimension.labels for name, dimension in dimensions.items()})
        self.columns = {name: self.space.column(values, [name]) for name, (_, values) in dimensions.items()}

        self.ties: dict[str, Tie] = {}
        for name in order:
            inputs = self.inputs(references[name])
            self.ties[name] = Tie(name, entries[name].axis, expressions[name], inputs, self.space)
            self.columns[name] = self.ties[name].column

    def inputs(self, axes: Mapping[str, str]) -> dict[str, Column]:
        """Return the column behind each `$name`, given the `axes` that they refer to."""
        return {name: self.columns[axis] for name, axis in axes.items()}

    def as_table(self) -> dict[str, Any]:
        """Return a `[grid]` of these cells in plain values."""
        grid: dict[str, Any] = {}
        for name, (axis, given) in self.entries.items():
            if isinstance(given, Expression):
                grid[name] = given.text
            elif isinstance(given, Range):
                grid[name] = given.as_table()
            else:
                grid[name] = self.space.labels[name] if axis.holds is Holds.LABELS else self.columns[name].values
        return grid

    def filled(self, name: str, cells: Mask) -> Column:
        """Return the values of the axis `name`, with its labels filled in for these `cells`."""
        column = self.columns[name]
        templates = dict(self.templates(name))
        if not templates:
            return column
        dims = column.dims | dims_of(self.columns[axis] for each in templates.values() for axis in each.axes.values())
        values = list(column.values)
        index = np.broadcast_to(column.place_of, self.space.shape(dims)).copy()
        number_of: dict[str, int] = {}
        for place, template in templates.items():
            inputs = self.inputs(template.axes)
            own_dims = column.dims | dims_of(inputs.values())
            chosen = self.space.project(cells, own_dims) & (column.place_of == place)
            self.space.check_count(int(chosen.sum()), own_dims, MAX_FILLED)
            places = []
            for number, point in enumerate(points(inputs, chosen)):
                try:
                    text = template.fill(point)
                    if text not in number_of:
                        number_of[text] = len(values)
                        values.append(self.entries[name].axis.parse(text).value)
                except InputError as error:
                    raise InputError(f"at {self.space.name_place(chosen, number, own_dims)}: {error}") from None
                places.append(number_of[text])
            found = np.zeros(chosen.shape, np.int32)
            found[chosen] = places
            np.copyto(index, found, where=chosen)
        return Column(values, index, dims)

    def templates(self, name: str) -> Iterator[tuple[int, Template]]:
        """Yield the place and the template of each label of the axis `name` that has gaps."""
        if self.entries[name].axis.holds is Holds.LABELS:
            for place, value in enumerate(self.columns[name].values):
                if isinstance(value, Template):
                    yield place, value
