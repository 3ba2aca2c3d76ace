"""Loops that Numba compiles when they are first called."""

from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def compiled(signature: str, *, reorder: bool = False) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Compile a loop with Numba when it is first called, so that planning and the command line never import Numba.

    In `signature`, `in(f8, 2)` is a C-ordered array that is only read. `reorder` lets sums be vectorised, and keeps
    NaN and infinity.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @cache
        def build() -> Callable[P, T]:
            from oodsweep._core.jit import jit

            return jit(function, signature, reorder=reorder)

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return build()(*args, **kwargs)

        return call

    return decorate
