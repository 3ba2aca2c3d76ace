"""Settings of the whole process that a batch needs.

The process may be the user's own, and may run several batches at once. So the first batch saves the settings, and the
last one puts them back.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

from oodsweep._core.devices import default_device, set_default_device

_lock = threading.Lock()
_undo = ExitStack()
_listeners: dict[threading.Thread, Callable[[str], None]] = {}  # one for each running batch


@contextmanager
def batch_settings(
    pools: ThreadpoolController, threads: int, device: str | None, warn: Callable[[str], None]
) -> Iterator[None]:
    """Set the process up for the batch that the current thread computes.

    Parameters
    ----------
    pools : ThreadpoolController
    threads : int
        How many threads they may use.
    device : str or None
        The GPU of this worker, if it has one.
    warn : callable
        Gets the text of each warning that would be shown.
    """
    thread = threading.current_thread()
    with _lock:
        limits = pools.limit(limits=threads)
        if not _listeners:
            _undo.callback(limits.restore_original_limits)
            _undo.callback(set_default_device, default_device())
            _divert_warnings()
        if device:
            set_default_device(device)
        _listeners[thread] = warn
    try:
        yield
    finally:
        with _lock:
            del _listeners[thread]
            if not _listeners:
                _undo.close()


def _divert_warnings() -> None:
    """Send warnings to the batch that gave them. `catch_warnings` would swap the filters of every thread."""
    show = warnings.showwarning

    def divert(message: Any, category: type[Warning], filename: str, lineno: int, *rest: Any, **more: Any) -> None:
        thread = threading.current_thread()
        listeners = dict(_listeners)
        if not listeners or thread is threading.main_thread():
            show(message, category, filename, lineno, *rest, **more)
            return
        warn = listeners.get(thread) or next(iter(listeners.values()))  # a cell may have threads of its own
        warn(f"{filename}:{lineno}: {category.__name__}: {message}")

    warnings.showwarning = divert
    _undo.callback(setattr, warnings, "showwarning", show)
