"""Where features are, and what a feature file holds. `files` reads the one into the other."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.generators._formats.archives import ARCHIVE_SUFFIXES
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.tables import TABLE_SUFFIXES
from oodsweep.generators._formats.text import file_type

SUFFIXES = (*ARCHIVE_SUFFIXES, *TABLE_SUFFIXES)
_LISTED_COLUMNS = 8
_HASHED_BYTES = 2**22
_HASHING_THREADS = 4


class Stamp(NamedTuple):
    """What the file system changes when a file is written."""

    size: int
    modified: int
    changed: int


@dataclass(frozen=True)
class FeatureFile:
    """Where features are, and how to read them. It is small, so workers are sent this and read the file themselves.

    Parameters
    ----------
    path : path
    features : str, list of str or True, optional
        The key of the features in a file of arrays, or their column or columns in a table. True takes all columns
        that `labels` and `ignore` leave, whatever they look like.
    labels : str, path or False, optional
        The key or the column of the labels, or a file of their own. False says that there are none.
    ignore : str or list of str, optional
        The columns of a table to leave out.
    header : bool, optional
        Whether the first line of a text table names its columns.

    Notes
    -----
    A table without a header has numbers as the names of its columns.
    """

    path: Path
    features: str | Sequence[str] | Literal[True] | None = None
    labels: str | Path | Literal[False] | None = None
    ignore: Sequence[str] = ()
    header: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        with naming_file(self.path):
            object.__setattr__(self, "ignore", _names("ignore", self.ignore))
            if self.features is not None and self.features is not True:
                names = _names("features", self.features)
                object.__setattr__(self, "features", names[0] if len(names) == 1 else names)
            if not (self.labels is None or self.labels is False or isinstance(self.labels, Path)):
                object.__setattr__(self, "labels", _name("labels", self.labels))
            if not isinstance(self.header, bool | None):
                raise InputError(f"header = {self.header!r} should be true or false")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The keys or columns that `features` names."""
        return () if self.features in (None, True) else tuple(listed(self.features))

    @property
    def labels_path(self) -> Path | None:
        """The second file, if the labels have one."""
        if self.labels and (file_type(Path(self.labels)) in SUFFIXES or file_type(self.path) == ".npy"):
            return Path(self.labels)
        return None

    @property
    def label_key(self) -> str | None:
        """The key or the column that `labels` names."""
        return str(self.labels) if self.labels and not self.labels_path else None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The file, and that of its labels."""
        return (self.path, self.labels_path) if self.labels_path else (self.path,)

    def stamps(self) -> tuple[Stamp, ...]:
        """Return something that changes when one of the files does."""
        stamps = []
        for path in self.paths:
            with naming_file(path):
                found = path.stat()
            stamps.append(Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        return tuple(stamps)


@dataclass(frozen=True, eq=False)
class Features:
    """What a feature file holds.

    Attributes
    ----------
    rows : ndarray of shape (n, d), or (n, d, S) if sampled
        Finite floats. Read-only where they are memory-mapped.
    labels : ndarray of str, or None
    columns : tuple of str, or None
        The features' names, if the file is a table with a header. They are in lower case, but for those that differ
        in nothing else.
    space : str or None
        The model that made the features and what it was fitted on, if oodsweep wrote the file.
    fitted_classes : tuple of str
        The classes that this model learnt from.
    trained_on : bool
        Whether it learnt from these very rows and their labels.
    has_header : bool or None
        None if the file is no table.
    first_number : int or None
        What its columns count from, if it is a table without a header.
    label_name : str or None
        The key or the column that the labels were taken from.
    left_out : tuple of str
        The columns that are neither features nor labels.
    """

    rows: np.ndarray
    labels: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    space: str | None = None
    fitted_classes: tuple[str, ...] = ()
    trained_on: bool = False
    has_header: bool | None = None
    first_number: int | None = None
    label_name: str | None = None
    left_out: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """Say in one line what was read."""
        parts = [_counted(len(self.rows), "row", "rows"), _counted(self.rows.shape[1], "feature", "features")]
        if self.rows.ndim == 3:
            parts.append(f"{_counted(self.rows.shape[2], 'sample', 'samples')} of each row")
        if self.labels is None:
            parts.append("no labels")
        else:
            classes = _counted(len(set(self.labels.tolist())), "class", "classes")
            parts.append(f"{classes} in {self.label_name!r}" if self.label_name else classes)
        line = ", ".join(parts)
        if self.left_out:
            names = [repr(name) if name else "the unnamed index" for name in self.left_out]
            line += f"; left out: {', '.join(names[:_LISTED_COLUMNS])}"
        if len(self.left_out) > _LISTED_COLUMNS:
            line += f" and {len(self.left_out) - _LISTED_COLUMNS:,} more"
        return line


class Snapshot(NamedTuple):
    """The content of a feature file at one time."""

    digest: str
    """Of its bytes and the keys that it is read with, but not of its name."""
    stamps: tuple[Stamp, ...]

    @classmethod
    def take(cls, file: FeatureFile) -> Self:
        """Hash a file, and that of its labels."""
        stamps = file.stamps()  # first, so that a change during the hashing shows
        keys = (file.features, None if file.labels_path else file.labels, file.ignore, file.header)
        content = repr((*map(_file_digest, file.paths), *keys))
        return cls(hashlib.sha256(content.encode()).hexdigest(), stamps)


def _file_digest(path: Path) -> str:
    """Hash a file in pieces, which a few threads share: a run waits for this before it starts."""
    with naming_file(path), path.open("rb") as file, ThreadPoolExecutor(_HASHING_THREADS) as pool:

        def piece(start: int) -> bytes:
            return hashlib.sha256(os.pread(file.fileno(), _HASHED_BYTES, start)).digest()

        pieces = pool.map(piece, range(0, path.stat().st_size, _HASHED_BYTES))
        return hashlib.sha256(b"".join(pieces)).hexdigest()


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _names(key: str, given: Any) -> tuple[str, ...]:
    names = () if given is None else tuple(_name(key, name) for name in listed(given))
    if key == "features" and not names:
        raise InputError("features = [] names no column")
    return names


def _name(key: str, given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int | np.integer):
        raise InputError(f"{key} should name a column, an array or a file, not {given!r:.60}")
    return str(given)
