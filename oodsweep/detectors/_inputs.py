"""Checking the rows and the labels that an estimator is given."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from oodsweep._core.arrays import Ints, blocks
from oodsweep.errors import InputError

_STORED_TYPES = (np.float64, np.float32, np.float16)


def read_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> NDArray[Any]:
    """Return a matrix of floats, which may be X itself; record its columns if `reset`, and check them otherwise."""
    # On small data scikit-learn's validation costs more than the detector, so a plain matrix skips it.
    is_plain = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.type in _STORED_TYPES
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    return validate_data(estimator, X, reset=reset, dtype=_STORED_TYPES, ensure_all_finite=False)


def is_read_only_file(rows: NDArray[Any]) -> bool:
    """Say whether rows are a memory map that their owner cannot edit."""
    return isinstance(rows, np.memmap) and rows.mode == "r"


def require_finite_rows(rows: NDArray[Any]) -> None:
    """Name the first row that holds NaN or infinity."""
    if np.isfinite(np.einsum("ij->", rows, dtype=np.promote_types(rows.dtype, np.float32))):
        return
    for block in blocks(len(rows), 4096):
        is_finite = np.isfinite(rows[block]).all(axis=1)
        if not is_finite.all():
            raise InputError(f"the input contains NaN or infinity, first in row {block.start + is_finite.argmin()}")


def read_labels(rows: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], Ints]:
    """Return a label for each row, and the numbers of the rows that -1 does not mark as outliers."""
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y)
    if not isinstance(rows, np.ndarray) or len(rows) != len(labels):
        check_consistent_length(rows, labels)
    if (labels != labels).any():
        raise InputError(f"the label of row {(labels != labels).argmax()} is NaN")
    inliers = np.flatnonzero(labels != -1) if labels.dtype.kind in "ifO" else np.arange(len(labels))
    if not len(inliers):
        raise InputError("every row is labelled -1, which marks an outlier; a detector learns from the others")
    return labels, inliers


def split_by_class(labels: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], list[Ints]]:
    """Return the sorted classes of some rows, and the rows of each."""
    by_class = rows[labels[rows].argsort(kind="stable")]
    ascending = labels[by_class]
    starts = [0, *(np.flatnonzero(ascending[1:] != ascending[:-1]) + 1).tolist()]
    return ascending[starts], [by_class[start:stop] for start, stop in pairwise([*starts, len(rows)])]
