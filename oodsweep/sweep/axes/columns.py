"""The value of an axis in every cell, held over only the dimensions that it depends on."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep.errors import InputError

MAX_POINTS = 3_000_000
"""The combinations that are visited one by one. As a member, each takes about 0.7 kB in a plan."""

Mask = NDArray[np.bool_]


class Column(NamedTuple):
    """An axis's values.

    Parameters
    ----------
    values : list
    place_of : ndarray of int32
        Each cell's place in `values`. It broadcasts to the grid.
    dims : frozenset of str
        The dimensions that it depends on.
    """

    values: list[Any]
    place_of: NDArray[np.int32]
    dims: frozenset[str]


def dims_of(columns: Iterable[Column]) -> frozenset[str]:
    """Return the dimensions that any of these `columns` depends on."""
    return frozenset().union(*(column.dims for column in columns))


def points(columns: Mapping[str, Column], chosen: Mask) -> Iterator[dict[str, Any]]:
    """Yield the values of some `columns` by name, at each place that is `chosen`, in C order."""
    if not columns:
        return itertools.repeat({}, int(chosen.sum()))
    picked = []
    for column in columns.values():
        places = np.broadcast_to(column.place_of, chosen.shape)[chosen]
        picked.append(map(column.values.__getitem__, places.tolist()))
    names = itertools.repeat(list(columns))
    return map(dict, map(zip, names, zip(*picked, strict=True)))


class Space:
    """The dimensions of a grid. Arrays over it have one for each, of length 1 where they do not depend on it.

    Parameters
    ----------
    labels : dict
        Those of each dimension.
    """

    def __init__(self, labels: dict[str, list[Any]]) -> None:
        self.labels = labels

    def shape(self, dims: Collection[str]) -> tuple[int, ...]:
        """Return the shape of an array that depends on these `dims`."""
        return tuple(len(labels) if dim in dims else 1 for dim, labels in self.labels.items())

    def column(self, values: list[Any], dims: Collection[str]) -> Column:
        """Make a column of `values`, one for each combination of these `dims`."""
        return Column(values, np.arange(len(values), dtype=np.int32).reshape(self.shape(dims)), frozenset(dims))

    def project(self, cells: Mask, dims: Collection[str]) -> Mask:
        """Say which combinations of these `dims` occur among some `cells`."""
        others = tuple(number for number, dim in enumerate(self.labels) if dim not in dims)
        return cells.any(axis=others, keepdims=True)  # type: ignore[return-value]

    def everywhere(self, dims: Collection[str]) -> Mask:
        """Choose each combination of these `dims`, unless they are too many to visit."""
        chosen = np.ones(self.shape(dims), bool)
        self.check_count(chosen.size, dims)
        return chosen

    def check_count(self, count: int, dims: Collection[str], limit: int = MAX_POINTS) -> None:
        """Refuse a `count` of combinations of these `dims` that is above the `limit` for visiting them one by one."""
        if count > limit:
            long = [dim for dim, labels in self.labels.items() if dim in dims and len(labels) > 1]
            raise InputError(
                f"the grid has {count:,} values of {' x '.join(long)} that each have to be set up by themselves,"
                f" and the limit is {limit:,}; split the study"
            )

    def name_place(self, chosen: Mask, number: int, dims: Collection[str]) -> str:
        """Describe the place of this `number` among those `chosen`, by its labels on these `dims`."""
        place = np.unravel_index(np.flatnonzero(chosen)[number], chosen.shape)
        named = zip(self.labels.items(), place, strict=True)
        return ", ".join(f"{dim}={labels[at]}" for (dim, labels), at in named if dim in dims)
