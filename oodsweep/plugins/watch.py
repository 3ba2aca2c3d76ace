"""The record of what a stretch of the user's code did with files."""

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oodsweep.plugins.children import Use
from oodsweep.plugins.dependencies import (
    MISSING,
    PRESENCE,
    UNSTABLE,
    Naming,
    absolute,
    add_digests,
    current_digest,
    file_digest,
    listing_name,
)
from oodsweep.plugins.installed import is_installed_file
from oodsweep.plugins.syntax import LOCATING_WORDS, Statements

_SYSTEM = re.compile(r"/(proc|sys|etc|dev(?!/shm)|s?bin|lib\d*|usr/(local/)?(s?bin|lib\d*|share)|System|Library)(/|$)")
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s"'=,])(~?/[^\s"',;{%*?]+)""")
# Compiled libraries write these unseen, as `torch.save` does.
_COMPILED_FORMATS = (".ckpt", ".feather", ".h5", ".hdf5", ".nc", ".parquet", ".pt", ".pth", ".safetensors")
_SCRATCH_FOLDERS = ("__pycache__", "joblib_memmapping_folder")
_FILE_TIME_LAG = 0.01  # seconds by which a file's time may trail the clock
_SETTINGS_SIZE = 2**14  # bytes; a file that small may hold the paths of others


def spelled_paths(texts: Iterable[object]) -> set[str]:
    """Return the absolute paths that stand in texts, or in the environment variables that they name.

    Parameters
    ----------
    texts : iterable
        Constants of the code, or its arguments.

    Examples
    --------
    >>> spelled_paths(["root = '/data/{}.npy'", "a/b", 3])
    {'/data/'}
    """
    found: set[str] = set()
    for text in map(str, texts):
        named = os.environ.get(text, "") if text.isidentifier() else ""
        found.update(_ABSOLUTE_PATH.findall(f"{text} {named}"))
    return {os.path.expanduser(path) for path in found}  # noqa: PTH111


@dataclass
class Setting:
    """What the watches of one body of code share.

    Parameters
    ----------
    naming : Naming
        How paths become names.
    spelled : frozenset of str
        The absolute paths in the code, and in the small files that it has read.
    on_unpickling : callable
        Is told the module of each class or function that is about to be unpickled.
    """

    naming: Naming
    spelled: frozenset[str]
    on_unpickling: Callable[[str], None]

    def learn(self, statements: Statements) -> None:
        """Take in what the `statements` of a further module say about the paths that it will use."""
        self.spelled |= spelled_paths(statements.strings)
        if statements.words & LOCATING_WORDS:
            self.naming = replace(self.naming, locates_itself=True)


