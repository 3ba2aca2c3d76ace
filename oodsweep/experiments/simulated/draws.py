"""The rows of a detection cell. All shapes of one seed come from the same base draw, which a worker keeps."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.rows import Queries, Training
from oodsweep.generators.shapes import Shape
from oodsweep.generators.simulated import Source

DIRECTIONS = ("diagonal", "first", "last", "random")
_DIRECTION_STREAM = 2_000_003
_KEPT_NUMBERS = 2**24  # a larger base draw is shaped in place, to spare the memory


class Draw(NamedTuple):
    """One draw of the data.

    Parameters
    ----------
    source : Source
    n, d : int
    shape : Shape
    shape_unknown : bool
        Whether the unknown rows are shaped too.
    seed : int
    direction : str
        That of the unknown rows' shift, one of `DIRECTIONS`.
    contaminated : int
        So many first training rows are made as unknown rows are.
    """

    source: Source
    n: int
    d: int
    shape: Shape
    shape_unknown: bool
    seed: int
    direction: str = "diagonal"
    contaminated: int = 0

    def heading(self) -> Floats:
        """Return the direction as a vector of length sqrt(d), which on the diagonal is exact."""
        if self.direction == "diagonal":
            return np.ones(self.d)
        if self.direction == "random":
            vector = np.random.default_rng([_DIRECTION_STREAM, self.seed]).standard_normal(self.d)
        else:
            vector = np.zeros(self.d)
            vector[0 if self.direction == "first" else -1] = 1
        return vector * (np.sqrt(self.d) / np.linalg.norm(vector))


class Splits:
    """Rows that are ready for detectors to hang their facts on.

    Parameters
    ----------
    train : Training
    inliers : dict of Queries
        The known rows, and the validation rows if there are any.
    unknown : ndarray
        The unknown rows before their shift.
    heading : ndarray
        What a shift by sqrt(d) adds to them.
    """

    def __init__(self, train: Training, inliers: dict[str, Queries], unknown: Floats, heading: Floats) -> None:
        self.train = train
        self.inliers = inliers
        self._unshifted = unknown
        self._heading = heading
        self._unknown: dict[tuple[float, ...], Queries] = {}

    def unknown(self, *distances: float) -> Queries:
        """Return the unknown rows, shifted by each of these `distances`."""
        if distances not in self._unknown:
            shifts = np.divide(distances, np.sqrt(self.train.d))
            self._unknown[distances] = Queries(self._unshifted, shifts, self._heading)
        return self._unknown[distances]

    def inlier_scores(self, detector: Fitted, calibrations: Sequence[str]) -> dict[str, Floats]:
        """Return a `detector`'s scores of all splits but the unknown, and "loo" if it is among the `calibrations`."""
        scores = {"train": detector.own()}
        for name, rows in self.inliers.items():
            scores[name] = detector.score(rows)[0]
        if "loo" in calibrations:
            scores["loo"] = detector.loo()
        return scores


class Sample(NamedTuple):
    """A draw's rows, before any shift.

    Parameters
    ----------
    draw : Draw
    rows : dict
        Those of each split.
    unshaped : Splits, optional
        The same with the shape undone: for affine-invariant measures, one fit then serves every shape.
    """

    draw: Draw
    rows: dict[str, Floats]
    unshaped: Splits | None = None

    def splits(self, h: float = 0) -> Splits:
        """Return the rows with no facts on them yet. `h` is the shift of the contaminated training rows."""
        heading = self.draw.heading()
        train = self.rows["train"]
        if self.draw.contaminated:
            train = train.copy()
            train[: self.draw.contaminated] += h / np.sqrt(self.draw.d) * heading
        return Splits(Training(train), _inliers(self.rows), self.rows["unknown"], heading)


class _Kept(NamedTuple):
    key: Hashable
    rows: dict[str, Floats]
    train: Training
    inliers: dict[str, Queries]


class Sampler:
    """Makes samples. What it keeps from one to the next saves time, and changes no digit.

    Parameters
    ----------
    n_test : int
        The rows in each split but train.
    validation : bool
        Whether to draw that split.
    """

    def __init__(self, n_test: int, *, validation: bool) -> None:
        self._n_test = n_test
        self._validation = validation
        self._kept: _Kept | None = None

    def keeps(self, draw: Draw) -> bool:
        """Say whether the base rows of a `draw` are small enough to keep."""
        return (draw.n + (2 + self._validation) * self._n_test) * draw.d <= _KEPT_NUMBERS

    def sample(self, draw: Draw) -> Sample:
        """Make the rows of a `draw`; raise `UndefinedError` if its shape is impossible."""
        shape = draw.shape
        shape.mixing()
        if not self.keeps(draw):
            self._kept = None
            return Sample(draw, _shaped(self._base_rows(draw), draw, copy=False))
        base = self._keep(draw)
        rows = base.rows if shape == Shape() else _shaped(base.rows, draw, copy=True)
        if draw.contaminated or not shape.is_well_conditioned():
            return Sample(draw, rows)
        unknown = base.rows["unknown"]
        heading = draw.heading()
        if shape != Shape():
            unknown = unknown if draw.shape_unknown else shape.undo(unknown)
            heading = shape.undo(heading[None])[0]
        return Sample(draw, rows, Splits(base.train, base.inliers, unknown, heading))

    def _keep(self, draw: Draw) -> _Kept:
        key = (draw.source, draw.source.plugins, draw.n, draw.d, draw.seed)
        kept = self._kept  # read once, since a worker may have several threads
        if kept is None or kept.key != key:
            kept = self._kept = None  # freed before the next is drawn
            rows = self._base_rows(draw)
            kept = self._kept = _Kept(key, rows, Training(rows["train"]), _inliers(rows))
        return kept

    def _base_rows(self, draw: Draw) -> dict[str, Floats]:
        rng = np.random.default_rng(draw.seed)
        return draw.source.draw_splits(rng, draw.n, draw.d, self._n_test, validation=self._validation)


def _inliers(rows: dict[str, Floats]) -> dict[str, Queries]:
    return {name: Queries(rows[name]) for name in ("known", "validation") if name in rows}


def _shaped(base: dict[str, Floats], draw: Draw, *, copy: bool) -> dict[str, Floats]:
    shaped = dict(base)
    for name, rows in base.items():
        outliers = {"train": draw.contaminated, "unknown": len(rows)}.get(name, 0)
        first = 0 if draw.shape_unknown else outliers
        if first < len(rows):
            shaped[name] = np.array(rows, copy=copy)
            draw.shape.apply(shaped[name][first:])
    return shaped
