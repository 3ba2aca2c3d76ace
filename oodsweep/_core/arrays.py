"""Names for the common arrays, and cutting their rows into blocks."""

import itertools

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `size`.

    >>> blocks(10, 4)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = -(-length // max(1, size))
    return [slice(*ends) for ends in itertools.pairwise(length * i // max(1, count) for i in range(count + 1))]
