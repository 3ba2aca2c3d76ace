"""Rows that took work to read, kept on the machine's own disk so that all its processes map one copy.

An entry is named by all that determines it, so it is never stale. Where nothing can be kept, a file is read again.
"""

import fcntl
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oodsweep._core.atomic import replacing
from oodsweep.generators._formats.numpy_files import read_npy

MOST_BYTES = 32 * 2**30
MOST_OF_FREE_SPACE = 0.5


class Entry(NamedTuple):
    """Rows, and what is known of them."""

    rows: np.ndarray
    labels: np.ndarray | None
    about: dict[str, Any]


def cache_folder() -> Path:
    """Return where the entries are. A home folder would be shared between machines, and often has a quota."""
    return Path(tempfile.gettempdir()) / f"oodsweep-rows-{os.getuid()}"


def cached(key: str, source: Path, read: Callable[[], Entry]) -> Entry:
    """Return the entry of a key. One process calls `read` for it, and the others wait.

    Rows that are mapped from the file `source` are not copied: the entry says where they lie in it.
    """
    path = cache_folder() / f"{key}.rows"
    with ExitStack() as stack:
        try:
            _make_private(path.parent)
            stack.enter_context(_locked(path.with_suffix(".lock")))
        except OSError:
            return read()
        with suppress(OSError, ValueError, EOFError):  # missing, or cut short by a power cut
            return _load(path, source)
        entry = read()
        with suppress(OSError):
            _save(path, entry)
            return _load(path, source)
        return entry


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock, which the system frees if this process dies. At worst, a race reads a file twice."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _save(path: Path, entry: Entry) -> None:
    rows = entry.rows
    place = None
    if isinstance(rows, np.memmap):
        order = "C" if rows.flags.c_contiguous else "F"
        place = {"dtype": rows.dtype.str, "offset": int(rows.offset), "shape": rows.shape, "order": order}
        rows = np.zeros(1)
    labels = np.array([] if entry.labels is None else entry.labels, str)
    _make_room(path.parent, rows.nbytes + labels.nbytes)
    with replacing(path) as draft, draft.open("wb") as file:
        for array in (rows, labels, json.dumps([place, entry.about])):
            np.save(file, array)


def _load(path: Path, source: Path) -> Entry:
    rows = read_npy(path)
    with path.open("rb") as file:
        file.seek(rows.offset + rows.nbytes)
        labels = np.load(file)
        place, about = json.loads(str(np.load(file)))
    os.utime(path)
    if place:
        rows = np.memmap(source, mode="r", **place)
    return Entry(rows, labels if len(labels) else None, about)


def _make_room(folder: Path, size: int) -> None:
    """Delete what was used longest ago, drafts of killed processes too. A mapped file lives on for its readers."""
    found = {}
    for path in folder.glob("*.rows"):
        with suppress(FileNotFoundError):
            found[path] = path.stat()
    held = sum(each.st_size for each in found.values())
    limit = min(MOST_BYTES, MOST_OF_FREE_SPACE * (shutil.disk_usage(folder).free + held))
    if size > limit:
        raise OSError(f"{folder} has no room for {size} bytes")
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns):
        if held + size > limit:
            path.unlink(missing_ok=True)
            held -= found[path].st_size
