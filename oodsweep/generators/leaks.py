"""Rows that two files share: a few by chance, or so many that a test on them would mean nothing."""

import math
from pathlib import Path

import numpy as np

from oodsweep._core.arrays import Ints, blocks
from oodsweep.errors import InputError

__all__ = ["count_repeated_rows", "count_shared_rows"]

_TOLERATED_SHARE = 0.1
_HASHED_VALUES = 2**20
_SCREENED_COLUMNS = 16
TRAINED_ON = (
    "a detector cannot be tested on the rows that it learnt from."
    ' To split one file, write file = "..." and test_share = 0.3 in place of train and known'
)


def count_shared_rows(
    train_path: Path, train_rows: np.ndarray, test_path: Path, test_rows: np.ndarray, *, advice: str = TRAINED_ON
) -> int:
    """Count the test rows that are also training rows, and refuse more than real data has by chance.

    Parameters
    ----------
    train_path, test_path : path
        The files, for the message.
    train_rows, test_rows : ndarray of shape (rows, features)
        They are counted in the less precise of their types. Of a sampled row, the first sample counts.
    advice : str, optional
        The end of the message.
    """
    dtype = min(train_rows.dtype, test_rows.dtype, key=lambda dtype: dtype.itemsize)
    rounded = min(dtype, np.dtype(np.float32), key=lambda dtype: dtype.itemsize)  # R and Excel write fewer digits
    # Most files share nothing, which a few of their columns show.
    step = max(1, test_rows.shape[1] // _SCREENED_COLUMNS)
    if not np.isin(_hashes(test_rows[:, ::step], rounded), _hashes(train_rows[:, ::step], rounded)).any():
        return 0
    for precision in dict.fromkeys([rounded, dtype]):
        train = _hashes(train_rows, precision)
        test = _hashes(test_rows, precision)
        shared = int(np.isin(test, train).sum())
        same = precision == dtype and np.array_equal(np.sort(test), np.sort(train))
        if same or _beyond_chance(test, train) or _beyond_chance(train, test):
            raise InputError(
                f"{test_path}: {shared:,} of its {len(test):,} rows are the same as rows of {train_path}; {advice}"
            )
    return shared


def count_repeated_rows(rows: np.ndarray) -> int:
    """Count the rows that repeat an earlier one.

    Parameters
    ----------
    rows : ndarray of shape (rows, features)
    """
    return len(rows) - len(np.unique(_hashes(rows, rows.dtype)))


def _hashes(rows: np.ndarray, dtype: np.dtype) -> Ints:
    """Hash each row, rounded to a type. The hashes hold in this process only."""
    rows = rows if rows.ndim == 2 else rows[:, :, 0]
    hashes: list[int] = []
    for block in blocks(len(rows), _HASHED_VALUES // rows.shape[1]):
        with np.errstate(over="ignore"):
            values = np.array(rows[block], dtype, order="C")
        values += 0  # -0.0 becomes 0.0
        hashes.extend(map(hash, values.view(f"V{values[0].nbytes}").ravel().tolist()))
    return np.array(hashes, np.int64)


def _beyond_chance(sample: Ints, reference: Ints) -> bool:
    """Say whether more of a sample's rows are in the reference than repeats within the reference explain.

    Counts and categories repeat a lot. A new row is in the reference about as often as one of the reference's own
    rows has a twin there (the Good-Turing estimate).
    """
    _, counts = np.unique(reference, return_counts=True)
    chance = 1 - np.count_nonzero(counts == 1) / (len(reference) + 1)
    excess = np.isin(sample, reference).sum() - chance * len(sample)
    deviation = math.sqrt(2 * chance * (1 - chance) * len(sample) * (1 + len(sample) / len(reference)))
    return excess > max(_TOLERATED_SHARE * len(sample), 4 * deviation)