class Watch:
    """Collects the files that code reads, without installed ones, the system's, and those that it wrote.

    Parameters
    ----------
    setting : Setting
        What all calls of one body of code share.
    arguments : iterable
        What the code is called with, which may hold absolute paths.

    Attributes
    ----------
    digests : dict
        The digest of each dependency, from just before the code used it.
    through_libraries : set of str
        The dependencies that were read by a package which might keep them.
    written : set of str
        The files that the code wrote, and its temporary folders (with a closing slash).
    of_children : list of Use
        What child processes have reported meanwhile.
    """

    def __init__(self, setting: Setting, arguments: Iterable[object] = ()) -> None:
        self.setting = setting
        self.digests: dict[str, str] = {}
        self.through_libraries: set[str] = set()
        self.written: set[str] = set()
        self.of_children: list[Use] = []
        self._arguments = arguments
        self._started = time.time()
        self._program_started: float | None = None
        self._writable: dict[str, str] = {}
        self._known_as: dict[str, set[str]] = {}

    @property
    def spelled(self) -> frozenset[str]:
        """The absolute paths that the code has been told."""
        return self.setting.spelled | spelled_paths(self._arguments)

    def read(self, path: str) -> list[str]:
        """Note that the content of `path` is about to be read, and return its names."""
        names = self._names(path)
        self._forget(path, PRESENCE)
        add_digests(self.digests, self._digests_now(names))
        if names:
            with suppress(OSError, ValueError):
                if Path(path).is_file() and Path(path).stat().st_size < _SETTINGS_SIZE:
                    self.setting.spelled |= spelled_paths([Path(path).read_text()])
        return names

    def read_or_write(self, path: str) -> list[str]:
        """Note that `path` is opened for both, as a memory map is by default; `finish` settles which it was."""
        self._writable.setdefault(absolute(path), file_digest(Path(path)))
        return self.read(path)

    def look_for(self, path: str) -> list[str]:
        """Note that the code asks whether `path` exists. The last answer counts, since code may wait for a file."""
        names = [PRESENCE + name for name in self._names(path) if name not in self.digests]
        self.digests.update(self._digests_now(names))
        return names

    def search(self, folder: str, pattern: str) -> list[str]:
        """Note that the code lists what matches `pattern` in `folder`."""
        names = [listing_name(name, pattern) for name in self._names(folder)]
        add_digests(self.digests, self._digests_now(names))
        return names

    def write(self, path: str) -> None:
        """Note that `path` is written or removed: it is the code's output, and not its input."""
        # `tempfile` gives the name of its folder.
        if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
            self._forget(path, PRESENCE)
            self._forget(path)
            self.written.add(absolute(path))

    def make_folder(self, path: str, *, is_temporary: bool) -> None:
        """Note that `path` is made. If it `is_temporary`, all in it is output, whatever program writes it."""
        self._forget(path, PRESENCE)
        if is_temporary:
            self.written.add(absolute(path) + os.sep)

    def start_program(self) -> None:
        """Note that the code starts another program, which may write the files that the code then reads."""
        self._program_started = self._program_started or time.time()

    def finish(self) -> None:
        """Drop the files that turn out to be output: opened for both and changed, or written outside Python."""
        for path in self._known_as.copy():
            if self._was_written_unseen(path):
                self.write(path)
        for path, before in self._writable.items():
            if file_digest(Path(path)) != before:
                self.write(path)

    def python_files(self) -> set[str]:
        """Return the absolute path of each Python file that was looked at."""
        return {path for path in self._known_as.copy() if path.endswith(".py")}

    def _was_written_unseen(self, path: str) -> bool:
        """Say whether a file got its content during this call, from a library or program that the call used.

        Any other change is taken for the user's edit, and so is one that came after the file was read.
        """
        since = self._started if path.endswith(_COMPILED_FORMATS) else self._program_started
        if since is None or not os.path.isfile(path):  # noqa: PTH113 (it never raises)
            return False
        if not since - _FILE_TIME_LAG <= Path(path).stat().st_ctime <= time.time():
            return False
        seen = {self.digests.get(name, MISSING) for name in self._known_as[path]}
        return seen <= {MISSING, UNSTABLE, file_digest(Path(path))}

    def _digests_now(self, names: list[str]) -> dict[str, str]:
        return {name: current_digest(name, self.setting.naming.base) for name in names}

    def _forget(self, path: str, kind: str = "") -> None:
        for name in self._known_as.get(absolute(path), ()):
            self.digests.pop(kind + name, None)

    def _names(self, path: str) -> list[str]:
        """Return the names of a path, or none if it is no input."""
        fixed = absolute(path)
        if is_installed_file(fixed + os.sep) or any(folder in fixed for folder in _SCRATCH_FOLDERS):
            return []
        if _SYSTEM.match(fixed) and not Path(fixed).is_relative_to(self.setting.naming.base):
            return []
        folders = [f"{folder}{os.sep}" for folder in (fixed, *Path(fixed).parents)]
        if fixed in self.written or not self.written.isdisjoint(folders):
            return []
        names = self.setting.naming.names(path, self.spelled)
        self._known_as.setdefault(fixed, set()).update(names)
        return names
