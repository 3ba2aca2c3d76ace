"""The overlap experiment: how well two samples of one distribution agree on its bounding box."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.shape_experiment import BaseDraw, ShapeExperiment
from oodsweep.generators.shapes import Shape
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.experiment import Cost

_CHUNK = 2**16  # numbers drawn at a time: they stay in the cache for all shapes


@compiled("void(in(f8, 2), f8, in(f8, 1), f8[::1], f8[::1])")
def _widen(rows: Floats, factor: float, common: Floats, low: Floats, high: Floats) -> None:
    """Widen a box to hold the first columns of `factor * rows + common`."""
    for i in range(len(rows)):
        offset = common[i]
        for j in range(len(low)):
            x = factor * rows[i, j] + offset
            low[j], high[j] = min(low[j], x), max(high[j], x)


def _boxes(draw: BaseDraw, rng: np.random.Generator, shapes: list[Shape]) -> Floats:
    """Draw one sample, keeping only running extremes; return (shapes, low and high, columns).

    Scaling a column does not change the overlap, so only the correlated columns need a box for each shape.
    """
    plain = Shape(draw.d)
    boxes = {
        mixed: np.repeat([[np.inf], [-np.inf]], mixed.correlated, axis=1)
        for mixed in {plain, *(Shape(*shape[:2]) for shape in shapes)}
    }
    for rows in draw.chunks(rng, _CHUNK // draw.d):
        sums = {count: rows[:, :count].sum(axis=1) for count in {mixed.correlated for mixed in boxes}}
        for mixed, box in boxes.items():
            a, b = mixed.mixing()
            _widen(rows, a, b * sums[mixed.correlated], *box)
    return np.array([np.hstack([boxes[Shape(*shape[:2])], boxes[plain][:, shape.correlated :]]) for shape in shapes])


class Overlap(ShapeExperiment):
    """The intersection over union of two samples' bounding boxes."""

    name = "overlap"
    preload = ("oodsweep._core.jit",)
    variables = [  # noqa: RUF012
        Variable("iou", "Intersection over union of the bounding boxes"),
        Variable("log10_iou", "log10 of the intersection over union"),
    ]

    def cost(self, draw: BaseDraw, members: Sequence[Any]) -> Cost:
        passes = 1 + sum(f_corr for f_corr, _ in {settings[:2] for settings in members})
        numbers = draw.n * draw.d
        held = _CHUNK if draw.distribution.streams else numbers
        seconds = 2 * numbers * (draw.distribution.seconds + 4e-10 * passes) + len(members) * (4e-5 + 4e-8 * draw.d)
        return Cost(seconds + 2e-4, 8 * (held + 10 * draw.d * len(members)))

    def check(self, draw: BaseDraw, shape: Shape) -> None:
        if shape.scaled and not shape.g_var:
            raise UndefinedError("with g_var = 0 the boxes have no volume")

    def measure(self, draw: BaseDraw, shapes: list[Shape]) -> Floats:
        rng = np.random.default_rng(draw.seed)
        first, second = _boxes(draw, rng, shapes), _boxes(draw, rng, shapes)
        common = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
        logs, meet = np.full(len(shapes), -np.inf), (common > 0).all(axis=1)
        # The logarithms of each box's volume over the intersection's; the volumes themselves overflow.
        a, b = (np.log((box[meet, 1] - box[meet, 0]) / common[meet]).sum(axis=1) for box in (first, second))
        both = np.logaddexp(a, b)
        logs[meet] = -both - np.log1p(-np.exp(-both))
        return np.column_stack([np.exp(logs), logs / np.log(10)])
