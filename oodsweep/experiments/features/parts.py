"""How a large cell is cut into parts, and what those cost.

A detector that is fitted to each class is cut by classes, and a pooled one by the rows that it scores. The cut follows
from the size of the data and the kind of detector alone, so that detectors which share work have the same parts.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from oodsweep.detectors.measure import FLOP, Measure, Size
from oodsweep.detectors.measures.mahalanobis import PooledMahalanobis
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.detectors.probe import probe_work
from oodsweep.experiments.features.cells import FeaturesSettings, Setup
from oodsweep.experiments.scoring import scoring_cost
from oodsweep.sweep.experiment import Cost

_WHOLE_SECONDS = 0.5  # less work than this is not cut
_SEARCHED_ROWS = 2048  # the fewest in a part, since each part reads all training rows
_PRODUCT_CLASSES = 40  # the fewest in a part, if one product serves them all
_MOST_PARTS = 256  # a part of classes keeps a score for every row, and the merge reads them all
_HELD_BYTES = 2**28  # rows of up to this size are held in float64


@dataclass(frozen=True, order=True)
class Part:
    """Block `number`, from 0, of the `count` blocks of one step of a cell.

    The step "scores" is the detector's. The others are the same for all detectors, whose cells take them together:
    "characteristics" describes the classes, and "head" classifies the known rows.
    """

    step: str
    number: int = 0
    count: int = 1

    @property
    def name(self) -> str:
        """What the engine calls it.

        >>> Part("scores", 2, 8).name
        'scores 3 of 8'
        """
        return f"{self.step} {self.number + 1} of {self.count}"

    @classmethod
    def named(cls, name: str) -> "Part":
        """Undo `name`."""
        step, number, _, count = name.split()
        return cls(step, int(number) - 1, int(count))

    def share(self, length: int) -> slice:
        """Return its block of `length` things. That may be empty."""
        return slice(length * self.number // self.count, length * (self.number + 1) // self.count)


class Workload:
    """The size of a group's cells, as far as it is known without reading the files.

    Parameters
    ----------
    setup : Setup
    settings : FeaturesSettings
    """

    def __init__(self, setup: Setup, settings: FeaturesSettings) -> None:
        self.setup = setup
        self.sizes = setup.representation.sizes
        self.classes = setup.class_count
        self.n = setup.training_rows
        self.d = setup.transform.dim or self.sizes.features
        self.scored = self.sizes.queries + min(self.n, settings.calibration_rows)

    def parts(self, measure: Measure) -> list[Part]:
        """Cut the cell of a `measure`."""
        counts = {
            "characteristics": _part_count(self._characteristics_seconds(), most=self.classes),
            "head": int(self.setup.representation.head is not None),
            "scores": self._scoring_parts(measure),
        }
        return [Part(step, number, count) for step, count in counts.items() for number in range(count)]

    def stays_whole(self, measure: Measure) -> bool:
        """Say whether the cell of a `measure` is computed without parts."""
        if self.setup.transform.plugin:  # fitted by several workers, it might map their parts differently
            return True
        shared = self._characteristics_seconds() + self._search_seconds() + self._classes_seconds()
        return shared < _WHOLE_SECONDS and self._scoring_parts(measure) == 1

    def _is_pooled(self, measure: Measure) -> bool:
        return self.classes == 1 or not measure.per_class

    def _is_search(self, measure: Measure) -> bool:
        """Say whether a pooled measure has next to no fit, so that cutting it by rows repeats nothing."""
        if isinstance(measure, PluginMeasure) or (measure.uses_head and self.setup.representation.head == "probe"):
            return False
        return measure.name in ("knn", "deep_knn", "nnguide")

    def _scoring_parts(self, measure: Measure) -> int:
        if self._is_pooled(measure):
            most = self.scored // _SEARCHED_ROWS if self._is_search(measure) else 1
            return _part_count(self._search_seconds(), most=most)
        if isinstance(measure, PluginMeasure):  # nothing is known of its speed
            return min(self.classes, _MOST_PARTS)
        most = self.classes // _PRODUCT_CLASSES if shares_product(measure) else self.classes
        if isinstance(measure, PooledMahalanobis):  # each worker repeats its fit, so no part is shorter than that
            fit_seconds = (self.n + self.scored) * self.d * (2 * FLOP * self.d + 3e-9)
            most = min(most, int(self._classes_seconds() / fit_seconds))
        return _part_count(self._search_seconds() + self._classes_seconds(), most=most)

    def _search_seconds(self) -> float:
        """Estimate one product of all training rows with all scored rows, the yardstick of a cell's size."""
        return self.n * self.scored * (FLOP * self.d + 1e-9)

    def _classes_seconds(self) -> float:
        """Estimate a detector's metrics for all classes."""
        return self.classes * (1e-3 + 3e-8 * self.sizes.queries)

    def _characteristics_seconds(self) -> float:
        return self.classes * (1e-3 + 4e-9 * self.d**2) + self.n * self.d * (2e-8 + FLOP * self.d)

    def cost(self, part: Part, measures: Iterable[Measure]) -> Cost:
        """Estimate a `part` of the cells of these `measures`, computed together."""
        if part.step == "characteristics":
            work = Cost(self._characteristics_seconds() / part.count, min(4e8, 40 * self.d * (self.n + self.d)))
        elif part.step == "head":
            work = self._probe_cost(loo=False)
        else:
            work = self._scoring_cost(set(measures), part.count)
        return Cost(work.seconds + 1e-3, work.bytes + self._rows_bytes())

    def _probe_cost(self, *, loo: bool) -> Cost:
        if self.setup.representation.head != "probe":
            return Cost(0, 0)
        return Cost(*probe_work(Size(self.n, self.d, 0, 0, self.classes), loo=loo)["probe"])

    def _scoring_cost(self, measures: set[Measure], count: int) -> Cost:
        pooled = {measure for measure in measures if self._is_pooled(measure)}
        searches = {measure for measure in pooled if self._is_search(measure)}
        each = scoring_cost(measures - pooled, self._class_size())
        costs = [
            Cost(each.seconds * self.classes / count, 2 * each.bytes),
            scoring_cost(pooled - searches, Size(self.n, self.d, self.scored, self.scored, self.classes)),
            self._search_cost(searches, count),
            Cost(len(measures) * self._classes_seconds() / count, 0),
        ]
        if any(measure.uses_head for measure in pooled):
            costs.append(self._probe_cost(loo=True))
        return Cost(sum(cost.seconds for cost in costs), max(cost.bytes for cost in costs))

    def _search_cost(self, searches: set[Any], count: int) -> Cost:
        """Estimate a part of pooled searches. Their own estimate is for all training rows, and not a sample."""
        if not searches:
            return Cost(0, 0)
        neighbours = min(self.n, max(search.k for search in searches)) * self.scored / count
        seconds = self._search_seconds() / count + 1e-9 * self.d * (neighbours + 5 * self.n)
        return Cost(seconds, min(4 * _HELD_BYTES, 12 * self.n * self.d) + 40 * neighbours)

    def _class_size(self) -> Size:
        return Size(max(1, self.n // self.classes), self.d, self.scored, self.scored, self.classes)

    def _rows_bytes(self) -> float:
        held = sum(min(_HELD_BYTES, 8 * rows * self.d) for rows in (self.n, self.scored))
        transformed = 0 if self.setup.transform.is_identity else 8 * (2 * self.n * self.sizes.features)
        return self.sizes.stored + held + transformed


def shares_product(measure: Measure) -> bool:
    """Say whether a `measure` scores many classes faster together than one by one."""
    return type(measure).class_scores is not Measure.class_scores


def _part_count(seconds: float, *, most: int) -> int:
    """Choose how many parts share some work. With more work they grow in both number and length."""
    if seconds < _WHOLE_SECONDS:
        return 1
    return max(1, min(most, _MOST_PARTS, round(8 * math.sqrt(seconds))))
