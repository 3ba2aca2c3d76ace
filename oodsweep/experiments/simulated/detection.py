"""The detection experiment: how well detectors separate shifted rows from simulated in-distribution ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats
from oodsweep._core.digests import digest
from oodsweep.detectors.measure import Fitted, Measure, Size
from oodsweep.detectors.thresholds import quantiles
from oodsweep.experiments import metrics
from oodsweep.experiments.scoring import Detectors, by_family, read_settings, scoring_cost, seeded, thresholds
from oodsweep.experiments.simulated.draws import Draw, Sampler, Splits
from oodsweep.experiments.simulated.simulation import SHAPE_AXES, Fraction, Rows, Simulation
from oodsweep.generators.shapes import Shape, make_shape
from oodsweep.results.store.schema import Schema, Variable
from oodsweep.sweep.axes import Axis, name_axis, number_axis
from oodsweep.sweep.experiment import Cost, Outcome, Resolved

VERSION = 1


@dataclass(frozen=True)
class DetectionSettings:
    n_test: Rows = 1000
    tpr: tuple[Fraction, ...] = (0.95, 0.99)
    calibration: tuple[Literal["train", "loo", "validation"], ...] = ("train", "loo")
    quantiles: tuple[Fraction, ...] = (0.0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0)


class DetectionMember(NamedTuple):
    measure: Measure
    h: float


class Detection(Simulation):
    """All detectors and all `h` share a draw."""

    name = "detection"
    member_axes = ("detector", "h")
    preload = ("oodsweep._core.jit", "scipy.linalg")

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        super().__init__(study, base)
        self.settings: DetectionSettings = read_settings(DetectionSettings, study)
        self.detectors = Detectors(base)
        self.sampler = Sampler(self.settings.n_test, validation="validation" in self.settings.calibration)
        self._shapes: dict[int, set[Shape]] = defaultdict(set)  # those of the grid, for each d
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

    def group(self, point: dict[str, Any]) -> Resolved:
        distribution, n, d = point["generator"], point["n"], point["d"]
        shape = make_shape(d, *(point[axis] for axis in SHAPE_AXES))
        draw = Draw(distribution, n, d, shape, point.get("outlier_shape") == "same" and shape != Shape(), point["seed"])
        self._shapes[d].add(shape)
        params, context = [distribution.label, *draw[1:]], self.context | distribution.context
        return Resolved(params, context, draw, size=(distribution.label, n, d), kin=draw.seed)

    def member(self, point: dict[str, Any]) -> Resolved:
        detector = point["detector"]
        return Resolved([detector.params, point["h"]], detector.context, DetectionMember(detector.value, point["h"]))

    def environment(self) -> dict[str, str | None]:
        return super().environment() | self.detectors.environment()

    def cost(self, draw: Draw, members: Sequence[DetectionMember]) -> Cost:
        n_test, plain = self.settings.n_test, 1 + ("validation" in self.settings.calibration)
        measures, shifts = {member.measure for member in members}, len({member.h for member in members})
        size = Size(draw.n, draw.d, (plain + 1) * n_test, (plain + shifts) * n_test)
        seconds, memory = scoring_cost(measures, size)
        numbers = (draw.n + size.queries) * draw.d
        evaluating = len(measures) * (6e-5 + 2e-8 * draw.n) + len(members) * 1.8e-8 * n_test
        shareable = numbers * draw.distribution.seconds
        seconds, memory = seconds + shareable + evaluating + 2e-4, memory + 8 * numbers + 40 * size.scores
        if self.sampler.keeps(draw) and (shapes := len(self._shapes[draw.d])) > 1:
            invariant = scoring_cost([measure for measure in measures if measure.is_affine_invariant()], size)
            seconds -= (shareable + 0.8 * invariant.seconds) * (1 - 2 / shapes)
            memory += 8 * numbers + invariant.bytes
        return Cost(seconds, memory)

    def compute(self, draw: Draw, members: Sequence[DetectionMember]) -> Iterator[Outcome]:
        sample, positions = self.sampler.sample(draw), defaultdict(list)
        for position, member in enumerate(members):
            positions[member.measure].append(position)
        for family in by_family(positions):
            shaped = sample.splits()  # afresh, which frees the facts of the family before
            splits = [sample.unshaped if sample.unshaped and m.is_affine_invariant() else shaped for m in family]
            fitted = [Fitted(seeded(m, draw.seed), rows.train) for m, rows in zip(family, splits, strict=True)]
            for measure, detector, rows in zip(family, fitted, splits, strict=True):
                yield from self._outcomes(detector, rows, {at: members[at].h for at in positions[measure]})

    def _outcomes(self, detector: Fitted, splits: Splits, distances: dict[int, float]) -> Iterator[Outcome]:
        """Evaluate a detector at several h; if that fails for the unknown rows, at each h alone."""
        try:
            inliers = splits.inlier_scores(detector, self.settings.calibration)
        except (Exception, SystemExit) as error:
            yield Outcome(list(distances), error)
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
            yield Outcome(list(chosen), outcome)

    def _values(self, inliers: dict[str, Floats], unknown: Floats) -> dict[str, Floats]:
        ascending, unknown = {name: np.sort(scores) for name, scores in inliers.items()}, np.sort(unknown)
        levels = np.array(self.settings.quantiles)
        spread = np.empty((len(unknown), 3, len(levels)))
        for place, scores in enumerate((ascending["train"][None], ascending["known"][None], unknown)):
            spread[:, place] = quantiles(scores, levels)
        measured = metrics.evaluate(ascending["known"], unknown, thresholds(ascending, self.settings).ravel())
        return Schema.of(self.variables, self.coords).unpack(np.hstack([measured, spread.reshape(len(unknown), -1)]))
