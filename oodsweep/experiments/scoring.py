"""What the experiments that run detectors share: their axis, their keys, and the cost of several together."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import build, fold, listed, table
from oodsweep.detectors import registry
from oodsweep.detectors.measure import Measure, Size
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.detectors.thresholds import quantile_thresholds
from oodsweep.errors import InputError
from oodsweep.plugins import Plugin
from oodsweep.sweep.axes import Axis, Choice
from oodsweep.sweep.experiment import Cost, Resolved

MAX_LEVELS = 10_001
_MOST_UNIT_ROW_BYTES = 2**29  # more rows are scaled a block at a time


class Detectors:
    """The `detector` axis. Each of its values is a `Resolved`, whose own `value` is the measure.

    Parameters
    ----------
    base : Path
        The folder that plug-ins' paths are relative to.
    heads : bool
        Whether the experiment can have a classifier's head.
    """

    def __init__(self, base: Path, *, heads: bool = True) -> None:
        self._base = base
        self._heads = heads
        self._plugins: dict[str, Plugin] = {}

    @property
    def axis(self) -> Axis:
        """The axis, for `Experiment.axes`."""
        return Axis(self._parse)

    def _parse(self, given: Any) -> Choice:
        label, measure = registry.resolve(given, self._base)
        if measure.uses_head and not self._heads:
            raise InputError(f'{label} scores through the head of a classifier, so it needs experiment = "features"')
        kin = (measure.normalize, measure.family)
        if not isinstance(measure, PluginMeasure):
            context = {f"the version of {measure.name}": str(measure.version)}
            return Choice(label, _Detector({"name": measure.name} | measure.params(), context, measure, kin=kin))
        plugin = measure.plugin
        self._plugins[plugin.fingerprint] = plugin
        context = plugin.context | {"the version of the plug-in adapter": str(measure.version)}
        return Choice(label, _Detector(measure.params(), context, measure, kin=kin, plugins=(plugin,)))

    def environment(self) -> dict[str, str | None]:
        """Return the versions, in this process, of the libraries that the plug-ins use."""
        return {name: version for plugin in self._plugins.values() for name, version in plugin.versions().items()}


class _Detector(Resolved):
    """Equal to another if they have the same key, as `knn` and `knn(k=10)` do."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Detector) and self.params == other.params and self.context == other.context

    def __ne__(self, other: object) -> bool:
        return not self == other  # a tuple has its own


def read_settings(kind: type, study: Mapping[str, Any]) -> Any:
    """Check a study's settings. Their lists become coordinates, so numbers ascend and repeats are dropped.

    Parameters
    ----------
    kind : type
        The dataclass of the settings.
    study : dict
        The study's tables.
    """
    given = table(study.get("settings", {}), "[settings]")
    if "calibration" in given:
        given["calibration"] = [fold(str(name)) for name in listed(given["calibration"])]
    settings = asdict(build(kind, given, "[settings]"))
    for name, values in settings.items():
        if isinstance(values, tuple):
            if not 0 < len(values) <= MAX_LEVELS:
                raise InputError(f"[settings] {name} needs between 1 and {MAX_LEVELS:,} values")
            ordered = values if isinstance(values[0], str) else sorted(values)
            settings[name] = tuple(dict.fromkeys(ordered))
    return kind(**settings)


def thresholds(ascending: Mapping[str, Floats], settings: Any) -> Floats:
    """Return the thresholds, as (calibration, tpr).

    Parameters
    ----------
    ascending : dict
        The sorted scores of each calibration.
    settings : object
        Has the `calibration` and the `tpr` to find them for.
    """
    tprs = np.array(settings.tpr)
    return np.array([quantile_thresholds(ascending[name], tprs, name) for name in settings.calibration])


def by_family(measures: Iterable[Measure]) -> list[list[Measure]]:
    """Gather those of the distinct `measures` that share large facts, in the order given."""
    families: dict[tuple[bool, str], list[Measure]] = {}
    for measure in dict.fromkeys(measures):
        families.setdefault((measure.normalize, measure.family), []).append(measure)
    return list(families.values())


def scoring_cost(measures: Iterable[Measure], size: Size) -> Cost:
    """Estimate measures together: shared work counts once, and one family's facts are in memory at a time.

    Parameters
    ----------
    measures : iterable of Measure
    size : Size
        The rows that each of them fits and scores.
    """
    seconds = memory = 0.0
    for family in by_family(measures):
        pieces: dict[Any, Cost] = {}
        for measure in family:
            for name, estimate in measure.work(size).items():
                cost = Cost(*estimate)
                pieces[name] = max(pieces.get(name, cost), cost)
        unit_row_bytes = 8 * size.d * (size.n + size.scores) if family[0].normalize else 0
        seconds += sum(piece.seconds for piece in pieces.values()) + 5e-10 * unit_row_bytes
        memory = max(memory, sum(piece.bytes for piece in pieces.values()) + min(unit_row_bytes, _MOST_UNIT_ROW_BYTES))
    return Cost(seconds, memory)
