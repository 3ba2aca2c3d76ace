"""Training rows and queries, on which detectors hang their facts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodsweep._core.arrays import Floats
from oodsweep._core.threads import by_rows
from oodsweep.detectors.facts import fact

_NO_SHIFT = np.zeros(1)


def lengths(rows: Floats) -> Floats:
    """Return the Euclidean length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit_rows(rows: Floats) -> Floats:
    """Scale rows to unit length; a row of zeros stays as it is."""
    scale = lengths(rows)
    return rows / np.where(scale > 0, scale, 1)[:, None]


class Queries:
    """Rows to score, each once for every shift: a number that is added to all its coordinates.

    Scores have the shape (shifts, rows). A product with shifted rows is the product with the rows plus a rank-one
    term, so further shifts cost little.
    """

    direction: Floats | float = 1.0
    """What a shift of 1 adds to a row. Only affine-invariant measures may be given another."""

    def __init__(self, rows: NDArray[Any], shifts: ArrayLike | None = None) -> None:
        self.rows: Floats = np.ascontiguousarray(rows, np.float64)
        self.shifts: Floats = _NO_SHIFT if shifts is None else np.array(shifts, np.float64)
        self.facts: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()
        self._normalized: Queries | None = None

    def shifted(self) -> Iterator[Floats]:
        """Yield the rows under each shift, for detectors that gain nothing from the structure."""
        for shift in self.shifts:
            yield self.rows + shift * self.direction if shift else self.rows

    def normalized(self) -> "Queries":
        """Return the rows under all shifts, one after the other, at unit length."""
        if self._normalized is None:
            self._normalized = Queries(np.concatenate([unit_rows(rows) for rows in self.shifted()]))
        return self._normalized


def fill_scores(kernel: Callable[..., None], queries: Queries, *arguments: Any) -> Floats:
    """Apply a compiled loop `(rows, shifts, *arguments, out)` to queries."""
    out = np.empty((len(queries.shifts), len(queries.rows)))
    width = queries.rows.shape[1] * len(out)
    by_rows(lambda at: kernel(queries.rows[at], queries.shifts, *arguments, out[:, at]), out.shape[1], width=width)
    return out


def map_rows(score: Callable[[Floats], Floats], queries: Queries, *, size: int = 0, work: int = 0) -> Floats:
    """Apply a row-wise NumPy formula to queries under each shift, `size` rows at a time.

    By default a block stays in the cache, and a row is a few passes' `work`.
    """
    out, d = np.empty((len(queries.shifts), len(queries.rows))), queries.rows.shape[1]

    def fill(block: slice) -> None:
        for scores, shift in zip(out, queries.shifts, strict=True):
            scores[block] = score(queries.rows[block] + shift if shift else queries.rows[block])

    by_rows(fill, len(queries.rows), width=(work or 4 * d) * len(out), size=size or max(1, 2**15 // d))
    return out


class Training:
    """The training rows of one class."""

    def __init__(self, rows: NDArray[Any], classes: "Classes | None" = None) -> None:
        self.rows: Floats = np.ascontiguousarray(rows, np.float64)
        self.n, self.d = self.rows.shape
        self.classes = classes
        self.facts: dict[Hashable, Any] = {}
        self.wanted: dict[Hashable, set[int]] = defaultdict(set)
        """Sizes that detectors will ask for, so that one table can serve them all."""

    @fact
    def normalized(self) -> Self:
        return type(self)(unit_rows(self.rows), self.classes and self.classes.normalized())


class Classes:
    """The training rows of several classes, which are read one class at a time."""

    def __init__(self, rows: NDArray[Any], indices: list[NDArray[np.intp]], *, normalize: bool = False) -> None:
        self.rows, self.indices, self.normalize = rows, indices, normalize
        self.facts: dict[Hashable, Any] = {}

    def __iter__(self) -> Iterator[Training]:
        return map(self.__getitem__, range(len(self.indices)))

    def __getitem__(self, number: int) -> Training:
        rows = self.rows[self.indices[number]].astype(np.float64, copy=False)
        return Training(unit_rows(rows) if self.normalize else rows, self if len(self.indices) > 1 else None)

    @fact
    def normalized(self) -> Self:
        return type(self)(self.rows, self.indices, normalize=True)
