"""The detection experiment: how well detectors separate shifted rows from simulated in-distribution ones."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats
from oodsweep._core.expressions import REFERENCE
from oodsweep._core.parsing import spelt_as
from oodsweep.detectors.measure import Fitted, Measure, Size, timed
from oodsweep.detectors.thresholds import quantiles
from oodsweep.errors import InputError
from oodsweep.experiments import metrics
from oodsweep.experiments.scoring import Detectors, by_family, read_settings, scoring_cost, thresholds
from oodsweep.experiments.simulated.draws import DIRECTIONS, Draw, Sample, Splits
from oodsweep.experiments.simulated.sampler import Sampler
from oodsweep.experiments.simulated.simulation import SHAPE_AXES, Simulation
from oodsweep.generators.scenarios import find_scenario
from oodsweep.generators.shapes import Shape, make_shape, share_of
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.axes import Axis, Rows, Share, name_axis, number_axis, share_axis
from oodsweep.sweep.experiment import Cost, Outcome, Resolved

VERSION = 2
_MIXING = ("knn", "lof", "irwd")  # whose time goes mostly into products that the pieces of a mixture spare
_QUANTILE_SPLITS = ("train", "known", "unknown")

Distances = dict[int, float]
"""The h of some cells, by their position in a task."""


@dataclass(frozen=True)
class DetectionSettings:
    """The `[settings]` of a detection study.

    Parameters
    ----------
    n_test : int
        The rows in each split but train.
    tpr : tuple of float
        The shares of the calibration rows that thresholds accept.
    calibration : tuple of str
        Where those rows' scores come from.
    quantiles : tuple of float
        Those of each split's scores that are kept.
    """

    n_test: Rows = 1000
    tpr: tuple[Share, ...] = (0.95, 0.99)
    calibration: tuple[Literal["train", "loo", "validation"], ...] = ("train", "loo")
    quantiles: tuple[Share, ...] = (0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0)


class DetectionMember(NamedTuple):
    """What is computed on a draw: a `measure`, on unknown rows that are shifted by `h`."""

    measure: Measure
    h: float


class Detection(Simulation):
    """All detectors and all `h` share a draw.

    Parameters
    ----------
    study, base
        As for `Experiment`.
    """

    name = "detection"
    member_axes = ("detector", "h")
    preload = ("oodsweep._core.jit", "scipy.linalg")

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        super().__init__(study, base)
        self.settings: DetectionSettings = read_settings(DetectionSettings, study)
        self.detectors = Detectors(base, heads=False)
        self.sampler = Sampler(self.settings.n_test, validation="validation" in self.settings.calibration)
        self._named = [str(name) for name in study["grid"]] if isinstance(study["grid"], Mapping) else []
        self._referred_to = REFERENCE.findall(str(study["grid"])) if spelt_as("scenario", self._named) else []
        self._draws_per_base: dict[int, set[Any]] = defaultdict(set)  # what the grid makes of a base draw, for each d
        quantile = Variable("score_quantile", "Quantile of the scores", ("split", "quantile"))
        self.variables = [*metrics.RANKING, *metrics.CALIBRATED, quantile]
        self.coords = {
            "calibration": list(self.settings.calibration),
            "tpr": list(self.settings.tpr),
            "split": list(_QUANTILE_SPLITS),
            "quantile": list(self.settings.quantiles),
        }
        self.context = {"settings": f"n_test {self.settings.n_test}", "the experiment": f"{VERSION}.{metrics.VERSION}"}

    def axes(self) -> dict[str, Axis]:
        shared = super().axes()
        axes = {name: shared.pop(name) for name in ("generator", "n", "d")}
        axes["h"] = number_axis("h", Annotated[float, Interval(ge=0, le=10**12)])
        axes |= shared
        axes["detector"] = self.detectors.axis
        axes["outlier_shape"] = name_axis("outlier_shape", ("identity", "same"))
        axes["direction"] = name_axis("direction", DIRECTIONS)
        axes["contamination"] = share_axis("contamination", optional=True)
        if not spelt_as("scenario", self._named):
            return axes | {"scenario": Axis(self.source_axis(find_scenario).parse, optional=True)}
        kept = {name: axes.pop(name) for name in ("n", "d", "seed", "detector")}
        for name in axes:
            if spelt_as(name, self._named) and not spelt_as(name, self._referred_to):
                raise InputError(
                    f"a scenario makes all the rows itself, so {name} would have no effect; take it out of [grid],"
                    f' or pass it on, as in "mylab.py:f({name}=${name})"'
                )
        return {"scenario": self.source_axis(find_scenario)} | kept

    def group(self, point: dict[str, Any]) -> Resolved:
        draw = _draw_at(point)
        source = draw.source
        self.sampler.expect(draw)
        self._draws_per_base[draw.d].add((draw.shape, draw.shape_unknown, draw.direction, draw.contaminated))
        params = [source.label, draw.n, draw.d, draw.shape, draw.shape_unknown, draw.seed]
        if draw.direction != "diagonal" or draw.contaminated:
            params += [draw.direction, draw.contaminated]
        return Resolved(
            params,
            self.context | source.context,
            draw,
            size=(source.label, draw.n, draw.d, draw.contaminated > 0, draw.shape.correlated, draw.shape.scaled),
            kin=self.sampler.kin(draw),
            plugins=source.plugins,
        )

    def member(self, point: dict[str, Any]) -> Resolved:
        detector = point["detector"]
        h = point.get("h", 0.0)
        member = DetectionMember(detector.value, h)
        return Resolved([detector.params, h], detector.context, member, kin=detector.kin, plugins=detector.plugins)

    def environment(self) -> dict[str, str | None]:
        return super().environment() | self.detectors.environment()

    def _size(self, draw: Draw, shifts: int) -> Size:
        n_test = self.settings.n_test
        inliers = n_test * (2 if "validation" in self.settings.calibration else 1)
        return Size(draw.n, draw.d, queries=inliers + n_test, scores=inliers + shifts * n_test)

    def cost(self, draw: Draw, members: Sequence[DetectionMember]) -> Cost:
        measures = {member.measure for member in members}
        shifts = len({member.h for member in members})
        fits = shifts if draw.contaminated else 1
        size = self._size(draw, shifts // fits)
        scoring = scoring_cost(measures, size)
        numbers = (draw.n + size.queries) * draw.d
        drawing = numbers * draw.source.seconds
        evaluating = fits * len(measures) * (6e-5 + 2e-8 * draw.n) + len(members) * 1.8e-8 * self.settings.n_test
        seconds = fits * scoring.seconds + drawing + evaluating + 2e-4
        memory = scoring.bytes + 8 * numbers + 40 * size.scores
        if draw.contaminated:
            memory += 8 * draw.n * draw.d
        if not draw.source.streams:
            memory += 16 * numbers  # what a user's function returned, and its checked copy
        sharers = len(self._draws_per_base[draw.d])
        if self.sampler.keeps(draw) and sharers > 1:
            invariant = scoring_cost([measure for measure in measures if measure.is_affine_invariant()], size)
            seconds -= (drawing + 0.8 * invariant.seconds) * (1 - 2 / sharers)
            memory += 8 * numbers + invariant.bytes
        savings = self.sampler.savings(draw)
        if savings.piece_bytes:
            mixing = scoring_cost([measure for measure in measures if measure.name in _MIXING], size)
            seconds -= 0.5 * mixing.seconds
            memory += savings.piece_bytes if mixing.seconds else 0
        if savings.training:
            seconds *= 0.75
            memory += sum(scoring_cost(family, size).bytes for family in by_family(measures)) - scoring.bytes
        return Cost(seconds, memory)

    def compute(self, draw: Draw, members: Sequence[DetectionMember]) -> Iterator[Outcome]:
        start = time.perf_counter()
        sample = self.sampler.sample(draw)
        drawing = (time.perf_counter() - start) / len(members)
        cells: dict[Measure, Distances] = defaultdict(dict)
        for position, member in enumerate(members):
            cells[member.measure][position] = member.h
        for family in by_family(cells):
            # Contaminated rows move with h, so each h then needs fits of its own.
            fits: dict[float, dict[Measure, Distances]] = defaultdict(lambda: defaultdict(dict))
            for measure in family:
                for position, h in cells[measure].items():
                    fits[h if draw.contaminated else 0][measure][position] = h
            for h, fit in fits.items():
                yield from self._family_outcomes(sample, sample.splits(h), fit, drawing)

    def _family_outcomes(
        self, sample: Sample, shaped: Splits, cells: dict[Measure, Distances], drawing: float
    ) -> Iterator[Outcome]:
        """Evaluate measures that share facts, which are freed at the end. `drawing` is a cell's share of that time."""
        ready = {}
        for measure in cells:  # all of them before any scores, so that one table serves them all
            splits = sample.unshaped if sample.unshaped and measure.is_affine_invariant() else shaped
            ready[measure] = (Fitted(measure.for_cell(sample.draw.seed), splits.train), splits)

        def evaluate(measure: Measure) -> list[Outcome]:
            return self._outcomes(*ready[measure], cells[measure])

        size = self._size(sample.draw, max(map(len, cells.values())))
        for measure, outcomes, seconds in timed(list(cells), size, evaluate):
            per_cell = seconds / len(cells[measure]) + drawing
            for outcome in outcomes:
                yield Outcome(outcome.positions, outcome.values, per_cell * len(outcome.positions))

    def _outcomes(self, detector: Fitted, splits: Splits, distances: Distances) -> list[Outcome]:
        try:
            inliers = splits.inlier_scores(detector, self.settings.calibration)
        except (Exception, SystemExit) as error:
            return [Outcome(list(distances), error)]
        ascending = {name: np.sort(scores) for name, scores in inliers.items()}

        def attempt(chosen: Distances) -> Outcome:
            try:
                unknown = detector.score(splits.unknown(*chosen.values()))
                return Outcome(list(chosen), self._values(ascending, np.sort(unknown)))
            except (Exception, SystemExit) as error:
                return Outcome(list(chosen), error)

        together = attempt(distances)
        if len(distances) == 1 or not isinstance(together.values, BaseException):
            return [together]
        return [attempt({position: h}) for position, h in distances.items()]  # one h may be at fault

    def _values(self, inliers: dict[str, Floats], unknown: Floats) -> dict[str, Floats]:
        """Return the variables for each row of `unknown`. All scores ascend."""
        levels = np.array(self.settings.quantiles)
        spread = np.empty((len(unknown), len(_QUANTILE_SPLITS), len(levels)))
        for place, name in enumerate(_QUANTILE_SPLITS):
            spread[:, place] = quantiles(unknown if name == "unknown" else inliers[name][None], levels)
        values = metrics.detection_metrics(inliers["known"], unknown, thresholds(inliers, self.settings))
        values["score_quantile"] = spread
        return values


def _draw_at(point: dict[str, Any]) -> Draw:
    n = point["n"]
    d = point["d"]
    if "scenario" in point:
        return Draw(point["scenario"], n, d, Shape(), False, point["seed"])
    shape = make_shape(d, *(point[axis] for axis in SHAPE_AXES))
    return Draw(
        point["generator"],
        n,
        d,
        shape,
        shape_unknown=point.get("outlier_shape") == "same" and shape != Shape(),
        seed=point["seed"],
        direction=point.get("direction", "diagonal"),
        contaminated=share_of(point["contamination"], n) if "contamination" in point else 0,
    )
