"""Give simulated rows correlated and rescaled columns, in O(nd)."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from oodsweep._core.arrays import Floats
from oodsweep.errors import UndefinedError


class Shape(NamedTuple):
    """A linear map of rows.

    Parameters
    ----------
    correlated, g_corr
        So many first columns get this pairwise correlation.
    scaled, g_var
        So many first columns then have their variance multiplied by this.
    """

    correlated: int = 0
    g_corr: float = 0.0
    scaled: int = 0
    g_var: float = 1.0

    @property
    def _variance_of_sum(self) -> float:
        """The variance along the diagonal of the correlated columns."""
        return 1 + (self.correlated - 1) * self.g_corr

    def mixing(self) -> tuple[float, float]:
        """Return the a and b for which x = a z + b sum(z) has the correlation."""
        if self._variance_of_sum < -1e-12:
            raise UndefinedError("g_corr is below -1 / (m - 1), the least correlation that m columns can all have")
        a = math.sqrt(1 - self.g_corr)
        b = (math.sqrt(max(self._variance_of_sum, 0)) - a) / self.correlated if self.correlated else 0
        return a, b

    def apply(self, rows: Floats) -> Floats:
        """Shape `rows` in place."""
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
        return min(1 - self.g_corr, self._variance_of_sum) > 1e-3 and 1e-6 < self.g_var < 1e6

    def undo(self, rows: Floats) -> Floats:
        """Return the rows that `apply` would turn into these `rows`.

        >>> import numpy as np
        >>> shape = Shape(2, 0.5, 1, 4.0)
        >>> shape.undo(shape.apply(np.array([[1.0, 2, 3]]))).round(9)
        array([[1., 2., 3.]])
        """
        a, b = self.mixing()
        rows = rows.copy()
        rows[:, : self.scaled] /= math.sqrt(self.g_var)
        block = rows[:, : self.correlated]
        block -= b / (a + self.correlated * b) * block.sum(axis=1, keepdims=True)
        block /= a
        return rows


def share_of(share: float, count: int) -> int:
    """Return floor(`share` * `count`) in decimal arithmetic, in which 0.29 of 100 is 29."""
    return int(Decimal(str(share)) * count)


@lru_cache(maxsize=4096)
def make_shape(d: int, f_corr: float, g_corr: float, f_var: float, g_var: float) -> Shape:
    """Resolve the shape axes. Settings that give the same rows give the same shape.

    Parameters
    ----------
    d : int
        The number of columns.
    f_corr, g_corr : float
        The share of them that is correlated, and their correlation.
    f_var, g_var : float
        The share of them that is scaled, and the factor of their variance.

    Examples
    --------
    >>> make_shape(100, 0.29, 0.5, 0.3, 1)
    Shape(correlated=29, g_corr=0.5, scaled=0, g_var=1.0)
    """
    shape = Shape()
    correlated = share_of(f_corr, d)
    if correlated > 1 and g_corr:
        shape = shape._replace(correlated=correlated, g_corr=g_corr)
    scaled = share_of(f_var, d)
    if scaled and g_var != 1:
        shape = shape._replace(scaled=scaled, g_var=g_var)
    return shape
