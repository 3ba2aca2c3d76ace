"""Replace files and folders so that a reader, or a killed writer, never meets half of one."""

import ctypes
import glob
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name to write a file or folder under, and move it to `path` if all went well."""
    draft = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.draft{path.suffix}")
    try:
        yield draft
        if draft.is_dir() and path.exists():
            _exchange(draft, path)
        else:
            draft.replace(path)
    finally:
        remove(draft)


def write_whole(path: Path, content: bytes | str) -> None:
    """Write `content` to the file at `path`."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_drafts(path: Path) -> None:
    """Delete what killed writers of `path` have left. The caller knows that none is at work."""
    for draft in path.parent.glob(f".{glob.escape(path.stem)}.????????.draft{path.suffix}*"):
        remove(draft)


def remove(path: Path) -> None:
    """Delete the file or folder at `path`, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders: in one step where the system can, else with a moment in which `second` is missing."""
    working_directory = -100  # AT_FDCWD
    exchange = 2  # RENAME_EXCHANGE, which NFS and Lustre refuse
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if swap is None or swap(working_directory, bytes(first), working_directory, bytes(second), exchange) != 0:
        aside = first.with_name(f"{first.name}.old")
        second.rename(aside)
        first.rename(second)
        aside.rename(first)
