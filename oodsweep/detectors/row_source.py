"""Stored rows of any float type, read as float64 without a copy of the whole."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodsweep._core.arrays import ALL, Chosen, Floats, Ints, is_all
from oodsweep.detectors.mixtures import Mixture

HELD_NUMBERS = 2**25
"""Up to this many are converted once and held; more are converted each time that a block is read."""


def lengths(rows: Floats) -> Floats:
    """Return the Euclidean length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit_rows(rows: Floats) -> Floats:
    """Scale rows to unit length; a row of zeros stays as it is."""
    scale = lengths(rows)
    return rows / np.where(scale > 0, scale, 1)[:, None]


class RowSource:
    """Some rows of an array, which may be a memory map. Nothing is read or copied until it is asked for.

    Parameters
    ----------
    array
        A matrix of real numbers.
    indices
        Which of its rows, by default all.
    unit
        Whether the rows are scaled to unit length as they are read.
    share_of
        If they are one set of many, the rows of all, which together decide whether any are held.
    mixture
        The same rows in a form that makes their products cheaper, if there is one.

    Attributes
    ----------
    n, d
        The shape.
    streams
        Whether rows are converted each time that they are read.
    """

    def __init__(
        self,
        array: ArrayLike,
        indices: Ints | None = None,
        *,
        unit: bool = False,
        share_of: int = 0,
        mixture: Mixture | None = None,
    ) -> None:
        self.array: NDArray[Any] = np.asarray(array)
        self.indices = indices
        self.unit = unit
        self.share_of = share_of
        self.mixture = mixture
        self.n: int = len(self.array if indices is None else indices)
        self.d: int = self.array.shape[1]
        is_ready = indices is None and not unit and self.array.dtype == np.float64 and self.array.flags.c_contiguous
        self.streams = not is_ready and max(self.n, share_of) * self.d > HELD_NUMBERS
        self._whole: Floats | None = self.array if is_ready else None

    def whole(self) -> Floats:
        """Return all rows, which are then held however many they are."""
        if self._whole is None:
            self._whole = self._convert(ALL)
        return self._whole

    def take(self, chosen: Chosen) -> Floats:
        """Return the `chosen` rows, in C order. They may be a view, so they must not be written to."""
        if self.streams:
            return self._convert(chosen)
        return np.ascontiguousarray(self.whole()[chosen])

    def subset(self, chosen: Chosen) -> "RowSource":
        """Return the `chosen` rows, unread."""
        if is_all(chosen):
            return self
        if self.indices is not None:
            return RowSource(self.array, self.indices[chosen], unit=self.unit)
        if isinstance(chosen, slice):
            return RowSource(self.array[chosen], unit=self.unit)
        return RowSource(self.array, chosen, unit=self.unit)

    def normalized(self) -> "RowSource":
        """Return the rows at unit length, unread."""
        return RowSource(self.array, self.indices, unit=True, share_of=self.share_of)

    def share(self, indices: Ints, total: int) -> "RowSource":
        """Return the rows at `indices`, unread, as one of several sets of `total` rows that may all live at once."""
        rows = self.subset(indices)
        return RowSource(rows.array, rows.indices, unit=self.unit, share_of=total)

    def _convert(self, chosen: Chosen) -> Floats:
        stored = self.array[chosen if self.indices is None else self.indices[chosen]]
        rows = np.ascontiguousarray(stored, np.float64)
        return unit_rows(rows) if self.unit else rows


def as_source(rows: ArrayLike | RowSource) -> RowSource:
    """Wrap `rows` unless they are a source already."""
    return rows if isinstance(rows, RowSource) else RowSource(rows)
