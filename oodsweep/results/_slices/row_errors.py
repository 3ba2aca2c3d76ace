"""The error of an AUROC, a difference or a mean of them, from the test rows of a run that has no seeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._delong import Placements, placements, standard_error
from oodsweep.results._slices.averages import counted
from oodsweep.results._slices.labels import spell
from oodsweep.results._slices.terms import BASELINE, SOURCE, VALUE

Scores = Callable[..., xr.Dataset]
"""Returns a cell's row scores, given a value for each axis, as `oodsweep.scores` does for one run."""

_TIES = 1e-3  # a run counts scores within rounding of each other as tied, which moves its AUROC a little


class _Auroc(NamedTuple):
    unknown_set: str
    placements: Placements
    rows: int
    """Equal for cells that were tested on the same rows."""


class RowErrors:
    """DeLong's errors for terms that were read as `values`, in a dataset whose grid has these axes."""

    def __init__(self, values: xr.DataArray, grid: Sequence[str], scores: Scores) -> None:
        self.values = values
        self.grid = grid
        self.scores = lru_cache(4)(scores)
        self.auroc = lru_cache(64)(self._read)

    def of_means(self, terms: xr.Dataset, axes: Sequence[str]) -> xr.DataArray:
        """Return the error of the terms' mean over `axes`; NaN where it has no value, or joins different rows."""
        sources = [terms[name] for name in (SOURCE, BASELINE) if name in terms]
        arguments = [counted(terms, axes), terms[VALUE], *sources]
        return xr.apply_ufunc(self._of_mean, *arguments, input_core_dims=[axes] * len(arguments), vectorize=True)

    def _of_mean(self, wanted: Any, values: Any, *sources: Any) -> float:
        wanted = np.asarray(wanted)
        if not wanted.any() or np.isnan(np.asarray(values)[wanted]).any():
            return np.nan
        rows = set()
        known: Any = 0
        unknown: dict[str, Any] = defaultdict(int)
        for sign, positions in zip((1, -1), sources, strict=False):
            weight = sign / wanted.sum()
            for position in np.asarray(positions)[wanted].tolist():
                auroc = self.auroc(position)
                rows.add(auroc.rows)
                if len(rows) > 1:
                    return np.nan
                known = known + weight * auroc.placements.known
                unknown[auroc.unknown_set] += weight * auroc.placements.unknown
        return standard_error([known, *unknown.values()])

    def _read(self, position: int) -> _Auroc:
        term = self.values[np.unravel_index(position, self.values.shape)]
        cell = {axis: term[axis].item() for axis in self.grid}
        scores = self.scores(**cell)
        sets = scores["set"].values
        unknown_set = term["unknown_set"].item()
        found = placements(scores["score"].values[sets == "known"], scores["score"].values[sets == unknown_set])
        if abs(found.known.mean() - term.item()) > _TIES:
            raise InputError(f"the stored scores of {spell(cell)} are not those of this dataset; open the run again")
        rows = hash(tuple(tuple(scores[name].values.tolist()) for name in ("set", "file_row", "label")))
        return _Auroc(unknown_set, found, rows)
