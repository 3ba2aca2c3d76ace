"""What the measures that score through a classifier's head share."""

import copy
from dataclasses import dataclass
from typing import Any, Literal, Self

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors.heads import Head, Layer
from oodsweep.detectors.measure import FLOP, Measure, Size, Work, cross_fit
from oodsweep.detectors.probe import Probe
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError


@dataclass(kw_only=True, repr=False, eq=False)
class HeadMeasure(Measure):
    """A measure of the logits l = W v + b of a row v, or of v itself.

    Parameters
    ----------
    per_class : False
        There is always one fit to all rows.
    """

    per_class: Literal[False] = False

    uses_head = True
    uses_labels = True
    head = None  # type: Layer | Probe | None  # no field, since it comes with the data and not with the label

    def with_head(self, head: Any) -> Self:
        measure = copy.copy(self)
        measure.head = head
        return measure

    def layer(self) -> Layer:
        """Return what gives the logits."""
        if self.head is None:
            raise UndefinedError(f'{self.name} needs a head: a file with the classifier\'s last layer, or "probe"')
        return self.head.head(self.normalize, None) if isinstance(self.head, Probe) else self.head

    def linear(self) -> Head:
        """Return the head, for a measure that needs the features before it."""
        layer = self.layer()
        if not isinstance(layer, Head):
            raise UndefinedError(f'{self.name} needs features, and with head = "identity" the rows are logits')
        return layer

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        probe = self.head
        if not isinstance(probe, Probe):
            raise UndefinedError("the head was fitted to the training rows, so none of them can be left out")

        def score(fold: int, others: Training, held: Queries) -> Floats:
            return self.with_head(probe.head(self.normalize, fold)).scores(others, held)

        return cross_fit(train, chosen, score, stratified=True)

    def work(self, size: Size) -> Work:
        return self._passes(size, size.scores + min(size.n, 10_000))

    def _passes(self, size: Size, rows: int) -> Work:
        """Estimate the cost of the logits of so many rows, and a few passes over both. `size.classes` is the head's."""
        per_row = size.classes * (2 * FLOP * size.d + 1e-8) + 3e-9 * size.d
        return {self.name: (rows * per_row + 1e-4, 1e7 + 24 * rows)}
