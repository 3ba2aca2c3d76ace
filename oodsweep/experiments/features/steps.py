"""The second step of a cell: compute one of its parts, together with the same part of other detectors' cells."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oodsweep._core.arrays import blocks
from oodsweep.detectors.facts import Timesheet
from oodsweep.detectors.heads import Head, summary
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.model import fit_models
from oodsweep.errors import UndefinedError
from oodsweep.experiments.features.cells import FeaturesSettings, Method
from oodsweep.experiments.features.characteristics import CHARACTERISTICS, characterise
from oodsweep.experiments.features.evaluation import Values
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.merging import merge_parts
from oodsweep.experiments.features.parts import Part, shares_product
from oodsweep.experiments.features.samples import Sampling, sample_count
from oodsweep.experiments.features.scorers import ClassScorer, Rows, RowScorer
from oodsweep.sweep.experiment import Outcome

_CHUNK_NUMBERS = 2**23  # the rows and scores of the classes that are fitted at a time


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
    samplings: dict[Measure, dict[int, Sampling]] = defaultdict(dict)  # those of each measure, by position
    for position, method in enumerate(methods):
        obstacle = _obstacle(inputs, method)
        if obstacle:
            yield Outcome([position], UndefinedError(obstacle))
        else:
            samplings[method.measure][position] = method.sampling

    families: dict[Hashable, list[Measure]] = defaultdict(list)
    for measure in samplings:
        families[kin(measure)].append(measure)
    for family in families.values():
        if inputs.data.is_pooled(family[0]):
            inputs.turn_to(kin(family[0]))
            rows = Rows.of(inputs, settings, part)
            yield from _run(inputs, {measure: RowScorer(settings, rows) for measure in family}, [None], samplings)
        else:
            rows = Rows.of(inputs, settings)
            scorers = {measure: ClassScorer(inputs, settings, rows, samplings[measure].values()) for measure in family}
            yield from _run(inputs, scorers, _chunks(inputs, part, family), samplings)


def kin(measure: Measure) -> Hashable:
    """Name the measures that a `measure` is fitted together with, since they share work."""
    return measure.family, measure.per_class


def _obstacle(inputs: Inputs, method: Method) -> str | None:
    """Say why a method cannot be applied to these rows, if that is known before it is fitted."""
    available = min(map(sample_count, inputs.sets.listed()))
    if (method.sampling.samples or 1) > available:
        return f"samples = {method.sampling.samples}, but a file has only {available} for each row"
    if method.measure.uses_head and inputs.head is None and inputs.split.head is not None:
        return 'the head does not fit transformed rows; head = "probe" is fitted after the transform'
    return None


def _chunks(inputs: Inputs, part: Part, family: Sequence[Measure]) -> list[range]:
    """Cut a part's classes into those that are fitted at a time: one, unless several share a product."""
    data = inputs.data
    classes = range(data.class_count)[part.share(data.class_count)]
    size = 1
    if all(map(shares_product, family)):
        class_numbers = data.d * data.n // data.class_count + sum(queries.n for queries in inputs.queries)
        size = _CHUNK_NUMBERS // class_numbers
    return [classes[block] for block in blocks(len(classes), size)]


def _run(
    inputs: Inputs,
    scorers: Mapping[Measure, ClassScorer | RowScorer],
    chunks: Sequence[range | None],
    samplings: Mapping[Measure, Mapping[int, Sampling]],
) -> Iterator[Outcome]:
    """Fit a family of measures to each chunk of classes, and hand the models to their scorers."""
    sheet = Timesheet()
    errors: dict[Measure, BaseException] = {}
    for classes in chunks:
        measures = [measure for measure in scorers if measure not in errors]
        for measure, model in zip(measures, fit_models(measures, inputs.data, classes, sheet), strict=True):
            try:
                with sheet.charging(measure):
                    scorers[measure].add(model)  # type: ignore[arg-type]
            except (Exception, SystemExit) as error:
                errors[measure] = error
    for measure, scorer in scorers.items():
        seconds = sheet.seconds(measure) / len(samplings[measure])
        for position, sampling in samplings[measure].items():
            yield Outcome([position], errors[measure] if measure in errors else scorer.arrays(sampling), seconds)
