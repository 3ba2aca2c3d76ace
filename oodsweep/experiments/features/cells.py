"""What a cell of the features experiment is computed from."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from annotated_types import Ge

from oodsweep.detectors.measure import Measure
from oodsweep.experiments.features.samples import Sampling
from oodsweep.experiments.features.transforms import Transform
from oodsweep.generators.representations import Representation
from oodsweep.sweep.axes import Share


@dataclass(frozen=True)
class FeaturesSettings:
    """The study's `[settings]`.

    Parameters
    ----------
    tpr : tuple of float
        The shares of known rows that thresholds should accept.
    calibration : tuple of {"train", "loo", "validation"}
        The scores that thresholds are taken from.
    calibration_rows : int
        The most training rows that are scored for the overall threshold.
    """

    tpr: tuple[Share, ...] = (0.95, 0.99)
    calibration: tuple[Literal["train", "loo", "validation"], ...] = ("train", "loo")
    calibration_rows: Annotated[int, Ge(1)] = 10_000

    @property
    def training_calibrations(self) -> list[str]:
        """The calibrations that score training rows."""
        return [kind for kind in self.calibration if kind != "validation"]


class Setup(NamedTuple):
    """The rows that a group of cells shares: a representation, as the seed splits it and the transform maps it."""

    representation: Representation
    transform: Transform
    n: int | None
    contamination: float
    seed: int

    @property
    def class_count(self) -> int:
        """How many known classes there are, at most."""
        held_out = self.representation.held_out
        return len(self.representation.classes) - (held_out if isinstance(held_out, int) else 0)

    @property
    def training_rows(self) -> int:
        """How many training rows there are, at most."""
        rows = self.representation.sizes.train
        return rows if self.n is None else min(rows, self.n * self.class_count)


class Method(NamedTuple):
    """What is computed on those rows: a detector, and how it treats sampled features."""

    measure: Measure
    sampling: Sampling
