"""Compiled loops, and the threads that run them."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
P = ParamSpec("P")
T = TypeVar("T")

THREAD_WORK = 2_000_000  # array elements below which threads cost more than they save


def compiled(signature: str, *, reorder: bool = False) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Compile a loop with Numba when it is first called, so that planning and the command line never import Numba.

    In `signature`, `in(f8, 2)` is a C-ordered array that is only read. `reorder` lets sums be vectorised, and keeps
    NaN and infinity.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @cache
        def build() -> Callable[P, T]:
            from oodsweep.jit import jit

            return jit(function, signature, reorder=reorder)

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return build()(*args, **kwargs)

        return call

    return decorate


@cache
def blas() -> ThreadpoolController:
    """Return the controller of NumPy's and SciPy's BLAS, whose thread count all our kernels follow."""
    import scipy.linalg.blas  # noqa: F401  (a controller sees only the libraries that are loaded)

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `size`.

    >>> blocks(10, 4)
    [slice(0, 3, None), slice(3, 6, None), slice(6, 10, None)]
    """
    count = -(-length // max(1, size))
    return [slice(*ends) for ends in itertools.pairwise(length * i // max(1, count) for i in range(count + 1))]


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
