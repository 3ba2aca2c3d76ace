"""What a result depends on besides its key: files, under names that follow a study when it moves.

============================  ========================================================
name                          stands for
============================  ========================================================
``data/w.npy``                the content of a file, from the study's folder
``./w.npy``                   the same, from the working directory
``/data/w.npy``               the same, at a fixed place
``the presence of w.npy``     whether it exists, and its size
``the list of data/*.csv``    the names that match
``the imported helper.py``    the content of the first such file along ``sys.path``
============================  ========================================================
"""

import glob
import hashlib
import importlib.util
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from oodsweep._core.digests import digest
from oodsweep.plugins.syntax import read_statements

PRESENCE = "the presence of "
LISTING = "the list of "
IMPORTED = "the imported "
MISSING = "missing"
UNSTABLE = "changed while in use"
"""The digest of a file that was seen in two states. No file has it, so the result is computed again."""
_CLOCK_TICK = 2.0  # seconds, on the coarsest file systems


def current_digest(name: str, base: str, search_path: Iterable[str] = ()) -> str:
    """Return the digest that one dependency has now.

    Parameters
    ----------
    name : str
        The dependency.
    base : str
        The study's folder, resolved.
    search_path : iterable of str, optional
        The driver's `sys.path`, for an imported file.
    """
    if name.startswith(LISTING):
        return _listing_digest(name.removeprefix(LISTING), base)
    if name.startswith(PRESENCE):
        return _presence(_path(name.removeprefix(PRESENCE), base))
    if name.startswith(IMPORTED):
        digests = (file_digest(Path(folder, name.removeprefix(IMPORTED))) for folder in search_path)
        return next((found for found in digests if found != MISSING), MISSING)
    return file_digest(_path(name, base))


def file_digest(path: Path) -> str:
    """Hash a file's bytes, or the statements of a Python file.

    Parameters
    ----------
    path : Path
        The file, which may be missing.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return "no regular file"  # reading a pipe would take what the plug-in waits for
        # A second edit within one tick of the clock would leave the times as they are.
        is_settled = time.time() - status.st_ctime > _CLOCK_TICK
        hashed = _hash_once if is_settled else _hash_once.__wrapped__
        return hashed(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except (OSError, ValueError):
        return MISSING


def add_digests(digests: dict[str, str], further: dict[str, str]) -> None:
    """Add dependencies to others, marking those that the two saw in different states.

    Parameters
    ----------
    digests : dict
        Digests by name; changed in place.
    further : dict
        Those to add.
    """
    for name, found in further.copy().items():  # another thread may be adding to it
        if digests.setdefault(name, found) != found:
            digests[name] = UNSTABLE


@dataclass(frozen=True)
class Naming:
    """Names a path by what it follows from: the working directory, the study's folder, or neither.

    Parameters
    ----------
    base : str
        The study's folder, resolved.
    cwd : str
        The driver's working directory.
    locates_itself : bool
        Whether the code asks where its own files are, so that a path outside the study's folder may move with it.
    """

    base: str
    cwd: str
    locates_itself: bool = False

    def names(self, path: str, spelled: Iterable[str]) -> list[str]:
        """Return the names under which a path has to stay the same.

        Parameters
        ----------
        path : str
            As the code gave it.
        spelled : iterable of str
            The absolute paths that the code was told. Those stay where they are when the study moves.
        """
        if not path.startswith(os.sep) and str(Path.cwd()) == self.cwd:
            return [f"./{Path(path)}"]
        fixed = absolute(path)
        relative = os.path.relpath(fixed, self.base)
        is_inside = not relative.startswith(os.pardir)
        if fixed.startswith(tuple(spelled)):
            return [fixed, relative] if is_inside else [fixed]
        return [relative] if is_inside or self.locates_itself else [fixed]


def listing_name(folder: str, pattern: str) -> str:
    """Name the list of the files that match a pattern.

    Parameters
    ----------
    folder : str
        The name of the folder in which it starts.
    pattern : str
        As `glob` takes it.

    Examples
    --------
    >>> listing_name(".", "*.csv"), listing_name("./.", "*.csv")
    ('the list of *.csv', 'the list of ./*.csv')
    """
    return LISTING + f"{glob.escape(folder)}/{pattern}".removeprefix("./" if folder in (".", "./.") else "")


def absolute(path: str) -> str:
    """Make a path absolute. Links stay, since they may be pointed elsewhere, unless `..` leads out of them.

    Parameters
    ----------
    path : str
        Absolute, or from the working directory.
    """
    head, up, tail = str(Path(path).absolute()).rpartition("/../")
    return os.path.normpath(Path(os.path.realpath(head + up), tail) if up else tail)


def _path(name: str, base: str) -> Path:
    return Path(name) if name.startswith("./") else Path(base, name)


def _presence(path: Path) -> str:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return MISSING
    return "a folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes"


def _listing_digest(pattern: str, base: str) -> str:
    root = None if pattern.startswith("./") else base
    names = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207
    return digest(sorted(name for name in names if "__pycache__" not in name))


@lru_cache(maxsize=2**16)
def _hash_once(path: Path, _version: tuple[int, ...]) -> str:
    if path.suffix == ".py":
        with suppress(SyntaxError, UnicodeError):
            return read_statements(importlib.util.decode_source(path.read_bytes())).digest
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
