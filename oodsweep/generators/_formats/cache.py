"""Rows that took work to read, kept on the machine's own disk so that all its processes map one copy.

An entry is named by all that determines it, so it is never stale. Where nothing can be kept, a file is read again.
"""

import fcntl
import json
import math
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.lib import format as npy

from oodsweep._core.arrays import blocks
from oodsweep._core.atomic import replacing
from oodsweep.generators._formats.numpy_files import read_npy, write_npz

MOST_BYTES = 32 * 2**30
MOST_OF_FREE_SPACE = 0.5
_BLOCK_ROWS = 1000  # so that turning columns into rows stays within the processor's cache
_WRITING_THREADS = 4


class LazyRows(NamedTuple):
    """Rows that are put together a block at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    block: Callable[[slice], np.ndarray]


Gather = Callable[[LazyRows], np.ndarray]


class Entry(NamedTuple):
    """Rows, and what is known of them."""

    rows: np.ndarray
    labels: np.ndarray | None
    about: dict[str, Any]


def cache_folder() -> Path:
    """Return where the entries are. A home folder would be shared between machines, and often has a quota."""
    return Path(tempfile.gettempdir()) / f"oodsweep-rows-{os.getuid()}"


def in_memory(rows: LazyRows) -> np.ndarray:
    """Put rows together without keeping them."""
    array = np.empty(rows.shape, rows.dtype)
    for block in blocks(len(array), _BLOCK_ROWS):
        array[block] = rows.block(block)
    return array


def cached(key: str, source: Path, read: Callable[[Gather], Entry]) -> Entry:
    """Return the entry of a key. One process calls `read` for it, and the others wait.

    `read` is given a function that puts rows together right in the cache. Rows that it maps from the file `source`
    are not copied: the entry says where they lie there.
    """
    copy = cache_folder() / f"{key}.npy"
    record = copy.with_suffix(".npz")

    def gather(rows: LazyRows) -> np.ndarray:
        try:
            return _write_rows(copy, rows)
        except OSError:
            return in_memory(rows)

    with ExitStack() as stack:
        try:
            _make_private(copy.parent)
            stack.enter_context(_locked(copy.with_suffix(".lock")))
        except OSError:
            return read(in_memory)
        with suppress(OSError, ValueError, EOFError, BadZipFile):  # missing, or cut short by a power cut
            return _load(record, copy, source)
        record.unlink(missing_ok=True)  # it vouches for the copy, which is about to change
        entry = read(gather)
        with suppress(OSError):
            if not isinstance(entry.rows, np.memmap):
                rows = LazyRows(entry.rows.shape, entry.rows.dtype, entry.rows.__getitem__)
                entry = entry._replace(rows=_write_rows(copy, rows))
            _save(record, entry, copy)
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


def _write_rows(path: Path, rows: LazyRows) -> np.ndarray:
    row_bytes = math.prod(rows.shape[1:]) * rows.dtype.itemsize
    _make_room(path.parent, rows.shape[0] * row_bytes)
    with replacing(path) as draft, ThreadPoolExecutor(_WRITING_THREADS) as pool:
        with draft.open("wb") as file:
            npy.write_array_header_1_0(file, {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape})
            start = file.tell()

        def write(block: slice) -> None:
            with draft.open("r+b") as file:
                file.seek(start + block.start * row_bytes)
                file.write(np.ascontiguousarray(rows.block(block), rows.dtype).data)

        list(pool.map(write, blocks(rows.shape[0], _BLOCK_ROWS)))
        return read_npy(draft)  # mapped first, since another process may clear it away once it has its name


def _save(record: Path, entry: Entry, copy: Path) -> None:
    rows: Any = entry.rows
    place = None
    if Path(rows.filename).parent.resolve() != copy.parent.resolve():
        order = "C" if rows.flags.c_contiguous else "F"
        place = {"dtype": rows.dtype.str, "offset": int(rows.offset), "shape": rows.shape, "order": order}
    _make_room(record.parent, 0 if entry.labels is None else entry.labels.nbytes)
    write_npz(record, {"labels": entry.labels, "about": json.dumps([place, entry.about])})


def _load(record: Path, copy: Path, source: Path) -> Entry:
    with record.open("rb") as file, np.load(file) as arrays:
        labels = arrays.get("labels")
        place, about = json.loads(str(arrays["about"]))
    os.utime(record)
    if place:
        return Entry(np.memmap(source, mode="r", **place), labels, about)
    os.utime(copy)
    return Entry(read_npy(copy), labels, about)


def _make_room(folder: Path, size: int) -> None:
    """Delete what was used longest ago, drafts of killed processes too. A mapped file lives on for its readers."""
    found = {}
    for path in folder.glob("*.np[yz]"):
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
