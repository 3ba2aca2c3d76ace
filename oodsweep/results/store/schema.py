"""How a cell's named results lie in its vector of numbers."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodsweep._core.arrays import Floats


@dataclass(frozen=True)
class Variable:
    """One result of a cell.

    Parameters
    ----------
    name, long_name : str
        What the dataset calls it, and what a plot does.
    dims : tuple of str
        Its dimensions, if it is an array.
    categories : tuple of str
        If there are any, each number is an index into them.
    positional : bool
        Whether its labels are only attached to the values afterwards, so that other labels would not choose others.
    """

    name: str
    long_name: str
    dims: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    positional: bool = False


@dataclass(frozen=True, eq=False)
class Schema:
    """Variables one after the other, each in C order.

    Results are stored with their schema. So they serve any study that asks for some of them, in any order.

    Parameters
    ----------
    dims : dict
        The dimensions of each variable, in the order of the variables.
    coords : dict
        The labels along each dimension.
    positional : sequence of str
        The variables that serve only under the very same labels.

    Examples
    --------
    >>> stored = Schema({"a": [], "b": ["tpr"]}, {"tpr": [0.95, 0.99]})
    >>> stored.columns(Schema({"b": ["tpr"]}, {"tpr": [0.99]}))
    array([2])
    """

    dims: Mapping[str, Sequence[str]]
    coords: Mapping[str, Sequence[Any]]
    positional: Sequence[str] = ()

    @classmethod
    def of(cls, variables: Sequence[Variable], coords: Mapping[str, Sequence[Any]]) -> Self:
        """Return the schema of these `variables` over these `coords`."""
        dims = {variable.name: variable.dims for variable in variables}
        return cls(dims, coords, [variable.name for variable in variables if variable.positional])

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read a schema's `text`."""
        return cls(**json.loads(text))

    @cached_property
    def text(self) -> str:
        """The schema as JSON."""
        return json.dumps({"dims": self.dims, "coords": self.coords, "positional": self.positional})

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of the variable `name` in one cell."""
        return tuple(len(self.coords[dim]) for dim in self.dims[name])

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each variable lies."""
        spans = {}
        start = 0
        for name in self.dims:
            stop = start + math.prod(self.shape(name))
            spans[name] = slice(start, stop)
            start = stop
        return spans

    @cached_property
    def width(self) -> int:
        """How many numbers a cell has."""
        return max(span.stop for span in self.spans.values())

    def pack(self, values: Mapping[str, ArrayLike], cells: int) -> Floats:
        """Lay named arrays out as a row for each cell.

        Parameters
        ----------
        values : dict
            For each variable, an array of the shape (cells, *its dimensions). One that is left out is NaN.
        cells : int
            How many cells they hold.
        """
        rows = np.full((cells, self.width), np.nan)
        for name, array in values.items():
            rows[:, self.spans[name]] = np.asarray(array).reshape(cells, -1)
        return rows

    def unpack(self, rows: Floats) -> dict[str, Floats]:
        """Undo `pack`, for `rows` with any leading dimensions."""
        return {name: rows[..., span].reshape(rows.shape[:-1] + self.shape(name)) for name, span in self.spans.items()}

    def columns(self, wanted: "Schema") -> NDArray[np.intp] | None:
        """Find each of the numbers of `wanted` among ours; return None if one is not there."""
        ours = self.unpack(np.arange(self.width))  # type: ignore[arg-type]
        found = []
        for name, dims in wanted.dims.items():
            if name not in ours or tuple(dims) != tuple(self.dims[name]):
                return None
            places = [self._places(dim, wanted.coords[dim]) for dim in dims]
            if any(-1 in along for along in places):
                return None
            if name in self.positional and places != [list(range(length)) for length in self.shape(name)]:
                return None
            found.append(np.ravel(ours[name][np.ix_(*places)]))
        return np.concatenate(found, dtype=np.intp)

    def _places(self, dim: str, labels: Sequence[Any]) -> list[int]:
        # As text, since the class 3 turns into "3" when a file with named classes joins the study.
        place_of = {str(label): place for place, label in enumerate(self.coords[dim])}
        return [place_of.get(str(label), -1) for label in labels]
