"""What the experiments that run detectors share: their axis, their keys, and the cost of several together."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import build, fold, listed, table
from oodsweep.detectors import registry
from oodsweep.detectors.measure import Measure, Size
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.detectors.thresholds import quantiles
from oodsweep.errors import InputError
from oodsweep.plugins.loading import Plugin
from oodsweep.sweep.axes import Axis, Choice
from oodsweep.sweep.experiment import Cost, Resolved

MAX_LEVELS = 10_001


class Detectors:
    """The `detector` axis. Its values are parts, so that equivalent labels compare equal."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self.plugins: list[Plugin] = []

    @property
    def axis(self) -> Axis:
        return Axis(self._parse)

    def _parse(self, given: Any) -> Choice:
        label, measure = registry.resolve(given, self.base)
        if isinstance(measure, PluginMeasure):
            self.plugins.append(plugin := measure.plugin)
            params = {"plug-in": plugin.name, "params": repr(sorted(plugin.params.items()))}
            context = {f"the code of {plugin.name}": plugin.fingerprint}
        else:
            params, context = (
                {"name": measure.name} | asdict(measure),
                {f"the version of {measure.name}": str(measure.version)},
            )
        return Choice(label, _Detector(params, context, measure))

    def environment(self) -> dict[str, str | None]:
        return {name: version for plugin in self.plugins for name, version in plugin.versions().items()}


class _Detector(Resolved):
    def __eq__(self, other: Any) -> bool:
        return self[:2] == other[:2]


def read_settings(kind: type, study: dict[str, Any]) -> Any:
    """Check a study's settings. Their lists become coordinates, so numbers ascend and repeats are dropped."""
    given = table(study.get("settings", {}), "[settings]")
    if "calibration" in given:
        given["calibration"] = [fold(str(name)) for name in listed(given["calibration"])]
    settings = asdict(build(kind, given, "[settings]"))
    for name, values in settings.items():
        if isinstance(values, tuple):
            if not 0 < len(values) <= MAX_LEVELS:
                raise InputError(f"[settings] {name} needs between 1 and {MAX_LEVELS:,} values")
            settings[name] = tuple(dict.fromkeys(values if isinstance(values[0], str) else sorted(values)))
    return kind(**settings)


def thresholds(ascending: dict[str, Floats], settings: Any) -> Floats:
    """Return the thresholds, as (calibration, tpr), from each calibration's sorted scores."""
    return np.concatenate([quantiles(ascending[name][None], np.array(settings.tpr)) for name in settings.calibration])


def seeded(measure: Measure, seed: int) -> Measure:
    """Give a plug-in the cell's seed."""
    return replace(measure, seed=seed) if isinstance(measure, PluginMeasure) else measure


def by_family(measures: Iterable[Measure]) -> list[list[Measure]]:
    """Gather the distinct measures that share large facts."""
    families: dict[tuple[bool, str], list[Measure]] = {}
    for measure in dict.fromkeys(measures):
        families.setdefault((measure.normalize, measure.family), []).append(measure)
    return [families[key] for key in sorted(families)]


def scoring_cost(measures: Iterable[Measure], size: Size) -> Cost:
    """Estimate measures together: shared work counts once, and one family's facts are in memory at a time."""
    seconds = memory = 0.0
    for family in by_family(measures):
        pieces: dict[Any, tuple[float, float]] = {}
        for measure in family:
            for name, cost in measure.work(size).items():
                pieces[name] = max(pieces.get(name, cost), cost)
        copies = 8 * size.d * (size.n + size.scores) * family[0].normalize
        seconds += sum(cost[0] for cost in pieces.values()) + 5e-10 * copies
        memory = max(memory, sum(cost[1] for cost in pieces.values()) + copies)
    return Cost(seconds, memory)
