"""Seeing what users' code does with files, through Python's audit events.

An audit hook cannot be removed, so ours is added when a plug-in first runs, and returns at once for other code.
"""

import enum
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from oodsweep.plugins.installed import is_installed_file
from oodsweep.plugins.watch import Watch

BACKGROUND_WATCH = "__oodsweep_watch__"
"""The builtin of users' modules that holds the watch for the threads that they start."""
# What these read is not data: modules, an installed package's settings, and source lines for tracebacks.
_MACHINERY = ("importlib.metadata", "importlib_metadata", "inspect", "linecache", "numba", "pkg_resources", "tempfile")
# These open a file each time that they are asked for it.
_PLAIN_READERS = sys.stdlib_module_names | {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "torch", "xarray", "zarr"}
_PLAIN_READERS |= {"PIL", "imageio", "joblib", "skimage", "torchvision", "yaml"}
_OUR_THREADS = {"distributed", "oodsweep", "tornado"}
_WRITING_EVENTS = {"os.remove", "os.rename", "os.truncate"}
_FOLDER_EVENTS = {"os.mkdir", "tempfile.mkdtemp"}
_LISTING_EVENTS = {"os.listdir", "os.scandir"}
_GLOB_EVENTS = {"glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"}
_EVENTS = {"open", "os.stat", "pickle.find_class"} | _WRITING_EVENTS | _FOLDER_EVENTS | _LISTING_EVENTS | _GLOB_EVENTS
_real_stat = os.stat


class _Thread(threading.local):
    watch: Watch | None = None
    is_busy = False


class _Caller(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    MACHINERY = enum.auto()


_thread = _Thread()
_running: list[Watch] = []
_switch = threading.Lock()


def start(watch: Watch) -> Watch | None:
    """Report this thread's use of files to a watch, and return the one that it replaces.

    Parameters
    ----------
    watch : Watch
        It also hears of helper threads, such as a pool's, that cannot be told to work for another.
    """
    _add_hook()
    outer = _thread.watch
    _thread.watch = watch
    with _switch:
        _running.append(watch)
        os.stat = _stat  # `exists` and its kind have no audit event
    return outer


def stop(watch: Watch, outer: Watch | None) -> None:
    """Undo `start`.

    Parameters
    ----------
    watch : Watch
        What `start` was given.
    outer : Watch or None
        What it returned.
    """
    _thread.watch = outer
    with _switch:
        _running.remove(watch)
        if not _running:
            os.stat = _real_stat


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep oodsweep's own use of files on this thread from being reported."""
    before = _thread.is_busy
    _thread.is_busy = True
    try:
        yield
    finally:
        _thread.is_busy = before


def is_users_import() -> bool:
    """Say whether the import in progress was asked for by the user's code, and not by a package."""
    for frame in _stack():
        if not _module(frame).startswith(("importlib", "_frozen_importlib")):
            return not is_installed_file(frame.f_code.co_filename)
    return False


def is_loading_library() -> bool:
    """Say whether this thread is running the top level of an installed module."""
    for frame in _stack():
        if frame.f_code.co_name == "<module>":
            return is_installed_file(frame.f_code.co_filename)
        if not is_installed_file(frame.f_code.co_filename):
            break
    return False


@cache
def _add_hook() -> None:
    for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if _real_stat in supporting:
            supporting.add(_stat)
    sys.addaudithook(_hear)


@wraps(_real_stat, assigned=("__name__", "__doc__"))
def _stat(path: Any, **options: Any) -> os.stat_result:
    if options.get("dir_fd") is None:
        _hear("os.stat", (path,))
    return _real_stat(path, **options)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or _thread.is_busy:
        return
    watches = [_thread.watch] if _thread.watch else _watches_of_helper_thread()
    if not watches:
        return
    with unobserved():
        for watch in watches:
            if event == "pickle.find_class":
                watch.on_unpickling(arguments[0])
            elif not isinstance(arguments[0], int):  # a descriptor was seen when it was opened
                _report(watch, event, os.fsdecode(arguments[0] or "."), arguments)


def _watches_of_helper_thread() -> list[Watch]:
    if threading.get_ident() == threading.main_thread().ident:
        return []
    for frame in _stack():
        if BACKGROUND_WATCH in frame.f_builtins:
            return [frame.f_builtins[BACKGROUND_WATCH]]
        if _module(frame).partition(".")[0] in _OUR_THREADS:
            return []
    return _running.copy()


def _report(watch: Watch, event: str, path: str, arguments: tuple[Any, ...]) -> None:
    if event in _FOLDER_EVENTS:
        watch.make_folder(path, is_temporary=event == "tempfile.mkdtemp")
    elif event == "os.rename":
        watch.write(os.fsdecode(arguments[1]))
    elif event in _WRITING_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)):
        watch.write(path)
    else:
        caller = _caller()
        if caller is not _Caller.MACHINERY:
            names = _report_reading(watch, event, path, arguments)
            if caller is _Caller.LIBRARY:
                watch.through_libraries.update(names)


def _report_reading(watch: Watch, event: str, path: str, arguments: tuple[Any, ...]) -> list[str]:
    if event == "open":
        _refuse_bytecode(path)
        return watch.read_or_write(path) if arguments[2] & os.O_RDWR else watch.read(path)
    if event == "glob.glob/2":
        return watch.search(*_split_pattern(Path(os.fsdecode(arguments[2] or ""), path)))
    if event in _GLOB_EVENTS:
        return watch.search(path, f"**/{arguments[1]}" if event.endswith("rglob") else str(arguments[1]))
    if _is_inner_step():
        return []
    return watch.search(path, "*") if event in _LISTING_EVENTS else watch.look_for(path)


def _refuse_bytecode(path: str) -> None:
    """Send a loader to the user's source: bytecode counts as current after an edit in the same second."""
    with suppress(ValueError):
        source = importlib.util.source_from_cache(path)
        if path.endswith(".pyc") and not is_installed_file(source) and Path(source).exists():
            raise FileNotFoundError(path)


def _split_pattern(pattern: Path) -> tuple[str, str]:
    """Split a pattern into the folder that it starts from, and the rest."""
    folder = next(folder for folder in pattern.parents or [pattern] if not set(str(folder)) & set("*?["))
    return str(folder), str(pattern.relative_to(folder))


def _is_inner_step() -> bool:
    """Say whether a folder is looked at in order to make it, or for a pattern, which is the dependency then."""
    for frame in _stack():
        if not is_installed_file(frame.f_code.co_filename):
            return False
        if _module(frame) == "glob" or frame.f_code.co_name in ("_select_from", "makedirs", "mkdir"):
            return True
    return False


def _caller() -> _Caller:
    """Say what stands between the user's code and the file."""
    caller = _Caller.USER
    for frame in _stack():
        file = frame.f_code.co_filename
        if not is_installed_file(file):
            break
        module = _module(frame)
        if file == "<frozen importlib._bootstrap>" or module.startswith(_MACHINERY):
            return _Caller.MACHINERY
        if module.partition(".")[0] not in _PLAIN_READERS and file != "<frozen importlib._bootstrap_external>":
            caller = _Caller.LIBRARY
    return caller


def _stack() -> Iterator[FrameType]:
    """Yield this thread's frames, from the inside out, without those of this package."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not _module(frame).startswith(__package__):
            yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
