"""Loops that Numba compiles when they are first called, so that planning and the command line never import Numba."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_helpers: list[Callable[..., Any]] = []


def compiled(signature: str, *, reorder: bool = False) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Compile a loop when it is first called.

    Parameters
    ----------
    signature
        Numba's, in which `in(f8, 2)` is a C-ordered array that is only read.
    reorder
        Let sums be reordered, so that they vectorise. NaN and infinity keep their meaning.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @cache
        def build() -> Callable[P, T]:
            from oodsweep._core.jit import jit

            return jit(function, signature, helpers=_helpers, reorder=reorder)

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return build()(*args, **kwargs)

        return call

    return decorate


def inlined(function: Callable[P, T]) -> Callable[P, T]:
    """Let the compiled loops of the same file call a function, which is compiled as a part of each.

    Numba's cache watches only the file of the loop, so it would miss a change to a helper in another.
    """
    _helpers.append(function)
    return function
