"""Training rows with their classes and their classifier's head: all that a detector may be fitted to."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import ALL, Chosen, Ints
from oodsweep.detectors.heads import Head, Identity, summary
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.probe import Probe
from oodsweep.detectors.rows import Classes, Queries, RowSource, Training
from oodsweep.errors import InputError

_CALIBRATION_STREAM = 1_000_033  # keeps this draw apart from the others of a seed


class TrainingData:
    """The rows that detectors are fitted to. Detectors that are given the same object share their facts.

    Parameters
    ----------
    rows : ndarray of shape (rows, d)
        Of any real type; it may be a memory map, and is not copied.
    indices : sequence of ndarray, optional
        The row numbers of each class, in the sorted order of the classes; by default all rows are of one class. Rows
        that no class lists are left out, and the others are numbered in the order of `rows`. A row that two
        classes list counts twice.
    head : Head, "probe" or "identity", optional
        The last layer of the classifier that the rows come from.
    device : str, optional
        The torch device for the neighbour search.

    Attributes
    ----------
    n, d, class_count : int
        The size.
    labels : ndarray or None
        Each training row's class number, if there are several.
    members : list of ndarray
        The training rows of each class, in the order of `indices`.
    """

    def __init__(
        self,
        rows: NDArray[Any],
        indices: Sequence[Ints] | None = None,
        *,
        head: Head | Literal["probe", "identity"] | None = None,
        device: str | None = None,
    ) -> None:
        self.labels: Ints | None = None
        self.members: list[Ints] = []
        self.source = RowSource(rows) if indices is None else self._number_rows(rows, indices)
        self.n = self.source.n
        self.d = self.source.d
        self.class_count = max(1, len(self.members))
        self.device = device
        self.head = self._checked(head)

    def _number_rows(self, rows: NDArray[Any], indices: Sequence[Ints]) -> RowSource:
        listed = np.concatenate(indices)
        sizes = [len(chosen) for chosen in indices]
        order = np.argsort(listed, kind="stable")
        numbers = np.empty_like(order)
        numbers[order] = np.arange(len(order))
        self.members = [numbers[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
        if len(indices) > 1:
            self.labels = np.repeat(np.arange(len(indices)), sizes)[order]
        covered = listed[order]
        return RowSource(rows, None if np.array_equal(covered, np.arange(len(rows))) else covered)

    def _checked(self, head: Head | str | None) -> Head | Identity | Probe | None:
        if head is None:
            return None
        if head == "probe":
            return Probe(Training(self.source, labels=self.labels))
        if isinstance(head, Head) and head.d != self.d:
            raise InputError(f"the head takes {head.d} features, but the rows have {self.d}")
        return head if isinstance(head, Head) else Identity(self.d)

    @property
    def head_has_our_classes(self) -> bool:
        """Whether the head's rows are the classes of the training rows. Most detectors can do without that."""
        if self.head is None or self.labels is None:
            return False
        return isinstance(self.head, Probe) or self.head.class_count == self.class_count

    @cached_property
    def pooled(self) -> Training:
        """All rows, for one fit."""
        return Training(self.source, labels=self.labels, device=self.device)

    @cached_property
    def classes(self) -> Classes:
        """The rows class by class."""
        return Classes(self.source, self.members, device=self.device)

    def forget(self) -> None:
        """Free the facts that detectors have shared so far; a probe stays fitted."""
        self.__dict__.pop("pooled", None)
        self.__dict__.pop("classes", None)

    def is_pooled(self, measure: Measure) -> bool:
        """Say whether a measure is fitted once, to all rows."""
        return self.labels is None or not measure.per_class

    def calibration_rows(self, limit: int | None, seed: int) -> Chosen:
        """Draw the training rows that the overall threshold comes from: all, or at most `limit`."""
        if limit is None or limit >= self.n:
            return ALL
        rng = np.random.default_rng([_CALIBRATION_STREAM, seed])
        return np.sort(rng.choice(self.n, limit, replace=False))

    def head_classes(self, queries: Queries) -> Ints | None:
        """Return the class that the head predicts for each query, or None if no head knows the classes."""
        if self.head is None or not self.head_has_our_classes:
            return None
        return summary(self.head.head(False, None) if isinstance(self.head, Probe) else self.head, queries).label
