"""The second step of a cell: compute one of its parts, together with the same part of other detectors' cells."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from oodsweep.detectors.heads import Head, summary
from oodsweep.detectors.measure import Measure
from oodsweep.errors import UndefinedError
from oodsweep.experiments.features.by_classes import score_classes
from oodsweep.experiments.features.by_rows import score_rows
from oodsweep.experiments.features.cells import FeaturesSettings, Method
from oodsweep.experiments.features.characteristics import CHARACTERISTICS, characterise
from oodsweep.experiments.features.evaluation import Values
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.merging import merge_parts
from oodsweep.experiments.features.parts import Part
from oodsweep.experiments.features.samples import Sampling, sample_count
from oodsweep.sweep.experiment import Outcome


def compute_part(
    inputs: Inputs, part: Part, methods: Sequence[Method], settings: FeaturesSettings
) -> Iterator[Outcome]:
    """Yield one part's arrays for each method, as soon as the detectors that share its work are done.

    Parameters
    ----------
    inputs : Inputs
    part : Part
    methods : sequence of Method
    settings : FeaturesSettings
    """
    steps = _score(inputs, part, methods, settings) if part.step == "scores" else _share(inputs, part, len(methods))
    for outcome in steps:
        inputs.check_unchanged()
        yield outcome


def compute_whole(inputs: Inputs, methods: Sequence[Method], settings: FeaturesSettings) -> Iterator[Outcome]:
    """Yield each method's finished cell, with each step as a single part. Parameters as for `compute_part`."""
    start = time.perf_counter()
    shared = {Part("characteristics"): _characterise(inputs, Part("characteristics")), Part("head"): _classify(inputs)}
    shared_seconds = (time.perf_counter() - start) / len(methods)
    for scored in compute_part(inputs, Part("scores"), methods, settings):
        if isinstance(scored.values, BaseException):
            yield scored
            continue
        start = time.perf_counter()
        parts: dict[Part, Any] = shared | {Part("scores"): scored.values}
        merged = merge_parts(inputs, methods[scored.positions[0]], parts, settings)
        seconds = shared_seconds + (scored.seconds or 0) + time.perf_counter() - start
        yield merged._replace(positions=scored.positions, seconds=seconds)


def _share(inputs: Inputs, part: Part, cells: int) -> Iterator[Outcome]:
    """Compute a part that is the same for all cells."""
    start = time.perf_counter()
    arrays = _characterise(inputs, part) if part.step == "characteristics" else _classify(inputs)
    seconds = (time.perf_counter() - start) / cells
    return (Outcome([position], arrays, seconds) for position in range(cells))


def _characterise(inputs: Inputs, part: Part) -> Values:
    data = inputs.data
    found = [characterise(data.source.subset(rows)) for rows in data.members[part.share(data.class_count)]]
    arrays = {variable.name: np.array([one[variable.name] for one in found], float) for variable in CHARACTERISTICS}
    return arrays | {"n_features": np.array(data.d)}


def _classify(inputs: Inputs) -> Values:
    """Return the class that the head has `predicted` for each known sample, if a head knows the classes."""
    if isinstance(inputs.head, Head) and inputs.split.head_classes is not None:  # it may know further classes too
        return {"predicted": summary(inputs.head, inputs.queries[0]).label}
    try:
        predicted = inputs.data.head_classes(inputs.queries[0])
    except UndefinedError:  # no probe can be fitted, which does not stop a detector that needs none
        return {}
    return {} if predicted is None else {"predicted": predicted}


def _score(inputs: Inputs, part: Part, methods: Sequence[Method], settings: FeaturesSettings) -> Iterator[Outcome]:
    families: dict[Hashable, dict[Measure, dict[int, Sampling]]] = defaultdict(lambda: defaultdict(dict))
    for position, method in enumerate(methods):
        obstacle = _obstacle(inputs, method)
        if obstacle:
            yield Outcome([position], UndefinedError(obstacle))
        else:
            families[kin(method.measure)][method.measure][position] = method.sampling
    for name, family in families.items():
        if all(map(inputs.data.is_pooled, family)):
            inputs.turn_to(name)
            yield from score_rows(inputs, part, family, settings)
        else:
            yield from score_classes(inputs, part, family, settings)


def kin(measure: Measure) -> Hashable:
    """Name the measures that a `measure` is fitted together with, since they share work."""
    return measure.family, measure.per_class, getattr(measure, "seed", None)


def _obstacle(inputs: Inputs, method: Method) -> str | None:
    """Say why a method cannot be applied to these rows, if that is known before it is fitted."""
    available = min(map(sample_count, inputs.sets.listed()))
    if (method.sampling.samples or 1) > available:
        return f"samples = {method.sampling.samples}, but a file has only {available} for each row"
    if method.measure.uses_head and inputs.head is None and inputs.split.head is not None:
        return 'the head does not fit transformed rows; head = "probe" is fitted after the transform'
    return None
