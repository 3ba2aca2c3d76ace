"""The axes that all simulated experiments share."""

from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from oodsweep.generators import simulated
from oodsweep.sweep.axes import Axis, Choice, number_axis
from oodsweep.sweep.experiment import Experiment

Rows = Annotated[int, Interval(ge=1, le=100_000_000)]
Seed = Annotated[int, Interval(ge=0, le=2**63 - 1)]
Fraction = Annotated[float, Interval(ge=0, le=1)]
SHAPE_AXES = ("f_corr", "g_corr", "f_var", "g_var")


class Simulation(Experiment):
    """An experiment on drawn rows."""

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        self.base = base
        self.distributions: list[simulated.Distribution] = []

    def _generator(self, given: Any) -> Choice:
        label, distribution = simulated.resolve(given, self.base)
        self.distributions.append(distribution)
        return Choice(label, distribution)

    def axes(self) -> dict[str, Axis]:
        return {
            "generator": Axis(self._generator, "gaussian"),
            "n": number_axis("n", Rows),
            "d": number_axis("d", Annotated[int, Interval(ge=1, le=1_000_000)]),
            "f_corr": number_axis("f_corr", Fraction, 0),
            "g_corr": number_axis("g_corr", Annotated[float, Interval(ge=-1, le=1)], 0),
            "f_var": number_axis("f_var", Fraction, 0),
            "g_var": number_axis("g_var", Annotated[float, Interval(ge=0, le=10**12)], 1),
            "seed": number_axis("seed", Seed, 0),
        }

    def environment(self) -> dict[str, str | None]:
        return {
            name: value for distribution in self.distributions for name, value in distribution.environment().items()
        }
