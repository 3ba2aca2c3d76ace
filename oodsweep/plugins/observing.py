"""Seeing what users' code does with files, through Python's audit events.

An audit hook cannot be removed, so ours is added when a plug-in first runs, and returns at once for other code.
"""

import importlib.util
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any

from oodsweep.plugins.callers import Caller, find_caller, is_inner_step, module_name, outer_frames
from oodsweep.plugins.children import Use, reports
from oodsweep.plugins.dependencies import Naming, absolute
from oodsweep.plugins.installed import is_installed_file
from oodsweep.plugins.watch import Setting, Watch

BACKGROUND_WATCH = "__oodsweep_watch__"
"""The builtin of users' modules that holds the watch for the threads that they start."""
_OUR_THREADS = {"distributed", "oodsweep", "tornado"}
_WRITING_EVENTS = {"os.remove", "os.rename", "os.truncate"}
_WRITING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_FOLDER_EVENTS = {"os.mkdir", "tempfile.mkdtemp"}
_LISTING_EVENTS = {"os.listdir", "os.scandir"}
_GLOB_EVENTS = {"glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"}
_PROGRAM_EVENTS = {"os.posix_spawn", "os.system", "subprocess.Popen"}
_EVENTS = {"open", "os.stat", "pickle.find_class"} | _PROGRAM_EVENTS
_EVENTS |= _WRITING_EVENTS | _FOLDER_EVENTS | _LISTING_EVENTS | _GLOB_EVENTS
_real_stat = os.stat


class _Thread(threading.local):
    watch: Watch | None = None
    is_busy = False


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


def hear_children() -> None:
    """Pass on what child processes have reported. A pool may serve several plug-ins, so each running watch gets it."""
    with _switch, unobserved():
        uses = reports.collect()
        for watch in _running:
            watch.of_children += uses


def retire_children() -> None:
    """End the processes that an earlier run has left for later use, unless a call may be using them."""
    if not _running:
        reports.retire_pool()


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep oodsweep's own use of files on this thread from being reported."""
    before = _thread.is_busy
    _thread.is_busy = True
    try:
        yield
    finally:
        _thread.is_busy = before


@cache
def _add_hook() -> None:
    for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if _real_stat in supporting:
            supporting.add(_stat)
    sys.addaudithook(_hear)
    os.register_at_fork(before=_prepare_fork)
    # Each new process gets a copy of these settings.
    multiprocessing.current_process()._config["oodsweep"] = _Invitation()  # type: ignore[attr-defined]


def _prepare_fork() -> None:
    if _thread.watch is not None:
        with unobserved():
            reports.open()


class _Invitation:
    """Has a spawned process observe itself, as a forked one does. `multiprocessing` unpickles it there."""

    def __reduce__(self) -> tuple[Any, ...]:
        watches = _listening_watches()
        if not watches:
            return tuple, ()
        watch = watches[0]
        with unobserved():
            return _observe_for_parent, (DupFd(reports.open()), watch.setting.naming, watch.spelled)


def _observe_for_parent(descriptor: Any, naming: Naming, spelled: frozenset[str]) -> _Invitation:
    reports.join(descriptor.detach())
    start(Watch(Setting(naming, spelled, on_unpickling=lambda module: None)))
    return _Invitation()  # for its own children


@wraps(_real_stat, assigned=("__name__", "__doc__"))
def _stat(path: Any, **options: Any) -> os.stat_result:
    if options.get("dir_fd") is None:
        _hear("os.stat", (path,))
    return _real_stat(path, **options)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or _thread.is_busy:
        return
    watches = _listening_watches()
    if not watches:
        return
    with unobserved():
        for watch in watches:
            if event == "pickle.find_class":
                watch.setting.on_unpickling(arguments[0])
            elif event in _PROGRAM_EVENTS:
                if find_caller() is Caller.USER:
                    watch.start_program()
            elif not isinstance(arguments[0], int):  # a descriptor was seen when it was opened
                _report(watch, event, os.fsdecode(arguments[0] or "."), arguments)


def _listening_watches() -> list[Watch]:
    """Return this thread's watch or, in a helper thread, those of the code that it may be working for."""
    if _thread.watch is not None:
        return [_thread.watch]
    if threading.get_ident() == threading.main_thread().ident:
        return []
    for frame in outer_frames():
        if BACKGROUND_WATCH in frame.f_builtins:
            return [frame.f_builtins[BACKGROUND_WATCH]]
        if module_name(frame).partition(".")[0] in _OUR_THREADS:
            return []
    return _running.copy()


def _report(watch: Watch, event: str, path: str, arguments: tuple[Any, ...]) -> None:
    names = []
    is_written = event in _WRITING_EVENTS or (event == "open" and bool(arguments[2] & _WRITING_FLAGS))
    if event in ("os.remove", "os.rename") and arguments[-1] not in (None, -1):
        return  # the path starts from a descriptor, as in `rmtree`, and may look like one of the inputs
    if is_written:
        path = os.fsdecode(arguments[1]) if event == "os.rename" else path
        watch.write(path)
    elif event in _FOLDER_EVENTS:
        watch.make_folder(path, is_temporary=event == "tempfile.mkdtemp")
    else:
        if event == "open" and path.endswith(".pyc"):
            _refuse_bytecode(path)
        caller = find_caller()
        if caller is not Caller.MACHINERY:
            names = _report_reading(watch, event, path, arguments)
        if caller is Caller.LIBRARY:
            watch.through_libraries.update(names)
    if reports.is_in_child and (names or is_written):
        reports.tell(Use(absolute(path), {name: watch.digests[name] for name in names}, is_written))


def _report_reading(watch: Watch, event: str, path: str, arguments: tuple[Any, ...]) -> list[str]:
    if event == "open":
        return watch.read_or_write(path) if arguments[2] & os.O_RDWR else watch.read(path)
    if event == "glob.glob/2":
        return watch.search(*_split_pattern(Path(os.fsdecode(arguments[2] or ""), path)))
    if event in _GLOB_EVENTS:
        return watch.search(path, f"**/{arguments[1]}" if event.endswith("rglob") else str(arguments[1]))
    if is_inner_step():
        return []
    return watch.search(path, "*") if event in _LISTING_EVENTS else watch.look_for(path)


def _refuse_bytecode(path: str) -> None:
    """Send a loader to the user's source: bytecode counts as current after an edit in the same second."""
    with suppress(ValueError):
        source = importlib.util.source_from_cache(path)
        if not is_installed_file(source) and Path(source).exists():
            raise FileNotFoundError(path)


def _split_pattern(pattern: Path) -> tuple[str, str]:
    """Split a pattern into the folder that it starts from, and the rest."""
    folder = next(folder for folder in pattern.parents or [pattern] if not set(str(folder)) & set("*?["))
    return str(folder), str(pattern.relative_to(folder))
