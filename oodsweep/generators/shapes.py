"""Give simulated rows correlated and rescaled columns, in O(nd)."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from oodsweep._core.arrays import Floats
from oodsweep.errors import UndefinedError


class Shape(NamedTuple):
    """The first `correlated` columns have pairwise correlation `g_corr`; the first `scaled` have variance `g_var`."""

    correlated: int = 0
    g_corr: float = 0.0
    scaled: int = 0
    g_var: float = 1.0

    def mixing(self) -> tuple[float, float]:
        """Return the a and b for which x = a z + b sum(z) has the correlation."""
        m, g = self.correlated, self.g_corr
        if (summed := 1 + (m - 1) * g) < -1e-12:
            raise UndefinedError("g_corr is below -1 / (m - 1), the least correlation that m columns can all have")
        a = math.sqrt(1 - g)
        return a, (math.sqrt(max(summed, 0)) - a) / m if m else 0

    def apply(self, rows: Floats) -> Floats:
        """Shape rows in place."""
        if self.correlated:
            a, b = self.mixing()
            block = rows[:, : self.correlated]
            common = b * block.sum(axis=1, keepdims=True)
            block *= a
            block += common
        if self.scaled:
            rows[:, : self.scaled] *= math.sqrt(self.g_var)
        return rows

    def is_well_conditioned(self) -> bool:
        """Say whether `undo` loses next to no digits."""
        return min(1 - self.g_corr, 1 + (self.correlated - 1) * self.g_corr) > 1e-3 and 1e-6 < self.g_var < 1e6

    def undo(self, rows: Floats) -> Floats:
        """Return the rows that `apply` would turn into these.

        >>> import numpy as np
        >>> shape = Shape(2, 0.5, 1, 4.0)
        >>> shape.undo(shape.apply(np.array([[1.0, 2, 3]]))).round(9)
        array([[1., 2., 3.]])
        """
        (a, b), rows = self.mixing(), rows.copy()
        rows[:, : self.scaled] /= math.sqrt(self.g_var)
        block = rows[:, : self.correlated]
        block -= b / (a + self.correlated * b) * block.sum(axis=1, keepdims=True)
        block /= a
        return rows


@lru_cache(maxsize=4096)
def make_shape(d: int, f_corr: float, g_corr: float, f_var: float, g_var: float) -> Shape:
    """Resolve the fractions; settings that give the same rows give the same shape.

    >>> make_shape(100, 0.29, 0.5, 0.3, 1)
    Shape(correlated=29, g_corr=0.5, scaled=0, g_var=1.0)
    """
    correlated, scaled = (int(Decimal(str(fraction)) * d) for fraction in (f_corr, f_var))
    correlation = (correlated, g_corr) if correlated > 1 and g_corr else (0, 0.0)
    return Shape(*correlation, *((scaled, g_var) if scaled and g_var != 1 else (0, 1.0)))
