"""Probing a fitted plug-in for a score that depends on the other queries of a call, or on earlier calls."""

import copy
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats

Scorer = Callable[[Floats], Floats]

_ROWS = 32
_FAR = 3.0  # deviations, in each feature
# As shares of the scores' spread. A call of another size rounds differently, and a model may use 16 bits.
_SAME_SIZE_ROUNDING = 1e-5
_OTHER_SIZE_ROUNDING = 2e-2
_REPEATS = 8
_SIGNIFICANT = 50.0  # F(1, 14) passes this once in 200,000 times


class _Rows(NamedTuple):
    """The rows whose scores are compared, and two crowds to score them in."""

    watched: Floats
    ordinary: Floats
    outlying: Floats


class Probe:
    """Scores the same rows in different company, to see whether that moves their scores by more than chance does.

    Neither the scorer nor the global random streams are changed, so a cell's numbers do not show whether it was probed.

    Attributes
    ----------
    is_dependent : bool or None
        The verdict on one plug-in; None as long as it has given no scores that tell.
    """

    def __init__(self) -> None:
        self.is_dependent: bool | None = None
        self._largest_tried = 0

    def examine(self, scorer: Scorer, rows: Floats, query_count: int) -> None:
        """Reach a verdict, unless there is one.

        Parameters
        ----------
        scorer : callable
            Takes queries, and returns a score for each.
        rows : ndarray
            Its training rows.
        query_count : int
            The size of the call that is about to be made. A small crowd comes first, but some detectors need more.
        """
        for size in (_ROWS, query_count):
            if self.is_dependent is None and size > self._largest_tried:
                self.is_dependent = _verdict(scorer, rows, size)
                self._largest_tried = size


def _verdict(scorer: Scorer, rows: Floats, size: int) -> bool | None:
    rng = np.random.default_rng(0)
    first, second, ordinary = (rows[rng.integers(len(rows), size=count)] for count in (_ROWS, _ROWS, size))
    spread = np.vstack([first, second]).std(axis=0)
    step = _FAR * np.where(spread > 0, spread, 1)
    blur = 0.1 * step * rng.random((2, *ordinary.shape))  # some detectors fail on equal rows
    reach = np.linspace(0, 1, _ROWS)[:, None] ** 3
    made_up = _Rows(0.7 * first + 0.3 * second + reach * step, ordinary + blur[0], ordinary + blur[1] + step)
    genuine = _Rows(first, ordinary, np.repeat(second[:1], size, axis=0))
    for probe in (made_up, genuine):
        with suppress(Exception):  # it may take only rows like its own; a real fault shows in the real call
            return _depends(scorer, probe)
    return None


def _depends(scorer: Scorer, probe: _Rows) -> bool | None:
    usual = _trial(scorer, probe, probe.ordinary)
    if _is_moved(scorer, probe, usual, probe.outlying, _SAME_SIZE_ROUNDING):
        return True
    if _is_moved(scorer, probe, usual, np.vstack([probe.ordinary, probe.outlying]), _OTHER_SIZE_ROUNDING):
        # Seeded noise is dealt by position, so it changes with the size of a call too, but also with the order.
        backwards = _trial(scorer, probe._replace(watched=probe.watched[::-1]), probe.ordinary)[::-1]
        return _agree(usual, backwards, _SAME_SIZE_ROUNDING)
    return False if np.ptp(usual) else None


def _is_moved(scorer: Scorer, probe: _Rows, usual: Floats, crowd: Floats, rounding: float) -> bool:
    """Say whether another crowd moves the scores by more than rounding, and by more than they vary between calls."""
    if _agree(usual, _trial(scorer, probe, crowd), rounding):
        return False
    samples = np.array(
        [[_trial(scorer, probe, company) for _ in range(_REPEATS)] for company in (probe.ordinary, crowd)]
    )
    means = samples.mean(axis=1)
    between = _REPEATS * means.var(axis=0, ddof=1).mean()
    within = samples.var(axis=1, ddof=1).mean()
    return bool(between > _SIGNIFICANT * within) and not _agree(means[0], means[1], rounding)


def _trial(scorer: Scorer, probe: _Rows, crowd: Floats) -> Floats:
    """Return the scores that a new copy of the scorer gives the watched rows, after and among the crowd."""
    try:
        fresh = copy.deepcopy(scorer)
    except Exception:  # a model need not be copyable
        fresh = scorer
    queries = np.vstack([crowd, probe.watched])
    with _random_streams_kept():
        if fresh is not scorer:
            fresh(crowd[: len(probe.ordinary)].copy())
        scores = fresh(queries)
    if scores.shape != (len(queries),) or not np.isfinite(scores).all():
        raise ValueError("no score for each row")
    return scores[len(crowd) :]


def _agree(first: Floats, second: Floats, rounding: float) -> bool:
    return np.allclose(first, second, rtol=1e-6, atol=rounding * np.ptp(first))


@contextmanager
def _random_streams_kept() -> Iterator[None]:
    torch = sys.modules.get("torch")
    of_python = random.getstate()
    of_numpy = np.random.get_state()  # noqa: NPY002
    of_torch = torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)  # noqa: NPY002
        if torch:
            torch.set_rng_state(of_torch)
