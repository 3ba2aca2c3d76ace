"""What `overlap` and `estimation` share: all shapes of one draw travel together."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, blocks
from oodsweep._core.parsing import table
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.simulation import SHAPE_AXES, Simulation
from oodsweep.generators.shapes import Shape, make_shape
from oodsweep.generators.simulated import Distribution
from oodsweep.results.store.schema import Schema
from oodsweep.sweep.experiment import Outcome, Resolved


class BaseDraw(NamedTuple):
    """A draw before it is shaped."""

    distribution: Distribution
    n: int
    d: int
    seed: int

    def chunks(self, rng: np.random.Generator, size: int) -> Iterator[Floats]:
        """Draw the next n rows, `size` at a time where that gives the same rows."""
        for block in blocks(self.n, size if self.distribution.streams else self.n):
            yield self.distribution.draw(rng, block.stop - block.start, self.d)


class ShapeExperiment(Simulation):
    """An experiment whose members are shapes."""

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
        return Resolved([self.name, label, *draw[1:]], context, draw, (label, draw.n, draw.d))

    def member(self, point: dict[str, Any]) -> Resolved:
        f_corr, g_corr, f_var, g_var = (point[axis] for axis in SHAPE_AXES)
        correlation = (f_corr, g_corr) if f_corr and g_corr else (0.0, 0.0)
        settings = (*correlation, *((f_var, g_var) if f_var and g_var != 1 else (0.0, 1.0)))
        return Resolved(settings, {}, settings)

    def compute(self, draw: BaseDraw, members: Sequence[tuple[float, ...]]) -> Iterator[Outcome]:
        shapes = {}
        for position, settings in enumerate(members):
            try:
                (shape := make_shape(draw.d, *settings)).mixing()
                self.check(draw, shape)
                shapes[position] = shape
            except UndefinedError as error:
                yield Outcome([position], error)
        if shapes:
            yield Outcome(list(shapes), Schema.of(self.variables, {}).unpack(self.measure(draw, list(shapes.values()))))

    @abstractmethod
    def check(self, draw: BaseDraw, shape: Shape) -> None:
        """Raise `UndefinedError` if the cell has no values."""

    @abstractmethod
    def measure(self, draw: BaseDraw, shapes: list[Shape]) -> Floats:
        """Return a row of values for each shape."""
