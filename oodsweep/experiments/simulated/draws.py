"""The rows of a detection cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.rows import Ladder, Queries, RowSource, Training
from oodsweep.generators.shapes import Shape
from oodsweep.generators.simulated import Source

DIRECTIONS = ("diagonal", "first", "last", "random")
_DIRECTION_STREAM = 2_000_003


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


class Inliers:
    """The rows that are not unknown, ready for detectors to hang their facts on.

    Parameters
    ----------
    rows : dict of RowSource
        Those of each split; any unknown rows are ignored.
    ladder : Ladder, optional
        The training sets of other sizes that begin with the same rows.
    """

    def __init__(self, rows: dict[str, RowSource], ladder: Ladder | None = None) -> None:
        self.rows = rows
        self.train = Training(rows["train"], ladder=ladder)
        self.tests = {name: Queries(rows[name]) for name in ("known", "validation") if name in rows}


class Splits:
    """The rows of all splits, ready for detectors to hang their facts on.

    Parameters
    ----------
    inliers : Inliers
    unknown : RowSource
        The unknown rows before their shift.
    heading : ndarray
        What a shift by sqrt(d) adds to them.
    """

    def __init__(self, inliers: Inliers, unknown: RowSource, heading: Floats) -> None:
        self.train = inliers.train
        self._tests = inliers.tests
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
        for name, rows in self._tests.items():
            scores[name] = detector.score(rows)[0]
        if "loo" in calibrations:
            scores["loo"] = detector.loo()
        return scores


class Sample(NamedTuple):
    """A draw's rows, before any shift.

    Parameters
    ----------
    draw : Draw
    inliers : Inliers
    unknown : RowSource
    unshaped : Splits, optional
        The same with the shape undone: for affine-invariant measures, one fit then serves every shape.
    keeps_facts : bool
        Whether the facts about `inliers` are kept, since another draw has the same.
    """

    draw: Draw
    inliers: Inliers
    unknown: RowSource
    unshaped: Splits | None = None
    keeps_facts: bool = False

    def splits(self, h: float = 0) -> Splits:
        """Return the rows, with no facts on them unless those are kept. `h` shifts the contaminated training rows."""
        heading = self.draw.heading()
        if self.keeps_facts:
            return Splits(self.inliers, self.unknown, heading)
        rows = self.inliers.rows
        if self.draw.contaminated:
            train = self.inliers.train.rows.copy()
            train[: self.draw.contaminated] += h / np.sqrt(self.draw.d) * heading
            rows = rows | {"train": RowSource(train)}
        return Splits(Inliers(rows, self.inliers.train.ladder), self.unknown, heading)
