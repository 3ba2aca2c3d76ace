"""Names for the common arrays, and cutting their rows into blocks."""

import itertools

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Chosen = Ints | slice
"""Some rows of an array."""
ALL = slice(None)


def is_all(chosen: Chosen) -> bool:
    """Say whether `chosen` is `ALL`."""
    return isinstance(chosen, slice) and chosen == ALL


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `size`.

    >>> blocks(10, 4)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = -(-length // max(1, size))
    ends = (length * i // max(1, count) for i in range(count + 1))
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]
