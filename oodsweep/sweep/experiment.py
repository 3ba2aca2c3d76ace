"""What an experiment tells the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.parsing import check_value, fold
from oodsweep.errors import unknown_name
from oodsweep.results.store.layout import Variable

Outcome = tuple[Sequence[int], NDArray[np.float64] | BaseException]
"""Positions in a task's members, and either a row of values for each or what went wrong for all of them."""


class Choice(NamedTuple):
    """One value of an axis."""

    label: Any
    """Its coordinate in the dataset: a number or a text."""
    value: Any
    """What the experiment gets."""


@dataclass(frozen=True)
class Axis:
    """One axis of a grid. It is required unless it has a `default`; an `optional` one is a dimension only if named."""

    parse: Callable[[Any], Choice]
    default: Any = None
    optional: bool = False


def number_axis(name: str, kind: Any, default: float | None = None, *, optional: bool = False) -> Axis:
    """Make an axis of numbers of a constrained type."""

    def parse(given: Any) -> Choice:
        value = check_value(name, given, kind) + 0  # -0.0 becomes 0.0
        return Choice(value, value)

    return Axis(parse, default, optional)


def name_axis(name: str, options: Collection[str]) -> Axis:
    """Make an optional axis of a few fixed names."""

    def parse(given: Any) -> Choice:
        if (value := fold(str(given))) not in options:
            raise unknown_name(name, given, options)
        return Choice(value, value)

    return Axis(parse, optional=True)


class Resolved(NamedTuple):
    """A resolved group or member. Equivalent ones have the same `params` and `context`, and are computed once."""

    params: Any
    """The parameters that determine the numbers, as JSON values."""
    context: dict[str, str]
    """A fingerprint of everything else that does. `plan` quotes the names: "settings changed"."""
    value: Any
    """What `cost` and `compute` get."""
    size: Hashable = None
    """Groups of the same size cost the same."""
    kin: int = 0
    """Groups of one size and kin run one after the other, so that a worker may keep something from the last."""


class Cost(NamedTuple):
    """An estimate for one task on one core."""

    seconds: float
    bytes: float


class Experiment(ABC):
    """A kind of study. An instance is pickled to the workers."""

    name: ClassVar[str]
    member_axes: ClassVar[tuple[str, ...]] = ()
    """Cells that differ only along these axes travel as one task. Neighbours along the last share the most work."""
    preload: ClassVar[tuple[str, ...]] = ()
    """Slow imports that `compute` makes."""
    tables: ClassVar[tuple[str, ...]] = ("settings",)
    """The study's tables that it reads, besides the grid."""

    variables: list[Variable]
    coords: dict[str, list[Any]]
    """The variables' further dimensions."""

    @abstractmethod
    def __init__(self, study: dict[str, Any], base: Path) -> None:
        """Check the study's `tables`. Paths are relative to `base`."""

    @abstractmethod
    def axes(self) -> dict[str, Axis]:
        """Return the axes, in the order of the dataset's dimensions."""

    @abstractmethod
    def group(self, point: dict[str, Any]) -> Resolved:
        """Resolve one value of each axis that is not a member axis."""

    def member(self, point: dict[str, Any]) -> Resolved:
        """Resolve one value of each member axis."""
        return Resolved({}, {}, None)

    def own_coords(self, group: Any) -> dict[str, list[Any]] | None:
        """Return the part of `coords` that a group's values cover, if groups differ in that."""
        return None

    def environment(self) -> dict[str, str | None]:
        """Fingerprint what this process would compute with. A worker whose answer is not the driver's is refused."""
        return {}

    @abstractmethod
    def cost(self, group: Any, members: Sequence[Any]) -> Cost:
        """Estimate computing these members together."""

    @abstractmethod
    def compute(self, group: Any, members: Sequence[Any]) -> Iterator[Outcome]:
        """Yield each member's outcome, in any order. An `UndefinedError` is memoised; any other error is retried."""
