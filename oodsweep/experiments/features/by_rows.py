"""A part of a detector that is fitted once: a block of the rows that a cell scores.

It gives these arrays, each for the rows of its block:

- `score` and `nearest`: each sample's score, and the number of its class;
- `train` and `loo`: the scores of the training rows which the overall threshold comes from.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Chosen
from oodsweep.detectors.measure import Measure, Size, timed
from oodsweep.detectors.model import Model, fit_models
from oodsweep.detectors.rows import Queries
from oodsweep.experiments.features.cells import FeaturesSettings
from oodsweep.experiments.features.evaluation import Values
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.parts import Part
from oodsweep.experiments.features.samples import Sampling
from oodsweep.sweep.experiment import Outcome


class _Block(NamedTuple):
    queries: list[Queries]
    training: Chosen | None


def score_rows(
    inputs: Inputs, part: Part, family: Mapping[Measure, Mapping[int, Sampling]], settings: FeaturesSettings
) -> Iterator[Outcome]:
    """Yield the arrays of a part for each cell of a family of pooled measures. Parameters as for `score_classes`."""
    data = inputs.data
    block = _block(inputs, part, settings)

    @cache
    def models() -> dict[Measure, Model]:  # all at once, so that one search serves them all
        return dict(zip(family, fit_models(list(family), data), strict=True))

    def attempt(measure: Measure) -> Values | BaseException:
        try:
            return _score(models()[measure], block, settings)
        except (Exception, SystemExit) as error:
            return error

    rows = sum(queries.n for queries in block.queries)
    for measure, result, seconds in timed(list(family), Size(data.n, data.d, rows, rows, data.class_count), attempt):
        for position in family[measure]:
            yield Outcome([position], result, seconds / len(family[measure]))


def _block(inputs: Inputs, part: Part, settings: FeaturesSettings) -> _Block:
    """Take one stretch of all sets laid end to end. A little of each would cost a pass over the training rows each."""
    chosen = inputs.calibration_rows(settings)
    if part.count == 1:
        return _Block(inputs.queries, chosen)
    training = np.arange(inputs.data.n)[chosen]
    ends = np.cumsum([0, *(queries.n for queries in inputs.queries), len(training)])
    share = part.share(ends[-1])
    *stretches, last = (
        slice(*np.clip([share.start, share.stop], start, stop) - start) for start, stop in pairwise(ends)
    )
    queries = [Queries(whole.source.subset(stretch)) for whole, stretch in zip(inputs.queries, stretches, strict=True)]
    return _Block([some for some in queries if some.n], training[last] if last.stop > last.start else None)


def _score(model: Model, block: _Block, settings: FeaturesSettings) -> Values:
    found = [model.nearest(queries) for queries in block.queries]
    arrays = {
        "score": np.concatenate([np.empty(0), *(one.score for one in found)]),
        "nearest": np.concatenate([np.empty(0, np.int64), *(one.label for one in found)]),
    }
    for kind in settings.training_calibrations:
        arrays[kind] = np.empty(0) if block.training is None else model.calibration(kind, block.training)
    return arrays
