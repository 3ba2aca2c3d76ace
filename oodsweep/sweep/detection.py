"""The detection experiment: how well detectors separate shifted rows from simulated in-distribution ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from oodsweep.detectors.measure import Fitted, Measure, Size
from oodsweep.detectors.rows import Queries, Training
from oodsweep.detectors.thresholds import quantiles
from oodsweep.fingerprints import digest
from oodsweep.generators.shapes import Shape, make_shape
from oodsweep.generators.simulated import Distribution
from oodsweep.kernels import Floats
from oodsweep.results.layout import Variable
from oodsweep.sweep import metrics
from oodsweep.sweep.experiment import Axis, Cost, Outcome, Part, name_axis, number_axis
from oodsweep.sweep.scoring import Detectors, by_family, read_settings, scoring_cost, seeded, thresholds
from oodsweep.sweep.simulation import SHAPE_AXES, Fraction, Rows, Simulation

VERSION = 1


@dataclass(frozen=True)
class Settings:
    n_test: Rows = 1000
    tpr: tuple[Fraction, ...] = (0.95, 0.99)
    calibration: tuple[Literal["train", "loo", "validation"], ...] = ("train", "loo")
    quantiles: tuple[Fraction, ...] = (0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0)


class Draw(NamedTuple):
    """One draw of the data."""

    distribution: Distribution
    n: int
    d: int
    shape: Shape
    shape_unknown: bool
    seed: int


class Sample(NamedTuple):
    """A draw's rows; `unknown` is not yet shifted."""

    train: Floats
    known: Floats
    unknown: Floats
    validation: Floats | None


class Member(NamedTuple):
    measure: Measure
    h: float


