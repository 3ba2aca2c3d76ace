"""Numba, ready to use. Importing this takes a quarter of a second, which a fork server spends once for all workers."""

import re
import threading
from collections.abc import Callable
from typing import Any

import numba

_compiling = threading.Lock()


def jit(function: Callable[..., Any], signature: str, *, reorder: bool = False) -> Callable[..., Any]:
    """Compile a function, or load it from the disk cache. One signature each keeps that free of races."""
    types = re.sub(r"in\((.*?)\)", r"Array(\1, 'C', readonly=True)", signature)
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
    }
    with _compiling:
        try:
            return numba.njit(types, cache=True, **options)(function)
        except (RuntimeError, OSError):  # neither the install nor the home folder can hold the cache
            return numba.njit(types, **options)(function)


jit(lambda: None, "void()")  # Numba sets itself up on first use
