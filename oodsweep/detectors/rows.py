"""Training rows and queries, on which detectors hang their facts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from oodsweep._core.arrays import ALL, Chosen, Floats, Ints, blocks, is_all
from oodsweep._core.devices import default_device
from oodsweep._core.threads import by_rows
from oodsweep.detectors.facts import fact
from oodsweep.detectors.row_source import RowSource, as_source, lengths, unit_rows

__all__ = ["Classes", "Ladder", "Queries", "RowSource", "Training", "fill_scores", "lengths", "map_rows", "unit_rows"]

_NO_SHIFT = np.zeros(1)
_BLOCK_NUMBERS = 2**20


@lru_cache(maxsize=8)
def _unshifted(d: int) -> tuple[Floats, Floats]:
    """Return the diagonal and offsets of 0, which queries share: on small data, making them would show."""
    return np.ones(d), np.zeros((1, d))


class _Rows:
    """Rows that are read as float64, a block at a time."""

    def __init__(self, rows: ArrayLike | RowSource) -> None:
        self.source = as_source(rows)
        self.n = self.source.n
        self.d = self.source.d

    @property
    def rows(self) -> Floats:
        """All rows in float64. This may be a large copy, so it is for code that cannot work on blocks."""
        return self.source.whole()

    @property
    def block_size(self) -> int:
        """How many rows to read at a time, for a loop that makes no copies of them."""
        return max(1, _BLOCK_NUMBERS // self.d) if self.source.streams else self.n

    def take(self, chosen: Chosen) -> Floats:
        """Return the `chosen` rows in float64. They may be a view, so they must not be written to."""
        return self.source.take(chosen)

    def blocks(self, size: int | None = None) -> Iterator[tuple[slice, Floats]]:
        """Yield the place and the rows of each block of at most `size` rows; by default, of about 8 MB."""
        for block in blocks(self.n, size or _BLOCK_NUMBERS // self.d):
            yield block, self.take(block)


class Queries(_Rows):
    """Rows to score, each once for every shift: as `row + shift * direction`.

    Scores have the shape (shifts, rows). A product with shifted rows is the product with the rows plus a rank-one
    term, so further shifts cost little.

    Parameters
    ----------
    rows
        A matrix of real numbers, which may be a memory map.
    shifts
        How far to move them; by default, not at all.
    direction
        What a shift of 1 adds to a row: a vector, or one number for all coordinates.

    Attributes
    ----------
    offsets
        What each shift adds to a row, as (shifts, d).
    are_training_rows
        Whether they come from `Training.queries`, so that each may be asked to leave itself out.
    """

    def __init__(
        self, rows: ArrayLike | RowSource, shifts: ArrayLike | None = None, direction: Floats | float = 1.0
    ) -> None:
        super().__init__(rows)
        diagonal, no_offsets = _unshifted(self.d)
        self.shifts: Floats = _NO_SHIFT if shifts is None else np.array(shifts, np.float64)
        self.direction: Floats = diagonal
        self.offsets: Floats = no_offsets
        if shifts is not None:
            self.direction = diagonal * direction
            self.offsets = self.shifts[:, None] * self.direction
        self.facts: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()
        self.are_training_rows = False
        self._normalized: Queries | None = None

    @property
    def is_shifted(self) -> bool:
        """Whether these are anything but the rows themselves, once."""
        return len(self.shifts) != 1 or bool(self.shifts[0])

    def shifted(self, chosen: Chosen = ALL) -> Iterator[Floats]:
        """Yield the `chosen` rows under each shift, for detectors that gain nothing from the structure."""
        rows = self.take(chosen)
        for shift in self.shifts:
            yield rows + shift * self.direction if shift else rows

    def normalized(self) -> "Queries":
        """Return the rows under all shifts, one after the other, at unit length."""
        if self._normalized is None:
            if self.is_shifted:
                self._normalized = Queries(np.concatenate([unit_rows(rows) for rows in self.shifted()]))
            else:
                self._normalized = Queries(self.source.normalized())
                self._normalized.are_training_rows = self.are_training_rows
        return self._normalized


def fill_scores(kernel: Callable[..., None], queries: Queries, offsets: Floats, *arguments: Any) -> Floats:
    """Apply a compiled loop to queries, and return its scores as (shifts, rows).

    Parameters
    ----------
    kernel
        The loop, called as `kernel(rows, offsets, *arguments, out)` for each block.
    queries
        The rows to score.
    offsets
        What each shift adds to a row.
    *arguments
        The model.
    """
    out = np.empty((len(offsets), queries.n))

    def fill(block: slice) -> None:
        kernel(queries.take(block), offsets, *arguments, out[:, block])

    by_rows(fill, queries.n, width=offsets.size, size=queries.block_size)
    return out


def map_rows(score: Callable[[Floats], Floats], queries: Queries, *, size: int = 0, work: int = 0) -> Floats:
    """Apply a row-wise NumPy formula to queries under each shift, and return its scores as (shifts, rows).

    Parameters
    ----------
    score
        The formula, which must not write to the rows that it is given.
    queries
        The rows to score.
    size
        The most rows in a call; by default, as many as stay in the cache.
    work
        Roughly how many array elements a row costs; by default, a few passes over it.
    """
    out = np.empty((len(queries.shifts), queries.n))

    def fill(block: slice) -> None:
        for scores, rows in zip(out, queries.shifted(block), strict=True):
            scores[block] = score(rows)

    by_rows(fill, queries.n, width=(work or 4 * queries.d) * len(out), size=size or max(1, 2**15 // queries.d))
    return out


class Ladder:
    """Training sets that are all the first rows of one stream, so that work on the largest can serve the others.

    Parameters
    ----------
    sizes
        Their numbers of rows.

    Attributes
    ----------
    found
        What a kernel has left for the smaller ones.
    """

    def __init__(self, sizes: Iterable[int]) -> None:
        self.sizes = sorted(sizes)
        self.found: dict[Hashable, Any] = {}


class Training(_Rows):
    """The rows that one model is fitted to: those of a class, or all of them.

    Parameters
    ----------
    rows
        A matrix of real numbers, which may be a memory map. It is not copied.
    classes
        All the classes, if these rows are one of several.
    labels
        Each row's class number, if they are of several classes.
    device
        The torch device for the neighbour search; by default, that of this process.
    ladder
        The training sets of other sizes that begin with the same rows.

    Attributes
    ----------
    wanted
        What detectors will ask for, such as each k, so that one table can serve them all.
    """

    def __init__(
        self,
        rows: ArrayLike | RowSource,
        classes: "Classes | None" = None,
        *,
        labels: Ints | None = None,
        device: str | None = None,
        ladder: Ladder | None = None,
    ) -> None:
        super().__init__(rows)
        self.classes = classes
        self.labels = labels
        self.ladder = ladder
        self.device = device or default_device()
        self.facts: dict[Hashable, Any] = {}
        self.wanted: dict[Hashable, set[Any]] = defaultdict(set)
        self._queries: dict[Hashable, Queries] = {}
        self._unscaled: RowSource | None = None

    def subset(self, chosen: Chosen) -> "Training":
        """Return the `chosen` rows as training rows of their own."""
        labels = None if self.labels is None else self.labels[chosen]
        return Training(self.source.subset(chosen), labels=labels, device=self.device)

    def queries(self, chosen: Chosen = ALL) -> Queries:
        """Return the `chosen` rows as queries: the same object each time, so that facts about them are shared."""
        key = None if is_all(chosen) else np.arange(self.n)[chosen].tobytes()
        if key not in self._queries:
            self._queries[key] = Queries((self._unscaled or self.source).subset(chosen))
            self._queries[key].are_training_rows = True
        return self._queries[key].normalized() if self._unscaled else self._queries[key]

    @fact
    def normalized(self) -> "Training":
        """Return the rows at unit length. Their `queries` are these rows' `queries`, normalised."""
        classes = self.classes.normalized() if self.classes else None
        unit = Training(self.queries().normalized().source, classes, labels=self.labels, device=self.device)
        unit._queries = self._queries
        unit._unscaled = self._unscaled or self.source
        return unit

    def release(self, keep_rows: bool) -> None:
        """Drop what a fitted model no longer needs: the queries and, unless `keep_rows`, the rows."""
        self._queries = {}
        self._unscaled = None
        if not keep_rows:
            self.source = RowSource(np.empty((0, self.d)))
        elif not self.source.streams:
            self.source = RowSource(self.rows)  # without the array that they were taken from

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_queries": {}}  # their facts are held by weak references


class Classes:
    """The training rows of several classes, which are read one class at a time.

    Parameters
    ----------
    rows
        A matrix of real numbers, which may be a memory map. It is not copied.
    indices
        The row numbers of each class.
    device
        The torch device for the neighbour search; by default, that of this process.
    """

    def __init__(self, rows: ArrayLike | RowSource, indices: list[Ints], *, device: str | None = None) -> None:
        self.source = as_source(rows)
        self.n = sum(map(len, indices))
        self.d = self.source.d
        self.indices = indices
        self.device = device
        self.facts: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Training]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Training:
        rows = self.source.share(self.indices[number], self.n)
        return Training(rows, self if len(self) > 1 else None, device=self.device)

    @fact
    def normalized(self) -> "Classes":
        """Return the same classes, with their rows at unit length."""
        return Classes(self.source.normalized(), self.indices, device=self.device)

    def release(self) -> None:
        """Drop the rows, once every fact that a fitted model needs has been computed."""
        self.source = RowSource(np.empty((0, self.d)))
