"""Expand a study's grid: ranges, exclusions, and equivalent cells merged."""

import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.parsing import check_value, listed, table
from oodsweep.errors import InputError
from oodsweep.results.store.blocks import Key
from oodsweep.results.store.layout import Layout
from oodsweep.sweep.axes import Axis, Choice
from oodsweep.sweep.experiment import Experiment, Resolved
from oodsweep.sweep.study import Study

MAX_CELLS = 20_000_000
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=repr).encode


@dataclass(frozen=True)
class Grid:
    """A study's distinct cells: the layout has their keys, and these lists their resolved parts."""

    experiment: Experiment
    layout: Layout
    groups: list[Resolved]
    members: list[Resolved]


def expand(study: Study) -> Grid:
    """Check a study's grid and resolve its cells."""
    experiment = study.experiment
    axes = experiment.axes()
    choices = read_choices(study.tables["grid"], axes)
    member_axes = [name for name in experiment.member_axes if name in choices]
    group_axes = [name for name in choices if name not in member_axes]
    groups, group_of = _distinct(experiment.group, {name: choices[name] for name in group_axes})
    members, member_of = _distinct(experiment.member, {name: choices[name] for name in member_axes})
    own_coords = [experiment.own_coords(part.value) for part in groups.values()]
    layout = Layout(
        axes={name: [choice.label for choice in values] for name, values in choices.items()},
        groups=list(groups),
        members=list(members),
        group_of=_over(group_of, group_axes, list(choices)),
        member_of=_over(member_of, member_axes, list(choices)),
        excluded=_excluded(study.tables.get("exclude", []), axes, choices),
        variables=experiment.variables,
        coords=experiment.coords,
        base=str(study.base),
        own_coords=[coords for coords in own_coords if coords is not None],
        derived=experiment.derived_coords(),
        attrs={"experiment": experiment.name, "study": _study_json(study, choices)},
    )
    return Grid(experiment, layout, list(groups.values()), list(members.values()))


def _over(index: NDArray[np.int32], own: list[str], axes: list[str]) -> NDArray[np.int32]:
    """Give an array over its `own` axes a dimension for each of the grid's."""
    stored = own + [axis for axis in axes if axis not in own]
    return index.reshape(index.shape + (1,) * (len(axes) - len(own))).transpose([stored.index(a) for a in axes])


def _study_json(study: Study, choices: dict[str, list[Choice]]) -> str:
    grid = {name: [choice.label for choice in values] for name, values in choices.items()}
    tables = {name: content for name, content in study.tables.items() if name != "cluster"}

    def plain(value: Any) -> Any:
        return listed(value) if hasattr(value, "__array__") else getattr(value, "__name__", str(value))

    return json.dumps({"experiment": study.experiment.name} | tables | {"grid": grid}, default=plain)


def read_choices(grid: Any, axes: dict[str, Axis]) -> dict[str, list[Choice]]:
    """Check each axis's values. Numbers ascend, names keep their order, and repeats are dropped."""
    given = table(grid, "[grid]", axes)
    for name, axis in axes.items():
        if name not in given and not axis.optional:
            if axis.default is None:
                raise InputError(f"[grid] needs a value or a list of values for {name}")
            given[name] = axis.default
    counted = {name: _values(name, given[name]) for name in axes if name in given}
    if (cells := math.prod(count for count, _ in counted.values())) > MAX_CELLS:
        size = f"{cells:,} cells ({cells})" if cells < 10**30 else f"{Decimal(cells):.3g} cells"
        raise InputError(f"the grid has {size} and the limit is {MAX_CELLS:,}; split the study")
    choices = {}
    for name, (count, values) in counted.items():
        if not count:
            raise InputError(f"the axis {name} is empty; give it at least one value")
        choices[name] = _labelled([axes[name].parse(value) for value in values])
    return choices


