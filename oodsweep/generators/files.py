"""Feature files: read, compare, fingerprint and write them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oodsweep._core.atomic import replacing
from oodsweep.errors import InputError, unknown_name
from oodsweep.generators._formats.arrays import SPACE_KEY, read_npy, read_npz
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.tables import TABLE_SUFFIXES, read_table, table_rows, take_column, take_labels
from oodsweep.generators.class_labels import label_array

_SUMMARY_LABELS = {"total", "totals", "sum", "mean", "average"}
_SCANNED_VALUES = 2**22  # at a time, so that checking a mapped file takes little memory


@dataclass(frozen=True)
class FeatureFile:
    """Where features are. It is small, so workers are sent this and read the file themselves."""

    path: Path
    features: str | None = None
    """The key of the features in an .npz file."""
    labels: str | Path | None = None
    """The key of the labels in an .npz file, their column in a table, or their own file beside an .npy file."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    @property
    def labels_path(self) -> Path | None:
        """The second file, if the labels have one."""
        return Path(self.labels) if self.labels and self.path.suffix.lower() == ".npy" else None


@dataclass(frozen=True, eq=False)
class Features:
    """What a feature file holds."""

    rows: np.ndarray
    """Finite floats, (n, d) or sampled (n, d, S). Read-only where they are memory-mapped."""
    labels: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    """The features' names, in lower case, if the file is a table with a header."""
    space: str | None = None
    """The model that made the features and what it was fitted on, if oodsweep wrote the file."""


def read_features(file: FeatureFile) -> Features:
    """Read and check a feature file. Any fault is an `InputError` that names the file and the cause."""
    path, suffix = file.path, file.path.suffix.lower()
    key = None if file.labels is None else str(file.labels)
    labels = _read_labels(file.labels_path) if file.labels_path else None
    columns = space = None
    with naming_file(path):
        if suffix == ".npz":
            rows, labels, space = read_npz(path, file.features, key)
        elif file.features:
            raise InputError(f"features = {file.features!r} names an array, but only .npz files have several")
        elif suffix == ".npy":
            rows = read_npy(path)
        elif suffix in TABLE_SUFFIXES:
            table = read_table(path, key or "label", numeric=True)
            labels = take_labels(table, key)
            rows, columns = table_rows(table)
            _refuse_summary_row(labels)
        else:
            raise unknown_name("file type", suffix, (".npz", ".npy", *TABLE_SUFFIXES))
        rows = _checked_rows(rows)
        return Features(rows, None if labels is None else _checked_labels(labels, len(rows)), columns, space)


def check_same_space(files: Mapping[Path, Features]) -> None:
    """Refuse files whose rows cannot be compared with those of the first."""
    (first, expected), *others = files.items()
    for path, found in others:
        if found.space and expected.space and found.space != expected.space:
            raise InputError(
                f"{path}: comes from {found.space}, but {first} from {expected.space};"
                " make both in one call, or with the same --model and --fit"
            )
        if found.rows.shape[1] != expected.rows.shape[1]:
            raise InputError(f"{path}: has {found.rows.shape[1]} features, but {first} has {expected.rows.shape[1]}")
        for at, (name, other) in enumerate(zip(found.columns or (), expected.columns or (), strict=False), start=1):
            if name != other and name in (expected.columns or ()):
                raise InputError(
                    f"{path}: its columns are in another order: feature {at} is {name!r}, but {other!r} in {first}"
                )


def content_digest(file: FeatureFile) -> str:
    """Fingerprint the bytes and the chosen keys, but not the names of the files: moving them changes nothing."""
    labels = _file_digest(file.labels_path) if file.labels_path else str(file.labels or "")
    return hashlib.sha256(repr((_file_digest(file.path), file.features, labels)).encode()).hexdigest()


def write_features(path: Path, rows: np.ndarray, labels: np.ndarray | None = None, *, space: str | None = None) -> None:
    """Write an uncompressed .npz file, which appears whole or not at all. Equal content gives equal bytes."""
    path = Path(path)
    with naming_file(path):
        if path.suffix.lower() != ".npz":
            raise InputError("features are written as .npz")
        rows = _checked_rows(rows)
        labels = None if labels is None else _checked_labels(np.asarray(labels), len(rows))
    arrays: dict[str, Any] = {"features": rows, "labels": labels, SPACE_KEY: space}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **{key: array for key, array in arrays.items() if array is not None})


def _file_digest(path: Path) -> str:
    with naming_file(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_labels(path: Path) -> np.ndarray | pd.Series:
    with naming_file(path):
        if path.suffix.lower() == ".npy":
            return read_npy(path)
        table = read_table(path, "label", numeric=False)
        return table.iloc[:, 0] if table.shape[1] == 1 else take_column(table, "label")


def _refuse_summary_row(labels: pd.Series | None) -> None:
    if labels is not None and str(last := labels.iloc[-1]).lower() in _SUMMARY_LABELS and (labels == last).sum() == 1:
        raise InputError(f"{labels.index.name} {labels.index[-1]} is a summary ({last!r}), not a sample; remove it")


def _checked_rows(rows: np.ndarray) -> np.ndarray:
    if rows.ndim not in (2, 3) or not rows.size:
        raise InputError(f"the features have shape {rows.shape}, not (rows, features) or (rows, features, samples)")
    if rows.dtype.kind not in "fiub":
        raise InputError(f"the features are of type {rows.dtype}, not real numbers")
    if rows.dtype not in (np.float16, np.float32, np.float64):
        rows = rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)
    step = max(1, _SCANNED_VALUES // rows[0].size)
    for start in range(0, len(rows), step):
        if not (finite := np.isfinite(rows[start : start + step])).all():
            row, column = np.argwhere(~finite)[0][:2]
            raise InputError(f"row {start + row}, column {column} (counting from 0) is NaN or infinite")
    return rows


def _checked_labels(labels: np.ndarray | pd.Series, n: int) -> np.ndarray | None:
    if labels.shape not in ((n,), (n, 1)):
        found = f"{len(labels)} labels" if labels.ndim == 1 else f"labels of shape {labels.shape}"
        raise InputError(f"has {n} rows, but {found}")
    return label_array(labels[:, 0] if labels.ndim == 2 else labels)
