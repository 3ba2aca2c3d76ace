"""The built-in detectors by name."""

import inspect
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oodsweep._core.parsing import Label, build, parse_label
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.measures import angles, depth, directions, distances, mahalanobis, neighbours, subspaces
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.errors import InputError, unknown_name
from oodsweep.plugins.loading import find_plugin

MEASURES: dict[str, type[Measure]] = {
    measure.name: measure
    for measure in (
        distances.EuclideanDistance,
        distances.ManhattanDistance,
        distances.MinkowskiDistance,
        directions.CosineDistance,
        directions.CorrelationDistance,
        distances.StandardizedEuclidean,
        mahalanobis.Mahalanobis,
        mahalanobis.PooledMahalanobis,
        mahalanobis.RelativeMahalanobis,
        subspaces.ResidualLength,
        neighbours.NearestNeighbours,
        neighbours.LocalOutlierFactor,
        depth.RankDepth,
        angles.AngleFactor,
        distances.BoxFraction,
        distances.BoxDistance,
        subspaces.SubspaceAngle,
    )
}
_RUN_TOGETHER = {name.replace("_", ""): name for name in MEASURES}


def make_measure(label: Label) -> Measure:
    """Build a built-in measure, checking its parameters."""
    if (name := _RUN_TOGETHER.get(label.name.replace("_", ""))) is None:
        raise unknown_name("detector", label.name, MEASURES)
    measure = build(MEASURES[name], label.params, name)
    measure.check()
    return measure


def resolve(given: Any, base: Path) -> tuple[str, Measure]:
    """Turn a study's entry, a label or an object, into its label in the dataset and a measure."""
    if isinstance(given, str):
        given = parse_label(given)
    elif isinstance(given, Measure) and type(given).__module__ == "oodsweep.detectors.estimators":
        defaults = asdict(MEASURES[given.name]())
        given = Label(
            given.name, {key: getattr(given, key) for key in defaults if getattr(given, key) != defaults[key]}
        )
    elif not (callable(given) or hasattr(given, "fit")):
        raise InputError(f'a detector is a label in quotes, such as "knn(k=10)", not {given!r:.60}')
    if isinstance(given, Label) and not given.source:
        measure = make_measure(given)
        return str(given._replace(name=measure.name)), measure
    text, plugin = find_plugin(given, base)
    measure = PluginMeasure(plugin=plugin)
    measure.check()
    return text, measure


def catalogue() -> Iterator[tuple[str, str]]:
    """Yield each built-in's label with its defaults, and one line about it."""
    for name, measure in MEASURES.items():
        defaults = {key: value for key, value in asdict(measure()).items() if key not in ("normalize", "per_class")}
        yield str(Label(name, defaults)), inspect.getdoc(measure) or ""
