"""Read a study's `[grid]`: which axes it has, which of them are tied, and the values of the others."""

import itertools
import math
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from oodsweep._core.expressions import REFERENCE, Expression
from oodsweep._core.parsing import listed, spelt_as, table
from oodsweep.errors import InputError, unknown_name
from oodsweep.sweep.axes.kinds import INT64, Axis, Holds, value_axis
from oodsweep.sweep.axes.ranges import Range, read_range
from oodsweep.sweep.axes.templates import Template

MAX_CELLS = 20_000_000
MAX_DIMENSIONS = 56  # NumPy's arrays have up to 64, and the variables add theirs


class Entry(NamedTuple):
    """An axis, and what the study gives it.

    Parameters
    ----------
    axis : Axis
    given : list, Range or Expression
        The last for a tied axis.
    """

    axis: Axis
    given: list[Any] | Range | Expression


class Dimension(NamedTuple):
    """An axis that is not tied.

    Parameters
    ----------
    labels : list
        Its coordinates in the dataset.
    values : list
        What the experiment gets for each, or a `Template` for that.
    """

    labels: list[Any]
    values: list[Any]


def read_entries(grid: Any, offered: dict[str, Axis], consulted: Collection[str]) -> dict[str, Entry]:
    """Return a grid's axes: the experiment's in their order, and then the user's own.

    Parameters
    ----------
    grid : dict
        The study's table.
    offered : dict
        The experiment's axes.
    consulted : collection of str
        Names in the study's other tables. That is use enough for a tied axis, which adds no cells.
    """
    own = [str(key) for key in grid if not spelt_as(str(key), offered)] if isinstance(grid, Mapping) else []
    axes = offered | {name: value_axis(name) for name in own}
    written = table(grid, "[grid]", axes)
    entries = {}
    for name, axis in axes.items():
        if name in written or axis.default is not None:
            entries[name] = Entry(axis, _read_given(name, axis, written.get(name, axis.default)))

    used = {spelt_as(name, entries) for entry in entries.values() for name in _mentions(entry)}
    tied = [name for name, entry in entries.items() if isinstance(entry.given, Expression)]
    used |= {spelt_as(name, tied) for name in consulted}
    for name in own:
        if name not in used:
            error = unknown_name("key in [grid]", name, offered)
            raise InputError(f"{error}. An axis of your own has to be used, as ${name} in a label or an expression")
    for name, axis in offered.items():
        if name not in entries and not axis.optional:
            raise InputError(f"[grid] needs a value or a list of values for {name}")
    _check_size({name: entry.given for name, entry in entries.items() if name not in tied})
    return entries


def _read_given(name: str, axis: Axis, written: Any) -> list[Any] | Range | Expression:
    if axis.holds is Holds.LABELS:
        if isinstance(written, Mapping | range):
            raise InputError(f"{name} takes a label or a list of labels, not {written!r:.60}")
        return listed(written)
    if isinstance(written, Mapping | range):
        return read_range(name, written)
    values = listed(written)
    if axis.holds is Holds.PLAIN_VALUES and not isinstance(written, str):
        return values  # the texts in a list are passed on as they are
    if not any(isinstance(value, str) and REFERENCE.search(value) for value in values):
        return values
    if len(values) > 1:
        raise InputError(
            f'a tied axis is one expression; for several, use an axis of your own, as in {name} = "$ratio * $d"'
        )
    try:
        return Expression.parse(values[0])
    except InputError as error:
        hint = ". To pass a text, put it in a list" if axis.holds is Holds.PLAIN_VALUES else ""
        raise InputError(f"{name} = {values[0]!r:.80}: {error}{hint}") from None


def _mentions(entry: Entry) -> Collection[str]:
    if isinstance(entry.given, Expression):
        return entry.given.names
    if isinstance(entry.given, Range) or entry.axis.holds is not Holds.LABELS:
        return ()
    return [name for label in entry.given if isinstance(label, str) for name in REFERENCE.findall(label)]


def _check_size(dimensions: dict[str, Any]) -> None:
    counts = {name: given.count if isinstance(given, Range) else len(given) for name, given in dimensions.items()}
    for name, count in counts.items():
        if not count:
            raise InputError(f"the axis {name} is empty; give it at least one value")
    if len(counts) > MAX_DIMENSIONS:
        raise InputError(f"the grid has {len(counts)} axes and the limit is {MAX_DIMENSIONS}")
    cells = math.prod(counts.values())
    if cells > MAX_CELLS:
        size = f"{cells:,} cells ({cells})" if cells < 10**30 else f"{Decimal(cells):.3g} cells"
        raise InputError(f"the grid has {size} and the limit is {MAX_CELLS:,}; split the study")


def read_dimension(name: str, axis: Axis, given: list[Any] | Range, referable: Collection[str]) -> Dimension:
    """Check an axis's values. Numbers ascend, names keep their order, and repeats are dropped.

    Parameters
    ----------
    name : str
    axis : Axis
    given : list or Range
    referable : collection of str
        The axes that a label may refer to.
    """
    if isinstance(given, Range):
        numbers = given.values(name, axis)
        return Dimension(numbers, numbers)
    if axis.holds is Holds.LABELS:
        templates = [Template.find(written, referable) for written in given]
        pairs = zip(given, templates, strict=True)
        return _named([(str(template), template) if template else axis.parse(written) for written, template in pairs])
    values = [axis.parse(written).value for written in given]
    kinds = set(map(type, values))
    if kinds == {bool} or kinds == {float} or (kinds == {int} and min(values) in INT64 and max(values) in INT64):
        ascending = sorted(set(values))
        return Dimension(ascending, ascending)
    distinct = list(dict.fromkeys((type(value), value) for value in values))
    if kinds == {int, float} and all(kind is float or abs(value) <= 2**53 for kind, value in distinct):
        ascending = sorted(value for _, value in distinct)
        if len(set(ascending)) == len(ascending):
            return Dimension(list(map(float, ascending)), ascending)
    # A function can tell 1, 1.0 and True apart, and coordinates that are numbers cannot.
    named = _named([(value, (kind, value)) for kind, value in distinct])
    return Dimension(named.labels, [value for _, value in named.values])


def _named(choices: list[tuple[Any, Any]]) -> Dimension:
    """Label values by texts. Two objects may print alike, and neither may be dropped."""
    found: dict[str, Any] = {}
    for label, value in choices:
        text = str(label)
        copies = itertools.count(2)
        while text in found and found[text] != value:
            text = f"{label} #{next(copies)}"
        found[text] = value
    return Dimension(list(found), list(found.values()))
