"""The error of an AUROC, a difference or a mean of them, from the test rows of a run that has no seeds."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._delong import Placements, placements, standard_error
from oodsweep.results._slices.averages import counted
from oodsweep.results._slices.terms import BASELINE, SOURCE, VALUE
from oodsweep.results.store.scores import stored_scores

_TIES = 1e-3  # a run counts scores within rounding of each other as tied, which moves its AUROC a little


class _Auroc(NamedTuple):
    unknown_set: str
    placements: Placements
    rows: int
    """Equal for cells that were tested on the same rows."""


class NoScoresError(LookupError):
    """The run folder holds no row scores for a cell, or the dataset does not say which cell it is."""


class RowErrors:
    """DeLong's errors for the terms that were read as `values`, from the scores in a run's `folder`."""

    def __init__(self, values: xr.DataArray, folder: Path | None) -> None:
        self.values = values
        self.folder = folder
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
        if self.folder is None:
            raise NoScoresError
        term = self.values[np.unravel_index(position, self.values.shape)]
        cell = {str(axis): value.item() for axis, value in term.coords.items()}
        try:
            stored = stored_scores(self.folder, cell)
        except (KeyError, InputError):  # an axis was dropped from the dataset, or the folder lacks the cell
            stored = None
        if stored is None:
            raise NoScoresError

        known, *unknown = np.split(stored["score"], np.cumsum(stored["set_sizes"])[:-1])
        by_set = dict(zip(stored["unknown_sets"].tolist(), unknown, strict=True))
        found = placements(known, by_set[cell["unknown_set"]])
        if abs(found.known.mean() - term.item()) > _TIES:
            raise InputError(f"the scores in {self.folder} are not those of this dataset; open the run again")
        true_classes = stored["classes"][stored["known_classes"]]
        identity = (stored["unknown_sets"], stored["set_sizes"], stored["file_row"], true_classes)
        return _Auroc(cell["unknown_set"], found, rows=hash(tuple(tuple(array.tolist()) for array in identity)))