def _labelled(choices: list[Choice]) -> list[Choice]:
    kinds = {type(choice.label) for choice in choices}
    if kinds <= {int, float}:
        kind = float if float in kinds else int
        return [Choice(kind(label), value) for label, value in sorted(dict(choices).items())]
    found: dict[str, Any] = {}
    for label, value in choices:  # two objects may print alike, and neither may be dropped
        names = itertools.chain([str(label)], (f"{label} #{copy}" for copy in itertools.count(2)))
        found[next(name for name in names if name not in found or found[name] == value)] = value
    return list(itertools.starmap(Choice, found.items()))


def _values(name: str, given: Any) -> tuple[int, Any]:
    """Count an axis's values, without making them yet."""
    if isinstance(given, range):
        return len(given), given
    if not isinstance(given, Mapping):
        return len(values := listed(given)), values
    ends = {"step": 1} | table(given, f"the range of {name}", ("start", "stop", "step"))
    if len(ends) < 3:
        raise InputError(f"the range of {name} needs a start and a stop: {name} = {{ start = 0, stop = 4, step = 1 }}")
    numbers = [check_value(f"{name}: {end}", ends[end], int | float) for end in ("start", "stop", "step")]
    start, stop, step = (Decimal(str(number)) for number in numbers)  # so that the third step of 0.1 is 0.3
    if not step:
        raise InputError(f"the range of {name} has a step of 0")
    kind = int if all(isinstance(number, int) for number in numbers) else float
    count = max(0, math.floor((stop - start) / step) + 1)
    return count, (kind(start + i * step) for i in range(count))


def _distinct(
    resolve: Callable[[dict[str, Any]], Resolved], choices: dict[str, list[Choice]]
) -> tuple[dict[Key, Resolved], NDArray[np.int32]]:
    """Resolve each combination of values; return the distinct parts, and which one each combination is."""
    parts: dict[Key, Resolved] = {}
    numbers: dict[Key, int] = {}
    contexts: dict[tuple[Any, ...], str] = {}
    index = []
    for values in itertools.product(*([choice.value for choice in axis] for axis in choices.values())):
        part = resolve(dict(zip(choices, values, strict=True)))
        if (context := tuple(part.context.items())) not in contexts:
            contexts[context] = _encode(part.context)
        key = Key(_encode(part.params), contexts[context])
        parts.setdefault(key, part)
        index.append(numbers.setdefault(key, len(numbers)))
    return parts, np.array(index, np.int32).reshape([len(axis) for axis in choices.values()])


def _excluded(rules: Any, axes: dict[str, Axis], choices: dict[str, list[Choice]]) -> NDArray[np.bool_]:
    excluded = np.zeros([len(values) for values in choices.values()], bool)
    for rule in listed(rules):
        conditions = table(rule, "[[exclude]]", choices)
        if not conditions:
            raise InputError("an [[exclude]] rule has no condition, so it would leave out every cell")
        matched = [
            _matching(name, conditions[name], axes[name], values) if name in conditions else [True] * len(values)
            for name, values in choices.items()
        ]
        excluded[np.ix_(*matched)] = True
    return excluded


def _matching(name: str, condition: Any, axis: Axis, choices: list[Choice]) -> list[bool]:
    labels = [choice.label for choice in choices]
    if isinstance(condition, Mapping):
        bounds = table(condition, f"[[exclude]] {name}", ("min", "max"))
        if isinstance(labels[0], str) or not bounds:
            raise InputError(f"[[exclude]] {name}: give a value, a list or, for numbers, {{ min = ..., max = ... }}")
        bounds = {end: check_value(f"[[exclude]] {name}: {end}", value, float) for end, value in bounds.items()}
        return [bounds.get("min", -math.inf) <= label <= bounds.get("max", math.inf) for label in labels]
    matched = np.zeros(len(choices), bool)
    for wanted in map(axis.parse, listed(condition)):
        matched |= [choice.label == wanted.label or choice.value == wanted.value for choice in choices]
        if wanted.label not in labels:  # a bare name that is not itself in the grid stands for all its variants
            matched |= [str(label).partition("(")[0] == wanted.label for label in labels]
    return matched.tolist()
