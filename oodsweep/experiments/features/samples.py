"""Sampled features: each row is scored once for each dropout sample, and those scores are reduced to one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats

RULES = ("min", "mean", "single")


class Sampling(NamedTuple):
    """How a row's scores become one.

    Parameters
    ----------
    rule : {"min", "mean"}
    samples : int, optional
        How many of the row's first samples count; by default all.
    """

    rule: str = "min"
    samples: int | None = None

    @classmethod
    def of(cls, rule: str, samples: int | None) -> "Sampling":
        """Spell one of `RULES` and a number of `samples` one way, so that equal ones are one cell.

        >>> Sampling.of("single", 50) == Sampling.of("mean", 1)
        True
        """
        return cls("min", 1) if rule == "single" or samples == 1 else cls(rule, samples)

    def reduce(self, scores: Floats) -> Floats:
        """Reduce `scores` of the shape (rows, samples) to one for each row."""
        counted = scores[:, : self.samples]
        return counted.min(axis=1) if self.rule == "min" else counted.mean(axis=1)

    def choose(self, scores: Floats, classes: NDArray[Any]) -> NDArray[Any]:
        """Return, of each row's `classes`, that of its least outlying sample."""
        return classes[np.arange(len(scores)), scores[:, : self.samples].argmin(axis=1)]


def sample_count(rows: NDArray[Any]) -> int:
    """Count the samples of each of some `rows`; plain features have one."""
    return rows.shape[2] if rows.ndim == 3 else 1


def flatten_samples(rows: NDArray[Any]) -> NDArray[Any]:
    """Make each sample a row of its own, those of one row side by side. Plain `rows` are not copied."""
    return rows.transpose(0, 2, 1).reshape(-1, rows.shape[1]) if rows.ndim == 3 else rows
