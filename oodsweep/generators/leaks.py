"""Rows that two files share: a few by chance, or so many that a test on them would mean nothing."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from oodsweep._core.arrays import Ints, blocks
from oodsweep.errors import InputError

__all__ = ["count_repeated_rows", "count_shared_rows"]

_TOLERATED_SHARE = 0.1
_TOLERATED_ROWS = 3
_HASHED_VALUES = 2**20


class RowHashes:
    """A hash of each row of a file, made once for each precision that it is compared in."""

    def __init__(self, path: Path, rows: np.ndarray) -> None:
        self.path = path
        self.rows = rows if rows.ndim == 2 else rows[:, :, 0]
        self._hashes: dict[np.dtype, Ints] = {}

    def at(self, dtype: DTypeLike) -> Ints:
        """Return the hashes of the rows, rounded to a type. They hold in this process only."""
        dtype = np.dtype(dtype)
        if dtype not in self._hashes:
            hashes: list[int] = []
            for block in blocks(len(self.rows), _HASHED_VALUES // self.rows.shape[1]):
                with np.errstate(over="ignore"):
                    values = np.array(self.rows[block], dtype, order="C")
                values += 0  # -0.0 becomes 0.0
                hashes.extend(hash(row.tobytes()) for row in values)
            self._hashes[dtype] = np.array(hashes, np.int64)
        return self._hashes[dtype]

    def count_in(self, other: "RowHashes", advice: str) -> int:
        """Count the rows that are in another file too. If they are too many, refuse them with this advice."""
        dtype = min(self.rows.dtype, other.rows.dtype, key=lambda dtype: dtype.itemsize)
        ours = self.at(dtype)
        theirs = other.at(dtype)
        shared = int(np.isin(ours, theirs).sum())
        same = np.array_equal(np.sort(ours), np.sort(theirs))
        if same or _beyond_chance(ours, theirs) or _beyond_chance(theirs, ours):
            raise InputError(
                f"{self.path}: {shared:,} of its {len(ours):,} rows are the same as rows of {other.path}; {advice}"
            )
        return shared


TRAINED_ON = (
    "a detector cannot be tested on the rows that it learnt from."
    ' To split one file, write file = "..." and test_share = 0.3 in place of train and known'
)


def count_shared_rows(train_path: Path, train_rows: np.ndarray, test_path: Path, test_rows: np.ndarray) -> int:
    """Count the test rows that are also training rows, and refuse more than real data has by chance.

    Parameters
    ----------
    train_path, test_path : path
        The files, for the message.
    train_rows, test_rows : ndarray of shape (rows, features)
        They are compared in the less precise of their types.
    """
    return RowHashes(test_path, test_rows).count_in(RowHashes(train_path, train_rows), TRAINED_ON)


def count_repeated_rows(rows: np.ndarray) -> int:
    """Count the rows that repeat an earlier one.

    Parameters
    ----------
    rows : ndarray of shape (rows, features)
    """
    return len(rows) - len(np.unique(RowHashes(Path(), rows).at(rows.dtype)))


def _beyond_chance(sample: Ints, reference: Ints) -> bool:
    """Say whether more of a sample's rows are in the reference than repeats within the reference explain.

    Counts and categories repeat a lot. A new row is in the reference about as often as one of the reference's own
    rows has a twin there (the Good-Turing estimate).
    """
    _, counts = np.unique(reference, return_counts=True)
    chance = 1 - np.count_nonzero(counts == 1) / len(reference)
    excess = np.isin(sample, reference).sum() - chance * len(sample)
    deviation = math.sqrt(2 * chance * (1 - chance) * len(sample) * (1 + len(sample) / len(reference)))
    return excess > max(_TOLERATED_SHARE * len(sample), _TOLERATED_ROWS, 4 * deviation)
