"""Other people's detectors: scikit-learn's, PyOD's, and users' own classes and functions."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FOLDS, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import InputError
from oodsweep.plugins.loading import Plugin

_METHODS = ("outlierness", "score_samples", "decision_function")
_HOW = "give it fit(X) and outlierness(Q), higher being more outlying, or write a function f(train, queries)"


@dataclass(kw_only=True, repr=False)
class PluginMeasure(Measure):
    """A plug-in as a measure. It gets copies of the rows, since others use them after it."""

    plugin: Plugin
    seed: int = 0
    keeps_rows = True
    __hash__ = object.__hash__

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.plugin.name

    @property
    def family(self) -> str:  # type: ignore[override]
        return f"plug-in {self.plugin.name} {self.plugin.params}"

    def check(self) -> None:
        target = self.plugin.load()
        if hasattr(target, "fit"):
            if not any(hasattr(target, method) or hasattr(type(target), method) for method in _METHODS):
                raise InputError(f"{self.name} has no way to score rows; {_HOW}")
        elif inspect.isclass(target) or not callable(target):
            raise InputError(f"{self.name} is not a detector; {_HOW}")

    def _unset(self, target: Any) -> dict[str, Any]:
        """Return what the user left open: the cell's seed, and scikit-learn's switch for scoring new rows."""
        if inspect.isroutine(target) or inspect.isclass(target) or not hasattr(target, "fit"):
            values = {name: p.default for name, p in inspect.signature(target).parameters.items()} | self.plugin.params
        else:
            values = target.get_params() if hasattr(target, "get_params") else getattr(target, "__dict__", {})
        unset = {}
        for name, value in values.items():  # a pipeline's are named step__random_state
            if name.rpartition("__")[2] == "random_state" and (value is None or value is inspect.Parameter.empty):
                unset[name] = self.seed % 2**32
            elif name.rpartition("__")[2] == "novelty" and name not in self.plugin.params:
                unset[name] = True
        return unset

    def model(self, rows: Floats) -> Any:
        """Return a function that scores queries against these rows."""
        target = self.plugin.load()
        options = self.plugin.params | self._unset(target)
        if not hasattr(target, "fit"):
            return lambda queries: target(rows.copy(), queries, **options)
        if inspect.isclass(target):
            model: Any = target(**options)
            options = self._unset(model) if hasattr(model, "get_params") else {}
        else:
            model = copy.deepcopy(target)
        if options:
            model.set_params(**options) if hasattr(model, "set_params") else vars(model).update(options)
        model.fit(rows.copy())
        if hasattr(model, "outlierness"):
            return model.outlierness
        if hasattr(model[-1] if hasattr(model, "steps") else model, "decision_scores_"):  # PyOD: higher is outlying
            return model.decision_function
        normality = model.score_samples if hasattr(model, "score_samples") else model.decision_function
        return lambda queries: -np.asarray(normality(queries), float)

    def scores(self, train: Training, queries: Queries) -> Floats:
        scores = [np.asarray(_model(train, self)(rows.copy()), float) for rows in queries.shifted()]
        for found in scores:
            if found.shape != (len(queries.rows),):
                raise ValueError(f"{self.name} returned the shape {found.shape} for {len(queries.rows)} rows")
        return np.array(scores)

    def work(self, size: Size) -> Work:
        n, d, _, scores, _ = size  # a guess: nothing is known of the code
        return {self.family: ((FOLDS + 1) * (0.05 + 2e-8 * n * d) + 2e-8 * scores * d, 24 * n * d)}


@fact
def _model(train: Training, measure: PluginMeasure) -> Any:
    return measure.model(train.rows)
