"""Other people's detectors as measures: scikit-learn's, PyOD's, and users' own classes and functions."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import check_value
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FOLDS, Measure, Size, Work
from oodsweep.detectors.plugin_models import check_detector, fit_scorer
from oodsweep.detectors.plugin_probe import Probe
from oodsweep.detectors.rows import Queries, Training
from oodsweep.plugins import Plugin, find_plugin

_OPTIONS = ("per_class", "normalize")
_probes: defaultdict[str, Probe] = defaultdict(Probe)  # by the plug-in's token


@dataclass(kw_only=True, repr=False, eq=False)
class PluginMeasure(Measure):
    """A plug-in as a measure. It gets copies of the rows, since others use them after it.

    Parameters
    ----------
    plugin : Plugin
        A class or object with `fit` and a way to score, or a function of the training rows and the queries.
    seed : int
        For any `random_state` that the user left unset.
    """

    plugin: Plugin
    seed: int = 0
    per_class: bool = False

    keeps_rows = True
    uses_labels = True

    @classmethod
    def find(cls, given: Any, base: Path) -> tuple[str, Self]:
        """Resolve a study's entry into its label in the dataset and a measure.

        Parameters
        ----------
        given : Label or object
            A label may have `per_class` and `normalize` besides the plug-in's own parameters.
        base : Path
            The study's folder.
        """
        text, plugin = find_plugin(given, base, _OPTIONS)
        options = {name: plugin.params[name] for name in _OPTIONS if name in plugin.params}
        if _takes(plugin.load(), "normalize"):
            options.pop("normalize", None)
        measure = cls(plugin=plugin, **{name: check_value(name, value, bool) for name, value in options.items()})
        measure.check()
        return text, measure

    @property
    def name(self) -> str:  # type: ignore[override]
        """The plug-in's name."""
        return self.plugin.name

    @property
    def family(self) -> str:  # type: ignore[override]
        """A family of its own, as it shares nothing."""
        return f"plug-in {self.plugin.name} {self.plugin.params} {self.plugin.fingerprint}"

    def params(self) -> dict[str, Any]:
        """Return what a cell's key holds besides the plug-in's `context`."""
        return {"plug-in": self.name, "params": repr(sorted(self.plugin.params.items()))}

    def for_cell(self, seed: int) -> Self:
        """Return the measure whose unset `random_state` is `seed`."""
        return replace(self, seed=seed)

    def check(self) -> None:
        """Raise `InputError` if the plug-in is no detector."""
        check_detector(self.plugin.load(), self.name)

    def scores(self, train: Training, queries: Queries) -> Floats:
        """Score queries, as (shifts, rows)."""
        probe = _probes[self.plugin.token]
        self._require_independence(probe)  # before a fit that would be in vain
        scorer = _scorer(train, self)
        with self.plugin.watching():
            probe.examine(scorer, train.rows, len(queries.rows))
            self._require_independence(probe)
            scores = [scorer(rows.copy()) for rows in queries.shifted()]
        for found in scores:
            if found.shape != (len(queries.rows),):
                raise ValueError(f"{self.name} returned the shape {found.shape} for {len(queries.rows)} rows")
        return np.array(scores)

    def work(self, size: Size) -> Work:
        """Guess the cost: nothing is known of the code."""
        fits = (FOLDS + 1) * (0.05 + 2e-8 * size.n * size.d)
        return {self.family: (fits + 2e-8 * size.scores * size.d, 24 * size.n * size.d)}

    def _require_independence(self, probe: Probe) -> None:
        if probe.is_dependent:
            raise ValueError(
                f"{self.name} gives a row a score that depends on the other queries, so its metrics would describe "
                "the test set and not the detector; it has to score each row against the training rows alone"
            )


@fact
def _scorer(train: Training, measure: PluginMeasure) -> Callable[[Floats], Floats]:
    with measure.plugin.observed() as target:
        params = {name: value for name, value in measure.plugin.params.items() if _is_for(target, name)}
        return fit_scorer(target, params, train.rows, train.labels, measure.seed)


def _is_for(target: Any, name: str) -> bool:
    return name not in _OPTIONS or _takes(target, name)


def _takes(target: Any, name: str) -> bool:
    if hasattr(target, "fit") and not inspect.isclass(target):
        return hasattr(target, name)
    return callable(target) and name in inspect.signature(target).parameters
