"""The axes that all simulated experiments share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from oodsweep.generators.scenarios import find_generator
from oodsweep.generators.simulated import Source
from oodsweep.sweep.axes import Axis, Choice, Rows, Seed, number_axis, share_axis
from oodsweep.sweep.experiment import Experiment

SHAPE_AXES = ("f_corr", "g_corr", "f_var", "g_var")


class Simulation(Experiment):
    """An experiment on drawn rows.

    Parameters
    ----------
    study, base
        As for `Experiment`.
    """

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        self.base = base
        self._sources: dict[Any, Source] = {}

    def source_axis(self, find: Callable[[Any, Path], tuple[str, Source]], default: str | None = None) -> Axis:
        """Make an axis, with this `default`, of the sources that `find` turns a study's entries into."""

        def parse(given: Any) -> Choice:
            label, source = find(given, self.base)
            self._sources[tuple(source.context.items())] = source  # one of each is enough for `environment`
            return Choice(label, source)

        return Axis(parse, default)

    def axes(self) -> dict[str, Axis]:
        return {
            "generator": self.source_axis(find_generator, "gaussian"),
            "n": number_axis("n", Rows),
            "d": number_axis("d", Annotated[int, Interval(ge=1, le=1_000_000)]),
            "f_corr": share_axis("f_corr", 0),
            "g_corr": number_axis("g_corr", Annotated[float, Interval(ge=-1, le=1)], 0),
            "f_var": share_axis("f_var", 0),
            "g_var": number_axis("g_var", Annotated[float, Interval(ge=0, le=10**12)], 1),
            "seed": number_axis("seed", Seed, 0),
        }

    def environment(self) -> dict[str, str | None]:
        return {name: value for source in self._sources.values() for name, value in source.environment().items()}
