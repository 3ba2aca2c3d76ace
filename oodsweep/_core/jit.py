"""Numba, ready to use. Importing this takes a quarter of a second, which a fork server spends once for all workers."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target
from numba.extending import register_jitable

_config: Any = numba.config
_compiling = threading.Lock()


@cache
def cache_folder() -> Path | None:
    """Return where this CPU model's compiled loops are kept, or None if no place can be written to.

    Numba numbers its cache files without a lock. If unlike machines shared a folder, as they do on a cluster, one's
    code could land under the other's entry.
    """
    target = cpu_target.target_context.codegen().magic_tuple()  # the platform, the CPU and its features
    model = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
    bases = (
        _config.CACHE_DIR,
        Path(__file__).with_name("__pycache__"),
        os.environ.get("XDG_CACHE_HOME") or "~/.cache",
    )
    for base in filter(None, bases):
        with suppress(OSError, RuntimeError):  # the second means that there is no home folder
            folder = Path(base).expanduser() / "oodsweep-numba" / model
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@cache
def _register(helper: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, error_model="numpy")(helper)


def jit(
    function: Callable[..., Any],
    signature: str,
    *,
    helpers: Iterable[Callable[..., Any]] = (),
    reorder: bool = False,
) -> Callable[..., Any]:
    """Compile a function, or load it from the disk cache. One signature each keeps that free of races.

    Parameters
    ----------
    function
        The loop.
    signature, reorder
        As for `compiled`.
    helpers
        Plain functions that it may call.
    """
    types = re.sub(r"in\((.*?)\)", r"Array(\1, 'C', readonly=True)", signature)
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
    }
    with _compiling:
        for helper in helpers:
            _register(helper)
        folder = cache_folder()
        if folder is None:
            return numba.njit(types, **options)(function)
        users_folder = _config.CACHE_DIR
        _config.CACHE_DIR = str(folder)  # Numba has no such option for one function
        try:
            return numba.njit(types, cache=True, **options)(function)
        except (RuntimeError, OSError):  # a full disk, for one
            return numba.njit(types, **options)(function)
        finally:
            _config.CACHE_DIR = users_folder


jit(lambda: None, "void()")  # Numba sets itself up on first use
