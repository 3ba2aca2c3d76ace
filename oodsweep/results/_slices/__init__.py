"""From a dataset to the numbers that a view shows: selecting, pinning, comparing and summarising."""

from oodsweep.results._slices.selection import select
from oodsweep.results._slices.summary import one_cell

__all__ = ["one_cell", "select"]
