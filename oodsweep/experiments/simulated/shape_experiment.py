"""What `overlap` and `estimation` share: all shapes of one draw travel together, and all n of one stream.

A smaller n's rows are the first of a larger n's. So the pass for one n also measures the *ladder* of the grid's smaller
ones, and the worker keeps their results for the tasks that follow.
"""

import bisect
import itertools
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, blocks
from oodsweep._core.parsing import table
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.simulation import SHAPE_AXES, Simulation
from oodsweep.generators.shapes import Shape, make_shape
from oodsweep.generators.simulated import Distribution
from oodsweep.sweep.experiment import Outcome, Resolved

_MOST_RUNGS = 16

Values = dict[str, Floats]


class BaseDraw(NamedTuple):
    """`n` rows of `d` features from a `distribution` and a `seed`, before they are shaped."""

    distribution: Distribution
    n: int
    d: int
    seed: int

    def stretches(self, stops: Sequence[int], chunk_rows: int) -> Iterator[Iterable[Floats]]:
        """Draw stretches of the seed's stream of rows. Each has to be read to its end before the next.

        Parameters
        ----------
        stops : sequence of int
            The row at which each ends and the next begins.
        chunk_rows : int
            Each comes so many rows at a time, where that gives the same rows.
        """
        rng = np.random.default_rng(self.seed)
        lengths = [stop - start for start, stop in itertools.pairwise([0, *stops])]
        if not self.distribution.streams:
            yield from ([rows] for rows in self.distribution.draw_sets(rng, lengths, self.d))
            return
        for length in lengths:
            sizes = [block.stop - block.start for block in blocks(length, chunk_rows)]
            yield self.distribution.draw_sets(rng, sizes, self.d)


class ShapeExperiment(Simulation):
    """An experiment whose members are shapes.

    Parameters
    ----------
    study, base
        As for `Experiment`.
    """

    member_axes = SHAPE_AXES
    version: ClassVar[int] = 1

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        super().__init__(study, base)
        table(study.get("settings", {}), f"[settings] of {self.name}", ())
        self.coords = {}
        self._grid_n: dict[int, list[int]] = defaultdict(list)  # ascending, for each d
        self._kept: dict[tuple[BaseDraw, tuple[Shape, ...]], tuple[Values, float]] = {}

    def group(self, point: dict[str, Any]) -> Resolved:
        draw = BaseDraw(point["generator"], point["n"], point["d"], point["seed"])
        context = {"the experiment": f"{self.name} {self.version}"} | draw.distribution.context
        label = draw.distribution.label
        params = [self.name, label, draw.n, draw.d, draw.seed]
        grid_n = self._grid_n[draw.d]
        place = bisect.bisect_left(grid_n, draw.n)
        if grid_n[place : place + 1] != [draw.n]:
            grid_n.insert(place, draw.n)
        kin = (label, draw.d, draw.seed) if draw.distribution.streams else 0
        return Resolved(params, context, draw, (label, draw.n, draw.d), kin, draw.distribution.plugins)

    def ladder(self, draw: BaseDraw) -> list[int]:
        """Return the values of n that the pass for a `draw` measures, ascending. The last is its own."""
        if not draw.distribution.streams:
            return [draw.n]
        grid_n = self._grid_n[draw.d]
        place = bisect.bisect_left(grid_n, draw.n)
        return [*grid_n[max(0, place - _MOST_RUNGS + 1) : place], draw.n]

    def member(self, point: dict[str, Any]) -> Resolved:
        f_corr, g_corr, f_var, g_var = (point[axis] for axis in SHAPE_AXES)
        correlation = (f_corr, g_corr) if f_corr and g_corr else (0.0, 0.0)
        scaling = (f_var, g_var) if f_var and g_var != 1 else (0.0, 1.0)
        return Resolved(correlation + scaling, {}, correlation + scaling, kin="shapes")

    def compute(self, draw: BaseDraw, members: Sequence[tuple[float, ...]]) -> Iterator[Outcome]:
        shapes = {}
        for position, settings in enumerate(members):
            shape = make_shape(draw.d, *settings)
            try:
                shape.mixing()
                self.check(draw, shape)
            except UndefinedError as error:
                yield Outcome([position], error)
            else:
                shapes[position] = shape
        if shapes:
            yield Outcome(list(shapes), *self._results(draw, tuple(shapes.values())))

    def _results(self, draw: BaseDraw, shapes: tuple[Shape, ...]) -> tuple[Values, float]:
        """Return the variables, and this n's share of the time of the pass that found them."""
        kept = self._kept  # read once, since a worker may have several threads
        if (draw, shapes) not in kept:
            start = time.perf_counter()
            found = dict(self.measure(draw, self.ladder(draw), shapes))
            seconds_per_row = (time.perf_counter() - start) / sum(found)
            kept = {(draw._replace(n=n), shapes): (values, n * seconds_per_row) for n, values in found.items()}
            self._kept = kept if draw.distribution.streams else {}  # a user's generator may read files that change
        return kept[draw, shapes]

    @abstractmethod
    def check(self, draw: BaseDraw, shape: Shape) -> None:
        """Raise `UndefinedError` if the cell of this `draw` and `shape` has no values."""

    @abstractmethod
    def measure(self, draw: BaseDraw, ladder: list[int], shapes: Sequence[Shape]) -> Iterator[tuple[int, Values]]:
        """Yield each n of a `ladder` of the `draw`, with its variables under these `shapes`."""
