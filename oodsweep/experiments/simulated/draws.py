"""The rows of a detection cell. All shapes of one seed come from the same base draw, which a worker keeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.rows import Queries, Training
from oodsweep.generators.shapes import Shape
from oodsweep.generators.simulated import Distribution

_KEPT_NUMBERS = 2**24  # a larger base draw is shaped in place, to spare the memory


class Draw(NamedTuple):
    """One draw of the data."""

    distribution: Distribution
    n: int
    d: int
    shape: Shape
    shape_unknown: bool
    seed: int


class Splits:
    """Rows that are ready for detectors to hang their facts on. `direction` is that in which `unknown` is shifted."""

    def __init__(
        self, train: Training, inliers: dict[str, Queries], unknown: Floats, direction: Floats | float = 1.0
    ) -> None:
        self.train, self.inliers, self._unshifted, self._direction = train, inliers, unknown, direction
        self._unknown: dict[tuple[float, ...], Queries] = {}

    def unknown(self, *distances: float) -> Queries:
        """Return the unknown rows at these distances from the origin."""
        if distances not in self._unknown:
            self._unknown[distances] = Queries(self._unshifted, np.divide(distances, np.sqrt(self.train.d)))
            self._unknown[distances].direction = self._direction
        return self._unknown[distances]

    def inlier_scores(self, detector: Fitted, calibrations: Sequence[str]) -> dict[str, Floats]:
        scores = {"train": detector.own()} | {name: detector.score(rows)[0] for name, rows in self.inliers.items()}
        return scores | ({"loo": detector.loo()} if "loo" in calibrations else {})


class Sample(NamedTuple):
    """A draw's rows by split; `unknown` is not yet shifted."""

    rows: dict[str, Floats]
    unshaped: Splits | None = None
    """The same rows with the shape undone: for affine-invariant measures, one fit then serves every shape."""

    def splits(self) -> Splits:
        inliers = {name: Queries(rows) for name, rows in self.rows.items() if name in ("known", "validation")}
        return Splits(Training(self.rows["train"]), inliers, self.rows["unknown"])


class Sampler:
    """Makes samples. What it keeps from one to the next saves time, and changes no digit."""

    def __init__(self, n_test: int, *, validation: bool) -> None:
        self._tests = dict.fromkeys(["known", "unknown", *["validation"] * validation], n_test)
        self._kept: tuple[object, dict[str, Floats], Splits] | None = None

    def keeps(self, draw: Draw) -> bool:
        return (draw.n + sum(self._tests.values())) * draw.d <= _KEPT_NUMBERS

    def sample(self, draw: Draw) -> Sample:
        draw.shape.mixing()
        if not self.keeps(draw):
            self._kept = None
            return Sample(_shaped(self._base(draw), draw, copy=False))
        key = draw.distribution, draw.n, draw.d, draw.seed
        if (kept := self._kept) is None or kept[0] != key:
            kept = self._kept = None  # freed before the next is drawn
            kept = self._kept = key, (base := self._base(draw)), Sample(base).splits()
        _, base, plain = kept
        if draw.shape == Shape():
            return Sample(base, Splits(plain.train, plain.inliers, base["unknown"]))
        rows, undo = _shaped(base, draw, copy=True), draw.shape.undo
        if not draw.shape.is_well_conditioned():
            return Sample(rows)
        unknown = base["unknown"] if draw.shape_unknown else undo(base["unknown"])
        return Sample(rows, Splits(plain.train, plain.inliers, unknown, undo(np.ones((1, draw.d)))[0]))

    def _base(self, draw: Draw) -> dict[str, Floats]:
        """Draw the splits, in the order that reproduces the thesis."""
        rng = np.random.default_rng(draw.seed)
        return {name: draw.distribution.draw(rng, n, draw.d) for name, n in ({"train": draw.n} | self._tests).items()}


def _shaped(base: dict[str, Floats], draw: Draw, *, copy: bool) -> dict[str, Floats]:
    return {
        name: rows if name == "unknown" and not draw.shape_unknown else draw.shape.apply(np.array(rows, copy=copy))
        for name, rows in base.items()
    }
