"""The built-in detectors by name."""

import inspect
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oodsweep._core.parsing import Label, build, parse_label
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.measures import (
    angles,
    boxes,
    depth,
    directions,
    distances,
    head_features,
    head_guided,
    head_logits,
    head_shaping,
    mahalanobis,
    neighbours,
    subspaces,
)
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.errors import InputError, unknown_name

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
        neighbours.DeepNeighbours,
        neighbours.LocalOutlierFactor,
        depth.RankDepth,
        angles.AngleFactor,
        boxes.BoxFraction,
        boxes.BoxDistance,
        subspaces.SubspaceAngle,
    )
}
"""The measures that need nothing but rows."""
HEAD_MEASURES: dict[str, type[Measure]] = {
    measure.name: measure
    for measure in (
        head_logits.MaxSoftmax,
        head_logits.LargestLogit,
        head_logits.SoftmaxEntropy,
        head_logits.FreeEnergy,
        head_logits.GeneralizedEntropy,
        head_logits.TemplateDivergence,
        head_shaping.RectifiedEnergy,
        head_shaping.BinarizedEnergy,
        head_shaping.ScaledEnergy,
        head_shaping.SparseEnergy,
        head_guided.VirtualLogit,
        head_features.StoredPattern,
        head_guided.GuidedEnergy,
        head_features.BoundaryDistance,
        head_features.CollapseProximity,
    )
}
"""Those that score through a classifier's last layer."""
BUILT_INS = MEASURES | HEAD_MEASURES
_RUN_TOGETHER = {name.replace("_", ""): name for name in BUILT_INS}


def built_in_name(written: str) -> str:
    """Return the name of a built-in, which may have been written without its underscores."""
    name = _RUN_TOGETHER.get(written.replace("_", ""))
    if name is None:
        raise unknown_name("detector", written, BUILT_INS)
    return name


def make_measure(label: Label) -> Measure:
    """Build a built-in measure, checking its parameters."""
    name = built_in_name(label.name)
    measure = build(BUILT_INS[name], label.params, name)
    measure.check()
    return measure


def resolve(given: Any, base: Path) -> tuple[str, Measure]:
    """Turn an entry of a study's `detector` axis into its label in the dataset, and a measure.

    Parameters
    ----------
    given : str, estimator or callable
        A label, one of our estimators, or a plug-in.
    base : Path
        The folder in which a label's file is looked for.
    """
    if isinstance(given, str):
        given = parse_label(given)
    elif _is_built_in(given):
        given = _label_of(given)
    elif not (callable(given) or hasattr(given, "fit")):
        raise InputError(f'a detector is a label in quotes, such as "knn(k=10)", not {given!r:.60}')
    if isinstance(given, Label) and not given.source:
        measure = make_measure(given)
        return str(given._replace(name=measure.name)), measure
    return PluginMeasure.find(given, base)


def _is_built_in(given: Any) -> bool:
    """Say whether a label can stand for an estimator. A subclass is a plug-in."""
    return type(given).__module__ == "oodsweep.detectors.estimators" and hasattr(given, "name")


def _label_of(estimator: Any) -> Label:
    if getattr(estimator, "head", None) is not None:
        raise InputError(f"in a study, the head of {estimator.name} belongs in the [data.NAME] table, not the detector")
    defaults = asdict(BUILT_INS[estimator.name]())
    changed = [name for name, default in defaults.items() if getattr(estimator, name) != default]
    return Label(estimator.name, {name: getattr(estimator, name) for name in changed})


def catalogue() -> Iterator[tuple[str, str]]:
    """Yield each built-in's label with the defaults of its own parameters, and one line about it."""
    common = asdict(Measure())
    for name, measure in BUILT_INS.items():
        defaults = {key: value for key, value in asdict(measure()).items() if key not in common}
        yield str(Label(name, defaults)), (inspect.getdoc(measure) or "").partition("\n")[0]
