"""What PyOD's detectors need, wherever in a plug-in they sit: their own sign, and scores for one row at a time."""

import gc
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats

_DEPTH = 6
_SAMPLE = 200  # rows
_BLOCK = 2**20  # numbers
_CLEAR_CORRELATION = 0.5


def is_pyod(model: Any) -> bool:
    """Say whether a fitted model follows PyOD, whose `decision_function` is higher for outliers.

    Parameters
    ----------
    model : object
        Anything.
    """
    return "decision_scores_" in _attributes(model) and hasattr(model, "decision_function")


def inner_detectors(model: Any) -> list[Any]:
    """Return the fitted PyOD detectors that a model is or holds.

    Parameters
    ----------
    model : object
        A fitted model.
    """
    found: dict[int, Any] = {}
    level = [model]
    seen: set[int] = set()
    for _ in range(_DEPTH):
        level = [item for item in level if id(item) not in seen]
        seen.update(map(id, level))
        found |= {id(item): item for item in level if is_pyod(item)}
        level = [part for item in level for part in _parts(item)]
    return list(found.values())


def _parts(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return list(item.values())[:_SAMPLE]
    if isinstance(item, list | tuple):
        return list(item[:_SAMPLE])
    if inspect.ismethod(item):
        return [item.__self__]
    if inspect.isfunction(item):
        return [part for cell in item.__closure__ or () for part in gc.get_referents(cell)]
    return [] if inspect.ismodule(item) else list(_attributes(item).values())


def _attributes(item: Any) -> dict[str, Any]:
    attributes = getattr(item, "__dict__", None)
    return attributes if isinstance(attributes, dict) else {}


def sign_of_wrapper(wrapper: Any, method: str, detectors: list[Any], rows: Any) -> float:
    """Find whether a wrapper passes PyOD's scores on (1), or follows scikit-learn (-1), by listening to both.

    Parameters
    ----------
    wrapper : object
        A fitted model.
    method : str
        Its method that scores.
    detectors : list
        The fitted PyOD detectors inside it.
    rows : array-like
        Its training rows.
    """
    from scipy.stats import rankdata

    sample = slice(None, None, 1 + rows.shape[0] // _SAMPLE)
    heard: list[Floats] = []
    before = [vars(detector).get("decision_function") for detector in detectors]
    for detector in detectors:
        detector.decision_function = _overheard(detector.decision_function, heard)
    try:
        outer = np.ravel(getattr(wrapper, method)(rows[sample].copy()))
    finally:
        for detector, own in zip(detectors, before, strict=True):
            del detector.decision_function
            if own is not None:
                detector.decision_function = own
    if not heard:  # it may have kept the detector's method itself
        heard = [own[sample] for own in (item.decision_scores_ for item in detectors) if len(own) == rows.shape[0]]
    inner = sum((rankdata(scores) for scores in heard if scores.shape == outer.shape), np.zeros(len(outer)))
    correlation = np.corrcoef(rankdata(outer), inner)[0, 1] if np.ptp(inner) and np.ptp(outer) else 0.0
    if abs(correlation) < _CLEAR_CORRELATION:
        raise ValueError(
            "it holds a PyOD detector, and it is not clear whether its scores are higher or lower for outliers; "
            "give it outlierness(Q), higher being more outlying"
        )
    return float(np.sign(correlation))


def _overheard(score: Callable[..., Any], heard: list[Floats]) -> Callable[..., Any]:
    def overheard(*args: Any, **kwargs: Any) -> Any:
        scores = score(*args, **kwargs)
        heard.append(np.array(scores, float))
        return scores

    return overheard


def score_rows_singly(detector: Any) -> None:
    """Make a fitted ECOD or COPOD score each row as PyOD does when it is the only query. Others stay as they are.

    Parameters
    ----------
    detector : object
        One of PyOD's, changed in place.
    """
    module = getattr(type(detector).decision_function, "__module__", None)
    if module in ("pyod.models.ecod", "pyod.models.copod"):
        detector.decision_function = TailScores(detector.X_train, averages_tails=module.endswith("copod"))


class TailScores:
    """ECOD's or COPOD's score of each query, from the distribution of the training rows and that query alone.

    PyOD takes the distribution of the training rows and all queries, in which a crowd of outliers looks ordinary.

    Parameters
    ----------
    rows : ndarray
        The training rows.
    averages_tails : bool
        A feature's score is at least the mean of its two tails (COPOD), or is the greater one (ECOD).
    """

    def __init__(self, rows: Floats, *, averages_tails: bool) -> None:
        columns = np.array(np.transpose(rows), np.float64, order="C")
        self._averages_tails = averages_tails
        self._mean = columns.mean(axis=1, keepdims=True)
        self._squares = ((columns - self._mean) ** 2).sum(axis=1, keepdims=True)
        self._cubes = ((columns - self._mean) ** 3).sum(axis=1, keepdims=True)
        columns.sort(axis=1)
        self._ascending = columns

    def __call__(self, queries: Floats) -> Floats:
        """Score queries."""
        queries = np.asarray(queries, np.float64)
        size = max(1, _BLOCK // queries.shape[1])
        return np.concatenate([self._score(queries[start : start + size].T) for start in range(0, len(queries), size)])

    def _score(self, columns: Floats) -> Floats:
        n = self._ascending.shape[1]
        pairs = list(zip(self._ascending, columns, strict=True))
        at_most = np.array([np.searchsorted(ascending, values, "right") for ascending, values in pairs])
        at_least = n - np.array([np.searchsorted(ascending, values, "left") for ascending, values in pairs])
        left = -np.log((at_most + 1) / (n + 1))
        right = -np.log((at_least + 1) / (n + 1))
        # The third central moment, updated by one row, has the sign of the skewness.
        gap = columns - self._mean
        cubes = self._cubes + gap**3 * n * (n - 1) / (n + 1) ** 2 - 3 * gap * self._squares / (n + 1)
        skewed = left * (cubes <= 0) + right * (cubes >= 0)
        floor = (left + right) / 2 if self._averages_tails else np.maximum(left, right)
        return np.maximum(skewed, floor).sum(axis=0)
