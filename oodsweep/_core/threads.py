"""Run loops over rows in as many threads as BLAS may use."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from oodsweep._core.arrays import blocks

T = TypeVar("T")

THREAD_WORK = 2_000_000  # array elements below which threads cost more than they save


@cache
def blas() -> ThreadpoolController:
    """Return the controller of NumPy's and SciPy's BLAS, whose thread count all our kernels follow."""
    import scipy.linalg.blas  # noqa: F401  (a controller sees only the libraries that are loaded)

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Return how many threads BLAS may use now."""
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def each(function: Callable[[Any], T], items: Iterable[Any], *, work: float) -> list[T]:
    """Map a function over items; in threads, each with a single-threaded BLAS, if there is enough work.

    Parameters
    ----------
    function
        What to call with each item.
    items
        The items.
    work
        Roughly how many array elements all the calls touch.
    """
    items = list(items)
    threads = thread_count() if work >= THREAD_WORK and len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    with blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def by_rows(function: Callable[[slice], T], length: int, *, width: float, size: int | None = None) -> list[T]:
    """Map a function over slices of rows, in threads if there is enough work.

    Parameters
    ----------
    function
        What to call with each slice.
    length
        The number of rows.
    width
        Roughly how many array elements the function touches for each row.
    size
        The most rows in a slice; by default, a thread's whole share.
    """
    work = length * width
    share = math.ceil(length / thread_count()) if work >= THREAD_WORK else length
    size = min(share, size or share)
    if 0 < length <= size:
        return [function(slice(0, length))]
    return each(function, blocks(length, size), work=work)
