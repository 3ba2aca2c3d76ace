"""What `overlap` and `estimation` share: all shapes of one draw travel together."""

from abc import abstractmethod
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


class BaseDraw(NamedTuple):
    """`n` rows of `d` features from a `distribution` and a `seed`, before they are shaped."""

    distribution: Distribution
    n: int
    d: int
    seed: int

    def samples(self, count: int, chunk_rows: int) -> Iterator[Iterable[Floats]]:
        """Draw samples one after the other. Each has to be read to its end before the next is asked for.

        Parameters
        ----------
        count : int
            How many samples of n rows.
        chunk_rows : int
            Each comes so many rows at a time, where that gives the same rows.
        """
        rng = np.random.default_rng(self.seed)
        if not self.distribution.streams:
            return ([rows] for rows in self.distribution.draw_sets(rng, [self.n] * count, self.d))
        sizes = [block.stop - block.start for block in blocks(self.n, chunk_rows)]
        return (self.distribution.draw_sets(rng, sizes, self.d) for _ in range(count))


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

    def group(self, point: dict[str, Any]) -> Resolved:
        draw = BaseDraw(point["generator"], point["n"], point["d"], point["seed"])
        context = {"the experiment": f"{self.name} {self.version}"} | draw.distribution.context
        label = draw.distribution.label
        params = [self.name, label, draw.n, draw.d, draw.seed]
        return Resolved(params, context, draw, size=(label, draw.n, draw.d), plugins=draw.distribution.plugins)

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
            yield Outcome(list(shapes), self.measure(draw, list(shapes.values())))

    @abstractmethod
    def check(self, draw: BaseDraw, shape: Shape) -> None:
        """Raise `UndefinedError` if the cell of this `draw` and `shape` has no values."""

    @abstractmethod
    def measure(self, draw: BaseDraw, shapes: list[Shape]) -> dict[str, Floats]:
        """Return each variable for these `shapes` of a `draw`."""
