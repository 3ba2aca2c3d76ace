"""The axes that an experiment offers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from annotated_types import Interval

from oodsweep._core.parsing import check_value, fold
from oodsweep.errors import unknown_name

Rows = Annotated[int, Interval(ge=1, le=100_000_000)]
Seed = Annotated[int, Interval(ge=0, le=2**63 - 1)]
Share = Annotated[float, Interval(ge=0, le=1)]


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


def share_axis(name: str, default: float | None = None, *, optional: bool = False) -> Axis:
    """Make an axis of shares of a count."""
    return number_axis(name, Share, default, optional=optional)
