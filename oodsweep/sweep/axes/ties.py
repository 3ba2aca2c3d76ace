"""Tied axes: those whose value in a cell is computed from its other axes."""

import graphlib
import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from oodsweep._core.expressions import Expression, Number, exact
from oodsweep.errors import InputError
from oodsweep.results.store.layout import Coordinate
from oodsweep.sweep.axes.columns import Column, Mask, Space, dims_of, points
from oodsweep.sweep.axes.kinds import INT64, Axis, Holds


def in_order(references: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Sort tied axes so that each follows those that it uses; `references` has the axis behind each of its names."""
    graph = {name: axes.values() for name, axes in references.items()}
    try:
        return [name for name in graphlib.TopologicalSorter(graph).static_order() if name in graph]
    except graphlib.CycleError as error:
        cycle = ", which needs ".join(reversed(error.args[1]))
        raise InputError(f"the tied axes form a cycle: {cycle}") from None


class Tie:
    """A tied axis. Exclusions may depend on it, so a fault counts only in `check`, once those are known.

    Parameters
    ----------
    name : str
    axis : Axis
    expression : Expression
    inputs : dict of Column
        What each of its names refers to.
    space : Space

    Attributes
    ----------
    column : Column
        Its values, which are NaN where the expression has none.
    """

    def __init__(self, name: str, axis: Axis, expression: Expression, inputs: dict[str, Column], space: Space) -> None:
        self._name = name
        self._axis = axis
        self._expression = expression
        self._inputs = inputs
        self._space = space
        dims = dims_of(inputs.values())
        values = [self._value_or_nan(point) for point in points(inputs, space.everywhere(dims))]
        if axis.holds is Holds.PLAIN_VALUES:
            values = _of_one_type(values)
        self.column = space.column(values, dims)

    def _value(self, point: dict[str, Any]) -> float:
        number = exact(self._expression.evaluate(point))
        is_whole = isinstance(number, int) or self._axis.holds is Holds.WHOLE_NUMBERS
        if is_whole and not INT64.start <= number < INT64.stop:
            raise InputError("it overflows")
        if not math.isfinite(number):
            raise InputError("it is not finite")
        match self._axis.holds:
            case Holds.WHOLE_NUMBERS:
                return round(number)
            case Holds.SHARES:
                return _never_below(number)
            case Holds.PLAIN_VALUES if isinstance(number, int):
                return number
        return float(number) + 0  # -0.0 becomes 0.0

    def _value_or_nan(self, point: dict[str, Any]) -> float:
        with suppress(InputError):
            return self._value(point)
        return math.nan

    def check(self, cells: Mask) -> None:
        """Raise `InputError` for the first of these `cells` in which it has no value, or one that the axis refuses."""
        chosen = self._space.project(cells, self.column.dims)
        accepted = set()
        places = zip(self.column.place_of[chosen].tolist(), points(self._inputs, chosen), strict=True)
        for number, (place, point) in enumerate(places):
            if self.column.values[place] in accepted:
                continue
            try:
                self._axis.parse(self._value(point))
            except InputError as error:
                cell = self._space.name_place(chosen, number, self.column.dims)
                raise InputError(f'{self._name} = "{self._expression}" at {cell}: {error}') from None
            accepted.add(self.column.values[place])

    def coordinate(self) -> Coordinate:
        """Return its labels for the dataset."""
        dims = [dim for dim in self._space.labels if dim in self.column.dims]
        shape = [len(self._space.labels[dim]) for dim in dims]
        return Coordinate(dims, np.reshape(self.column.values, shape).tolist())


def _never_below(number: Number) -> float:
    """Round a share so that its decimal is not below it: a third of 3 columns has to be 1, and not 0.999."""
    nearest = float(number) + 0
    if isinstance(number, Fraction) and exact(nearest) < number:
        return math.nextafter(nearest, math.inf)
    return nearest


def _of_one_type(values: list[float]) -> list[float]:
    """Make integers of the values if all are whole, since a count is what a function will want; otherwise floats."""
    if all(isinstance(v, int) or math.isnan(v) or (v.is_integer() and abs(v) <= 2**53) for v in values):
        return [value if math.isnan(value) else int(value) for value in values]
    return list(map(float, values))
