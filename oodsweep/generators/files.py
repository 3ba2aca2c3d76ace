"""Feature files: read, compare, fingerprint and write them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oodsweep._core.digests import digest, own_code
from oodsweep.errors import InputError, unknown_name
from oodsweep.generators._formats.archives import ARCHIVE_SUFFIXES
from oodsweep.generators._formats.arrays import feature_rows
from oodsweep.generators._formats.cache import Entry, Gather, cached, in_memory
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.numpy_files import write_npz
from oodsweep.generators._formats.text import file_type
from oodsweep.generators._reading.feature_file import SUFFIXES, FeatureFile, Features, Snapshot
from oodsweep.generators._reading.from_arrays import FITTED_KEY, SPACE_KEY, TRAINED_KEY, read_feature_arrays
from oodsweep.generators._reading.from_tables import read_feature_table
from oodsweep.generators._reading.label_files import checked_labels
from oodsweep.generators.class_labels import label_text, sort_classes

__all__ = ["FeatureFile", "Features", "check_same_space", "content_digest", "read_features", "write_features"]

_SMALLEST_CACHED = 2**20  # bytes; a smaller file is read in moments


def read_features(file: FeatureFile, like: Features | None = None, *, snapshot: Snapshot | None = None) -> Features:
    """Read and check a feature file.

    A large file that cannot be memory-mapped is converted once for the machine, and the copy is mapped.

    Parameters
    ----------
    file : FeatureFile
    like : Features, optional
        What the training file holds. Its label column, and the columns that it leaves out, keep their roles here.
    snapshot : Snapshot, optional
        The file's content, if it has been hashed already.

    Returns
    -------
    Features

    Raises
    ------
    InputError
        For any fault of the file, and where it is ambiguous. It names the file and the cause.
    """
    if file_type(file.path) not in SUFFIXES:
        raise InputError(f"{file.path}: {unknown_name('file type', file_type(file.path), SUFFIXES)}")
    if sum(stamp.size for stamp in file.stamps()) < _SMALLEST_CACHED:
        return _read(file, like, snapshot, in_memory)
    snapshot = snapshot or Snapshot.take(file)

    def read(gather: Gather) -> Entry:
        found = _read(file, like, snapshot, gather)
        return Entry(found.rows, found.labels, _about(found))

    types = [(file_type(path), path.suffix) for path in file.paths]
    context = (like.rows.shape[1], _about(like)) if like else None
    entry = cached(digest([snapshot.digest, types, context, own_code(), pd.__version__]), file.path, read)
    about: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in entry.about.items()
    }
    return Features(entry.rows, entry.labels, **about)


def check_same_space(files: Mapping[Path, Features]) -> None:
    """Refuse files whose rows cannot be compared with those of the first.

    Parameters
    ----------
    files : mapping of path to Features
        They must agree in their model, their width and the names of their columns, as far as each has those.
    """
    (first, expected), *others = files.items()
    for path, found in others:
        if found.space and expected.space and found.space != expected.space:
            raise InputError(
                f"{path}: comes from {found.space}, but {first} from {expected.space};"
                " make both in one call, or with the same --model and --fit"
            )
        ours = found.columns or ()
        theirs = expected.columns or ()
        if found.rows.shape[1] != expected.rows.shape[1]:
            odd = [name for name in (*ours, *theirs) if (name in ours) != (name in theirs)] if ours and theirs else []
            advice = f'; only one has the column {odd[0]!r}, which ignore = ["{odd[0]}"] leaves out' if odd else ""
            raise InputError(
                f"{path}: has {found.rows.shape[1]} features, but {first} has {expected.rows.shape[1]}{advice}"
            )
        for at, (name, other) in enumerate(zip(ours, theirs, strict=False), start=1):
            if name == other:
                continue
            difference = f"feature {at} is {name!r}, but {other!r} in {first}"
            if set(ours) == set(theirs):
                raise InputError(
                    f"{path}: its columns are in another order: {difference}; list them in order with features = [...]"
                )
            raise InputError(
                f"{path}: has other columns: {difference}; leave both out with ignore = [...],"
                " or pair the columns by position with features = true"
            )


def content_digest(file: FeatureFile) -> str:
    """Fingerprint the bytes and the chosen keys, but not the names of the files: moving them changes nothing.

    Parameters
    ----------
    file : FeatureFile
    """
    return Snapshot.take(file).digest


def write_features(
    path: Path | str,
    rows: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    space: str | None = None,
    fitted_classes: Iterable[object] = (),
    trained_on: bool = False,
) -> None:
    """Write an uncompressed .npz file, which appears whole or not at all. Equal content gives equal bytes.

    Parameters
    ----------
    path : path
    rows : ndarray of shape (n, d), or (n, d, S) if sampled
    labels : ndarray of shape (n,), optional
    space : str, optional
        The model that made the rows and what it was fitted on. Files that differ in it cannot be used together.
    fitted_classes : iterable, optional
        The classes that the model learnt from. A study cannot test one of them as unknown.
    trained_on : bool, default=False
        Whether the model learnt from these very rows and their labels. A study cannot then test on them.
    """
    path = Path(path)
    with naming_file(path):
        rows = feature_rows(rows)
        arrays = {
            "features": rows,
            "labels": None if labels is None else checked_labels(np.asarray(labels), len(rows)),
            SPACE_KEY: space,
            FITTED_KEY: sort_classes(map(label_text, fitted_classes)) or None,
            TRAINED_KEY: trained_on or None,
        }
        write_npz(path, arrays)


def _read(file: FeatureFile, like: Features | None, snapshot: Snapshot | None, gather: Gather) -> Features:
    reader = read_feature_arrays if file_type(file.path) in ARCHIVE_SUFFIXES else read_feature_table
    found = reader(file, like, gather)
    if snapshot and file.stamps() != snapshot.stamps:
        raise InputError(f"{file.path} has changed while it was read; run the study again")
    return found


def _about(found: Features) -> dict[str, Any]:
    return {field.name: getattr(found, field.name) for field in fields(found) if field.name not in ("rows", "labels")}