class Detection(Simulation):
    """All detectors and all `h` share a draw."""

    name = "detection"
    member_axes = ("detector", "h")
    preload = ("numba", "scipy.linalg")

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        super().__init__(study, base)
        self.settings: Settings = read_settings(Settings, study)
        self.detectors = Detectors(base)
        quantile = Variable("score_quantile", "Quantile of the scores", ("split", "quantile"))
        self.variables = [*metrics.RANKING, *metrics.CALIBRATED, quantile]
        self.coords = {
            "calibration": list(self.settings.calibration),
            "tpr": list(self.settings.tpr),
            "split": ["train", "known", "unknown"],
            "quantile": list(self.settings.quantiles),
        }
        self.context = {"settings": digest(asdict(self.settings)), "the experiment": f"{VERSION}.{metrics.VERSION}"}

    def axes(self) -> dict[str, Axis]:
        shared = super().axes()
        return {
            **{name: shared.pop(name) for name in ("generator", "n", "d")},
            "h": number_axis("h", Annotated[float, Interval(ge=0, le=10**12)]),
            **shared,
            "detector": self.detectors.axis,
            "outlier_shape": name_axis("outlier_shape", ("identity", "same")),
        }

    def group(self, point: dict[str, Any]) -> Part:
        distribution, n, d = point["generator"], point["n"], point["d"]
        shape = make_shape(d, *(point[axis] for axis in SHAPE_AXES))
        draw = Draw(distribution, n, d, shape, point.get("outlier_shape") == "same" and shape != Shape(), point["seed"])
        return Part(
            [distribution.label, *draw[1:]], self.context | distribution.context, draw, (distribution.label, n, d)
        )

    def member(self, point: dict[str, Any]) -> Part:
        detector = point["detector"]
        return Part([detector.params, point["h"]], detector.context, Member(detector.value, point["h"]))

    def environment(self) -> dict[str, str | None]:
        return super().environment() | self.detectors.environment()

    def cost(self, draw: Draw, members: Sequence[Member]) -> Cost:
        n_test, plain = self.settings.n_test, 1 + ("validation" in self.settings.calibration)
        measures, shifts = {member.measure for member in members}, len({member.h for member in members})
        size = Size(draw.n, draw.d, (plain + 1) * n_test, (plain + shifts) * n_test)
        seconds, memory = scoring_cost(measures, size)
        numbers = (draw.n + size.queries) * draw.d
        evaluating = len(measures) * (8e-5 + 2e-8 * draw.n) + len(members) * 3e-8 * n_test
        return Cost(
            seconds + evaluating + numbers * draw.distribution.seconds + 2e-4, memory + 8 * numbers + 40 * size.scores
        )

    def sample(self, draw: Draw) -> Sample:
        """Draw the splits, in the order that reproduces the thesis."""
        draw.shape.mixing()
        rng, n_test = np.random.default_rng(draw.seed), self.settings.n_test

        def rows(count: int, shape: Shape = draw.shape) -> Floats:
            return shape.apply(draw.distribution.draw(rng, count, draw.d))

        train, known, unknown = rows(draw.n), rows(n_test), rows(n_test, draw.shape if draw.shape_unknown else Shape())
        return Sample(train, known, unknown, rows(n_test) if "validation" in self.settings.calibration else None)

    def compute(self, draw: Draw, members: Sequence[Member]) -> Iterator[Outcome]:
        sample, positions = self.sample(draw), defaultdict(list)
        for position, member in enumerate(members):
            positions[member.measure].append(position)
        for family in by_family(positions):
            splits = Splits(sample)  # afresh, which frees the facts of the family before
            fitted = [Fitted(seeded(measure, draw.seed), splits.train) for measure in family]
            for measure, detector in zip(family, fitted, strict=True):
                yield from self._outcomes(detector, splits, {at: members[at].h for at in positions[measure]})

    def _outcomes(self, detector: Fitted, splits: "Splits", distances: dict[int, float]) -> Iterator[Outcome]:
        """Evaluate a detector at several h; if that fails for the unknown rows, at each h alone."""
        try:
            inliers = splits.inlier_scores(detector, self.settings.calibration)
        except (Exception, SystemExit) as error:
            yield list(distances), error
            return
        pending = [distances]
        while pending:
            chosen = pending.pop()
            try:
                outcome = self._values(inliers, detector.score(splits.unknown(*chosen.values())))
            except (Exception, SystemExit) as error:
                if len(chosen) > 1:
                    pending += [{at: h} for at, h in chosen.items()]
                    continue
                outcome = error  # type: ignore[assignment]
            yield list(chosen), outcome

    def _values(self, inliers: dict[str, Floats], unknown: Floats) -> Floats:
        ascending, unknown = {name: np.sort(scores) for name, scores in inliers.items()}, np.sort(unknown)
        levels = np.array(self.settings.quantiles)
        spread = np.empty((len(unknown), 3, len(levels)))
        for place, scores in enumerate((ascending["train"][None], ascending["known"][None], unknown)):
            spread[:, place] = quantiles(scores, levels)
        measured = metrics.evaluate(ascending["known"], unknown, thresholds(ascending, self.settings).ravel())
        return np.concatenate([measured, spread.reshape(len(unknown), -1)], axis=1)


class Splits:
    """A sample, ready for detectors to hang their facts on."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self.train, self._known = sample, Training(sample.train), Queries(sample.known)
        self._validation = None if sample.validation is None else Queries(sample.validation)
        self._unknown: dict[tuple[float, ...], Queries] = {}

    def unknown(self, *distances: float) -> Queries:
        """Return the unknown rows at these distances from the origin."""
        if distances not in self._unknown:
            self._unknown[distances] = Queries(self._sample.unknown, np.divide(distances, np.sqrt(self.train.d)))
        return self._unknown[distances]

    def inlier_scores(self, detector: Fitted, calibrations: Sequence[str]) -> dict[str, Floats]:
        scores = {"train": detector.own(), "known": detector.score(self._known)[0]}
        if "loo" in calibrations:
            scores["loo"] = detector.loo()
        if self._validation:
            scores["validation"] = detector.score(self._validation)[0]
        return scores
