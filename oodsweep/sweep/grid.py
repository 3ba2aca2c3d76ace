"""Expand a study's grid into the distinct groups and members that its cells are made of."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results.store.blocks import Key
from oodsweep.results.store.layout import Layout
from oodsweep.sweep.axes.cells import Cells
from oodsweep.sweep.axes.columns import MAX_POINTS, Column, Mask, Space, dims_of, points
from oodsweep.sweep.axes.entries import read_entries
from oodsweep.sweep.axes.exclusions import find_excluded
from oodsweep.sweep.experiment import Experiment, Resolved
from oodsweep.sweep.study import Study

MAX_GROUPS = 1_500_000
"""With its task, each takes about 1.5 kB in a plan."""
MAX_PAIRS = 40_000_000
"""Of a group and a member. The tables of the cells' states have a place for each, whether a cell uses it or not."""

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=repr).encode


@dataclass(frozen=True)
class Grid:
    """A study's distinct cells.

    Parameters
    ----------
    experiment : Experiment
    layout : Layout
        It has the keys.
    groups, members : list of Resolved
        What each of the layout's keys stands for.
    """

    experiment: Experiment
    layout: Layout
    groups: list[Resolved]
    members: list[Resolved]


def expand(study: Study, only: Mapping[str, Any] | None = None) -> Grid:
    """Check a study's grid, and resolve the cells that are not excluded.

    Parameters
    ----------
    study : Study
    only : dict, optional
        A label of each dimension. The grid then has that cell's group and member, and no others.
    """
    experiment = study.experiment
    offered = experiment.axes()
    cells = Cells(read_entries(study.tables["grid"], offered, set(_consulted(study))), only)
    space = cells.space
    _check_names(cells, experiment)
    excluded = _all_but(only, space) if only else find_excluded(study.tables.get("exclude", []), cells)
    wanted = ~excluded
    if not wanted.any():
        wanted.flat[0] = True  # a layout needs a group and a member
    for tie in cells.ties.values():
        tie.check(wanted)

    columns = {name: cells.filled(name, wanted) for name in offered if name in cells.entries}
    member_axes = [name for name in (*experiment.common_axes, *experiment.member_axes) if name in columns]
    group_axes = [name for name in columns if name not in member_axes or name in experiment.common_axes]
    member_side = _Side({name: columns[name] for name in member_axes}, space, wanted, MAX_POINTS)
    group_side = _Side({name: columns[name] for name in group_axes}, space, wanted, MAX_GROUPS)
    members = member_side.resolve(experiment.member)
    groups = group_side.resolve(experiment.group)
    if len(groups.keys) * len(members.keys) > MAX_PAIRS:
        raise InputError(
            f"the grid pairs {len(groups.keys):,} sets of data with {len(members.keys):,} things to compute on them,"
            f" and the limit is {MAX_PAIRS:,} pairs; split the study"
        )

    own_coords = [experiment.own_coords(group.value) for group in groups.resolved]
    layout = Layout(
        axes=space.labels,
        groups=groups.keys,
        members=members.keys,
        group_of=groups.of_cells,
        member_of=members.of_cells,
        excluded=excluded,
        variables=experiment.variables,
        coords=experiment.coords,
        base=str(study.base),
        own_coords=[coords for coords in own_coords if coords is not None],
        derived={name: tie.coordinate() for name, tie in cells.ties.items()} | experiment.derived_coords(),
        attrs={"experiment": experiment.name, "study": _study_json(study, cells)},
    )
    return Grid(experiment, layout, groups.resolved, members.resolved)


def _consulted(study: Study) -> Iterator[str]:
    """Yield the names that the exclusions and the plot mention."""
    for rule in listed(study.tables.get("exclude", [])):
        yield from map(str, rule if isinstance(rule, Mapping) else ())
    plot = study.tables.get("plot", {})
    yield from plot.get("sel", ())
    for option in ("x", "y", "lines", "panels"):
        yield from listed(plot.get(option, ()))


def _check_names(cells: Cells, experiment: Experiment) -> None:
    taken = {"status", "seconds", *experiment.derived_coords()}
    for variable in experiment.variables:
        taken |= {variable.name, *variable.dims}
    for name in cells.entries:
        if name in taken:
            raise InputError(f"{name!r} cannot name an axis: it is taken by the results")


def _all_but(cell: Mapping[str, Any], space: Space) -> Mask:
    excluded = np.ones(space.shape(space.labels), bool)
    excluded[tuple(labels.index(cell[dim]) for dim, labels in space.labels.items())] = False
    return excluded


def _study_json(study: Study, cells: Cells) -> str:
    tables = {name: content for name, content in study.tables.items() if name != "cluster"}

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, range) or hasattr(value, "__array__"):
            return listed(value)
        return getattr(value, "__name__", str(value))

    return json.dumps({"experiment": study.experiment.name} | tables | {"grid": cells.as_table()}, default=plain)


class _Distinct(NamedTuple):
    """The distinct groups, or members, and which of them each cell has."""

    keys: list[Key]
    resolved: list[Resolved]
    of_cells: NDArray[np.int32]


class _Side:
    """The axes that make up the groups, or the members. Too many combinations are refused before any is resolved."""

    def __init__(self, columns: dict[str, Column], space: Space, wanted: Mask, limit: int) -> None:
        dims = dims_of(columns.values())
        self._columns = columns
        self._chosen = space.project(wanted, dims)
        space.check_count(int(self._chosen.sum()), dims, limit)

    def resolve(self, resolve_point: Callable[[dict[str, Any]], Resolved]) -> _Distinct:
        numbers: dict[Key, int] = {}
        distinct: list[Resolved] = []
        context_texts: dict[tuple[Any, ...], str] = {}  # one copy of each, however many keys have it
        found = []
        for resolved in map(resolve_point, points(self._columns, self._chosen)):
            context = tuple(resolved.context.items())
            if context not in context_texts:
                context_texts[context] = _encode(resolved.context)
            number = numbers.setdefault(Key(_encode(resolved.params), context_texts[context]), len(numbers))
            if number == len(distinct):
                distinct.append(resolved)
            found.append(number)
        of_cells = np.zeros(self._chosen.shape, np.int32)
        of_cells[self._chosen] = found
        return _Distinct(list(numbers), distinct, of_cells)
