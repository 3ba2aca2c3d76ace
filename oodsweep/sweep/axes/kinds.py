"""The kinds of axes that an experiment can offer."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np
from annotated_types import Interval

from oodsweep._core.parsing import check_value, fold
from oodsweep.errors import InputError, unknown_name

Rows = Annotated[int, Interval(ge=1, le=100_000_000)]
Seed = Annotated[int, Interval(ge=0, le=2**63 - 1)]
Share = Annotated[float, Interval(ge=0, le=1)]
INT64 = range(-(2**63), 2**63)


class Choice(NamedTuple):
    """One value of an axis.

    Parameters
    ----------
    label : object
        Its coordinate in the dataset.
    value : object
        What the experiment gets.
    """

    label: Any
    value: Any


class Holds(Enum):
    """What an axis holds. Labels may contain a `$name`; the others may be tied, and be referred to."""

    LABELS = auto()
    WHOLE_NUMBERS = auto()
    REAL_NUMBERS = auto()
    SHARES = auto()
    PLAIN_VALUES = auto()


@dataclass(frozen=True)
class Axis:
    """One axis of a grid.

    Parameters
    ----------
    parse : callable
        Checks one of a study's entries, and returns its `Choice`.
    default : object, optional
        Its entry if the study has none. Without one, the axis is required.
    optional : bool
        Whether it is left out of the grid, and of each point, unless the study names it.
    holds : Holds
    """

    parse: Callable[[Any], Choice]
    default: Any = None
    optional: bool = False
    holds: Holds = Holds.LABELS


def number_axis(name: str, kind: Any, default: float | None = None, *, optional: bool = False) -> Axis:
    """Make an axis of numbers.

    Parameters
    ----------
    name : str
    kind : type
        `int` or `float`, annotated with the interval that it must lie in.
    default, optional
        As for `Axis`.
    """

    def parse(given: Any) -> Choice:
        value = check_value(name, given, kind) + 0  # -0.0 becomes 0.0
        return Choice(value, value)

    is_whole = int in (kind, *get_args(kind))
    return Axis(parse, default, optional, Holds.WHOLE_NUMBERS if is_whole else Holds.REAL_NUMBERS)


def share_axis(name: str, default: float | None = None, *, optional: bool = False) -> Axis:
    """Make an axis of shares, of which the experiment takes floor(share * count).

    Parameters
    ----------
    name : str
    default, optional
        As for `Axis`.
    """
    return replace(number_axis(name, Share, default, optional=optional), holds=Holds.SHARES)


def name_axis(name: str, options: Collection[str]) -> Axis:
    """Make an optional axis called `name` of a few fixed `options`."""

    def parse(given: Any) -> Choice:
        value = fold(str(given))
        if value not in options:
            raise unknown_name(name, given, options)
        return Choice(value, value)

    return Axis(parse, optional=True)


def value_axis(name: str) -> Axis:
    """Make an optional axis called `name` of numbers, texts, booleans or None, each passed on as it is written."""

    def parse(given: Any) -> Choice:
        value = given.item() if isinstance(given, np.generic) else given
        if value is not None and type(value) not in (bool, int, float, str):
            value = check_value(name, value, bool | int | float | str)
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{name} = nan equals nothing, so its cell could not be found again; use None")
        return Choice(value, value)

    return Axis(parse, optional=True, holds=Holds.PLAIN_VALUES)
