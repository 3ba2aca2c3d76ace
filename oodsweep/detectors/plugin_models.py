"""Fitting another's detector, and finding which of its methods scores rows, and with what sign."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats, Ints
from oodsweep.detectors.plugin_pyod import inner_detectors, is_pyod, score_rows_singly, sign_of_wrapper
from oodsweep.errors import InputError

_METHODS = ("outlierness", "score_samples", "decision_function")
_LABEL_NAMES = ("y", "Y", "y_train", "labels", "targets", "classes")
_HOW = "give it fit(X) and outlierness(Q), higher being more outlying, or write a function f(train, queries)"


@dataclass
class ModelScorer:
    """A fitted model as a function of queries. Higher is more outlying.

    Parameters
    ----------
    transformers : list
        The fitted steps that rows go through first.
    model : object
        The fitted detector.
    method : str
        Its method that scores.
    sign : float
        -1 if that method gives outliers the lower scores.
    """

    transformers: list[Any]
    model: Any
    method: str
    sign: float

    def __call__(self, queries: Floats) -> Floats:
        """Score queries."""
        for transformer in self.transformers:
            queries = transformer.transform(queries)
        return self.sign * np.asarray(getattr(self.model, self.method)(queries), float)


def check_detector(target: Any, name: str) -> None:
    """Raise `InputError` unless this can be fitted and can score.

    Parameters
    ----------
    target : object
        A class, a model or a function.
    name : str
        Its name, for the message.
    """
    if not hasattr(target, "fit"):
        if inspect.isclass(target) or not callable(target):
            raise InputError(f"{name} is not a detector; {_HOW}")
        return
    while _is_pipeline(target):
        target = target.steps[-1][1]
    kind = target if inspect.isclass(target) else type(target)
    if not any(hasattr(target, method) or hasattr(kind, method) for method in _METHODS):
        raise InputError(f"{name} has no way to score rows; {_HOW}")
    if "ClassifierMixin" in (base.__name__ for base in kind.__mro__) and not hasattr(target, "outlierness"):
        raise InputError(f"{name} is a classifier, whose scores tell classes apart and not outliers; {_HOW}")


def fit_scorer(
    target: Any, params: dict[str, Any], rows: Floats, labels: Ints | None, seed: int
) -> Callable[[Floats], Floats]:
    """Fit a detector, and return the function that scores queries against its rows.

    Parameters
    ----------
    target : object
        A class, a model (which is copied) or a function of the training rows and the queries.
    params : dict
        Its parameters.
    rows : ndarray
        The training rows.
    labels : ndarray or None
        Their classes, if there are several. They go to a detector that has a parameter for them.
    seed : int
        For any `random_state` that is unset.
    """
    if not hasattr(target, "fit"):
        options = params | _left_open(_defaults(target) | params, params, seed)
        further = [item for item in _parameters(target)[2:] if item.name in _LABEL_NAMES and item.name not in options]

        def score(queries: Floats) -> Floats:
            return np.asarray(target(rows.copy(), queries, **options, **_label_argument(further, rows, labels)), float)

        return score
    transformers, model, last_rows = _fit(build_model(target, params, seed), rows.copy(), labels)
    if hasattr(model, "outlierness"):
        method = "outlierness"
    elif is_pyod(model) or not hasattr(model, "score_samples"):
        method = "decision_function"
    else:
        method = "score_samples"
    detectors = inner_detectors(model)
    for detector in detectors:
        score_rows_singly(detector)
    if method == "outlierness" or is_pyod(model):
        sign = 1.0
    else:
        sign = sign_of_wrapper(model, method, detectors, last_rows) if detectors else -1.0
    return ModelScorer(transformers, model, method, sign)


def build_model(target: Any, params: dict[str, Any], seed: int) -> Any:
    """Make a model of one's own from a user's class or instance, ready to be fitted.

    Parameters
    ----------
    target : object
        A class, or an instance, which is copied.
    params : dict
        Its parameters.
    seed : int
        For any `random_state` that is unset, in a pipeline's steps too.
    """
    if inspect.isclass(target):
        model = target(**params | _left_open(_defaults(target) | params, params, seed))
        options = _left_open(model.get_params(), params, seed) if hasattr(model, "get_params") else {}
    else:
        model = copy.deepcopy(target)
        values = model.get_params() if hasattr(model, "get_params") else getattr(model, "__dict__", {})
        options = params | _left_open(values | params, params, seed)
    if options and hasattr(model, "set_params"):
        model.set_params(**options)
    elif options:
        vars(model).update(options)
    return model


def _parameters(target: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(target).parameters.values())


def _defaults(target: Any) -> dict[str, Any]:
    return {parameter.name: parameter.default for parameter in _parameters(target)}


def _left_open(values: dict[str, Any], given: dict[str, Any], seed: int) -> dict[str, Any]:
    """Fill in what the user left open: the cell's seed, and scikit-learn's switch for scoring new rows."""
    filled: dict[str, Any] = {}
    for name, value in values.items():
        own_name = name.rpartition("__")[2]  # a pipeline's are named step__random_state
        if own_name == "random_state" and (value is None or value is inspect.Parameter.empty):
            filled[name] = seed % 2**32
        elif own_name == "novelty" and name not in given:
            filled[name] = True
    return filled


def _fit(model: Any, rows: Any, labels: Ints | None) -> tuple[list[Any], Any, Any]:
    """Return the fitted transformers, the detector at the end of any pipelines, and the rows that reached it.

    A pipeline hides its detector's `outlierness`, and would hand the classes to one of PyOD's.
    """
    transformers = []
    while _is_pipeline(model):
        if len(model) > 1:
            transformers.append(model[:-1])
            rows = transformers[-1].fit_transform(rows, None if labels is None else labels.copy())
        model = model[-1]
    is_from_pyod = any(kind.__module__.startswith("pyod.") for kind in type(model).__mro__)
    further = [] if is_from_pyod else _parameters(model.fit)[1:]  # to PyOD, y says which rows are outliers
    model.fit(rows, **_label_argument(further, rows, labels))
    return transformers, model, rows


def _label_argument(parameters: list[inspect.Parameter], rows: Any, labels: Ints | None) -> dict[str, Ints]:
    """Give the labels to a parameter that needs a value, or that is named for them and unset."""
    for parameter in parameters:
        is_required = parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        if is_required and labels is None:
            return {parameter.name: np.zeros(rows.shape[0], np.int64)}
        if labels is not None and (is_required or (parameter.name in _LABEL_NAMES and parameter.default is None)):
            return {parameter.name: labels.copy()}
    return {}


def _is_pipeline(model: Any) -> bool:
    return type(model).__module__ == "sklearn.pipeline" and hasattr(model, "steps")
