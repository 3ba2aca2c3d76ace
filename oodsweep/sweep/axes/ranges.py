"""Ranges of numbers. They are counted before any value is made, and checked by their ends."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from oodsweep._core.expressions import exact
from oodsweep._core.parsing import check_value, table
from oodsweep.errors import InputError
from oodsweep.sweep.axes.kinds import INT64, Axis, Holds

_KEYS = {"start": int | float, "stop": int | float, "step": int | float, "num": Annotated[int, Ge(2)], "log": bool}


@dataclass(frozen=True)
class Range:
    """The numbers from `start` up to and including `stop`.

    Parameters
    ----------
    start, stop : int or float
    step : int or float, optional
        The gap between them, unless there is a `num`.
    num : int, optional
        How many there are.
    log : bool
        Whether the ratio between neighbours is constant, and not their difference.
    """

    start: float
    stop: float
    step: float = 1
    num: int | None = None
    log: bool = False

    @property
    def count(self) -> int:
        """How many numbers it has, before any are rounded to the same."""
        return self.num or max(0, (exact(self.stop) - exact(self.start)) // exact(self.step) + 1)  # type: ignore[return-value]

    def as_table(self) -> dict[str, Any]:
        """Return it as a study writes it."""
        spacing = {"num": self.num, "log": self.log} if self.num else {"step": self.step}
        return {"start": self.start, "stop": self.stop} | spacing

    def values(self, name: str, axis: Axis) -> list[Any]:
        """Make its distinct numbers, ascending, as the `axis` called `name` holds them."""
        is_whole = self._is_whole(axis)
        for number in self._telling_numbers():
            axis.parse(number)
            if is_whole and int(number) not in INT64:
                raise InputError(f"the range of {name} overflows")
        if self.log:
            numbers = np.geomspace(float(self.start), float(self.stop), self.count)
            if is_whole:
                inner = np.rint(numbers[1:-1]).astype(np.int64)
                return np.unique(np.append(inner, [int(self.start), int(self.stop)])).tolist()
            # Twelve digits are all right, so that a power of two or of ten is the number that one would type.
            numbers[1:-1] = [float(f"{number:.12g}") for number in numbers[1:-1]]
            return np.unique(numbers).tolist()
        start = Fraction(exact(self.start))
        step = self._exact_step()
        scale = math.lcm(start.denominator, step.denominator)
        first = int(start * scale)
        stride = int(step * scale)
        scaled = range(first, first + stride * self.count, stride) if stride else range(first, first + 1)
        if is_whole and scale == 1:
            return sorted(scaled)
        numbers = np.fromiter((number / scale for number in scaled), float, len(scaled))
        return np.unique(np.rint(numbers).astype(np.int64) if is_whole else numbers).tolist()

    def _exact_step(self) -> Fraction:
        if self.num:
            return Fraction(exact(self.stop) - exact(self.start)) / (self.num - 1)
        return Fraction(exact(self.step))

    def _is_whole(self, axis: Axis) -> bool:
        if axis.holds is not Holds.PLAIN_VALUES:
            return axis.holds is Holds.WHOLE_NUMBERS
        if not (isinstance(self.start, int) and isinstance(self.stop, int) and isinstance(self.step, int)):
            return False
        return self.log or self._exact_step().denominator == 1

    def _telling_numbers(self) -> list[float]:
        """Return numbers such that, if an axis takes these, it takes all: the ends, and one that shows the step."""
        if self.num:
            return [self.start, self.stop]
        places = (0, min(1, self.count - 1), self.count - 1)
        numbers = [Fraction(exact(self.start)) + place * self._exact_step() for place in places]
        return [int(number) if number.denominator == 1 else float(number) for number in numbers]


def read_range(name: str, given: Mapping[str, Any] | range) -> Range:
    """Check the table or the Python range that is `given` for the axis `name`."""
    if isinstance(given, range):
        return Range(given.start, given.stop - (1 if given.step > 0 else -1), given.step)
    where = f"the range of {name}"
    keys = {key: check_value(f"{name}: {key}", value, _KEYS[key]) for key, value in table(given, where, _KEYS).items()}
    if "start" not in keys or "stop" not in keys:
        raise InputError(f"{where} needs a start and a stop: {name} = {{ start = 0, stop = 4, step = 1 }}")
    if "step" in keys and "num" in keys:
        raise InputError(f"{where} has both a step and a num; give one of them")
    found = Range(**keys)
    if max(abs(found.start), abs(found.stop)) > sys.float_info.max:
        raise InputError(f"{where} overflows")
    if not found.step:
        raise InputError(f"{where} has a step of 0")
    if found.log and not found.num:
        raise InputError(f"{where} is logarithmic, so it needs num, the number of values, and no step")
    if found.log and min(found.start, found.stop) <= 0:
        raise InputError(f"{where} is logarithmic, so its start and its stop have to be above 0")
    return found
