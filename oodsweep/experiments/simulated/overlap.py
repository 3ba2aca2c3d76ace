"""The overlap experiment: how well two samples of one distribution agree on its bounding box."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.shape_experiment import BaseDraw, ShapeExperiment, Values
from oodsweep.generators.shapes import Shape
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.experiment import Cost

_CHUNK = 2**16  # numbers drawn at a time: they stay in the cache for all shapes


class _Box(NamedTuple):
    """The least and the greatest value of each column."""

    low: Floats
    high: Floats


@compiled("void(in(f8, 2), f8, in(f8, 1), f8[::1], f8[::1])")
def _widen(rows: Floats, factor: float, common: Floats, low: Floats, high: Floats) -> None:
    """Widen a box to hold the first columns of `factor * rows + common`."""
    for i in range(len(rows)):
        offset = common[i]
        for j in range(len(low)):
            x = factor * rows[i, j] + offset
            low[j] = min(low[j], x)
            high[j] = max(high[j], x)


def _boxes(chunks: Iterable[Floats], d: int, shapes: Sequence[Shape]) -> _Box:
    """Return the box of some rows under each shape, as (shapes, columns), keeping only running extremes.

    Scaling a column does not change the overlap, so only the correlated columns need a box for each shape.
    """
    plain = Shape(correlated=d)
    mixings = [Shape(shape.correlated, shape.g_corr) for shape in shapes]
    boxes = {
        mixing: _Box(np.full(mixing.correlated, np.inf), np.full(mixing.correlated, -np.inf))
        for mixing in (plain, *mixings)
    }
    counts = {mixing.correlated for mixing in boxes}
    for rows in chunks:
        sums = {count: rows[:, :count].sum(axis=1) for count in counts}
        for mixing, box in boxes.items():
            a, b = mixing.mixing()
            _widen(rows, a, b * sums[mixing.correlated], box.low, box.high)
    low = np.tile(boxes[plain].low, (len(shapes), 1))
    high = np.tile(boxes[plain].high, (len(shapes), 1))
    for row, mixing in enumerate(mixings):
        low[row, : mixing.correlated] = boxes[mixing].low
        high[row, : mixing.correlated] = boxes[mixing].high
    return _Box(low, high)


def _hull(boxes: list[_Box]) -> _Box:
    return _Box(reduce(np.minimum, (box.low for box in boxes)), reduce(np.maximum, (box.high for box in boxes)))


def _overlap(first: _Box, second: _Box) -> Values:
    common = np.minimum(first.high, second.high) - np.maximum(first.low, second.low)
    meet = (common > 0).all(axis=1)
    # The logarithms of each box's volume over the intersection's; the volumes themselves overflow.
    volumes = [np.log((box.high - box.low)[meet] / common[meet]).sum(axis=1) for box in (first, second)]
    both = np.logaddexp(*volumes)
    logs = np.full(len(common), -np.inf)
    logs[meet] = -both - np.log1p(-np.exp(-both))
    return {"iou": np.exp(logs), "log10_iou": logs / np.log(10)}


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
        held = _CHUNK if draw.distribution.streams else 4 * numbers
        seconds = 2 * numbers * (draw.distribution.seconds + 4e-10 * passes) + len(members) * (4e-5 + 4e-8 * draw.d)
        boxes = 4 + 2 * len(self.ladder(draw))
        return Cost(seconds + 2e-4, 8 * (held + boxes * 2 * draw.d * len(members)))

    def check(self, draw: BaseDraw, shape: Shape) -> None:
        if shape.scaled and not shape.g_var:
            raise UndefinedError("with g_var = 0 the boxes have no volume")

    def measure(self, draw: BaseDraw, ladder: list[int], shapes: Sequence[Shape]) -> Iterator[tuple[int, Values]]:
        stops = sorted({*ladder, *(2 * n for n in ladder)})
        boxes = [_boxes(chunks, draw.d, shapes) for chunks in draw.stretches(stops, _CHUNK // draw.d)]
        for n in ladder:
            middle = stops.index(n) + 1
            end = stops.index(2 * n) + 1
            yield n, _overlap(_hull(boxes[:middle]), _hull(boxes[middle:end]))
