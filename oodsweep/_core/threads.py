"""Run loops over rows in as many threads as BLAS may use."""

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
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def each(function: Callable[[Any], T], items: Iterable[Any], *, work: float) -> list[T]:
    """Map a function over items; in threads, each with a single-threaded BLAS, if there is enough `work`."""
    items = list(items)
    if work < THREAD_WORK or len(items) < 2 or (threads := thread_count()) == 1:
        return [function(item) for item in items]
    with blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def by_rows(function: Callable[[slice], T], length: int, *, width: float, size: int | None = None) -> list[T]:
    """Map a function over slices of `length` rows that hold `width` elements of work each, `size` rows at most."""
    work = length * width
    if work < THREAD_WORK and 0 < length <= (size or length):
        return [function(slice(0, length))]
    share = -(-length // thread_count()) if work >= THREAD_WORK else length
    return each(function, blocks(length, min(share, size or share)), work=work)
