"""Training rows that are copies of each other."""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Ints
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training

_WORTH_SAMPLING = 4096  # rows


class Copies(NamedTuple):
    """The training rows by kind. Kinds are numbered in the order in which they first occur."""

    distinct: Training
    """One row of each kind."""
    kinds: Ints
    """The kind of each training row."""
    members: Ints
    """The training rows, ordered by kind and then by index."""
    starts: Ints
    """Where each kind begins in `members`, and where the last ends."""


def _digests(train: Training) -> Iterator[bytes]:
    for _, rows in train.blocks(256):
        for row in rows + 0.0:  # which turns -0.0 into 0.0
            yield hashlib.sha256(row).digest()


@fact
def copies(train: Training) -> Copies:
    """Sort the training rows into kinds of equal rows."""
    numbers: dict[bytes, int] = {}
    kinds = np.array([numbers.setdefault(digest, len(numbers)) for digest in _digests(train)])
    members = np.argsort(kinds, kind="stable")
    starts = np.searchsorted(kinds[members], np.arange(len(numbers) + 1))
    return Copies(train.subset(members[starts[:-1]]), kinds, members, starts)


@fact
def is_mostly_copies(train: Training) -> bool:
    """Judge by a sample whether a typical row occurs three times or more, so that one of each kind is far less work."""
    if train.n < _WORTH_SAMPLING:
        return False
    # Among m of n rows that each occur c times, m^2 (c - 1) / 2n repeat an earlier one: here 8 (c - 1).
    sample = np.random.default_rng(0).choice(train.n, 4 * math.isqrt(train.n), replace=False)
    return len(sample) - len(set(_digests(train.subset(np.sort(sample))))) >= 16


@fact
def has_distinct_rows(train: Training, count: int) -> bool:
    """Say whether there are at least `count` different training rows."""
    seen = set()
    for digest in _digests(train):
        seen.add(digest)
        if len(seen) == count:
            return True
    return False


@fact
def always_repeated(train: Training, times: int) -> bool:
    """Say whether every training row occurs at least so many `times`."""
    first = train.take(slice(1))[0, 0]
    if sum(np.count_nonzero(rows[:, 0] == first) for _, rows in train.blocks()) < times:
        return False  # as nearly always, with no need to sort the rows
    return bool(np.diff(copies(train).starts).min() >= times)
