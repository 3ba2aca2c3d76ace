"""How the energy of classes is spread over their singular vectors."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from oodsweep.errors import InputError
from oodsweep.results._drawing.styles import styles

_ROUNDING = 1e-12  # a smaller share lies beyond the rank of the rows


def draw_energy(ax: Axes, features: Mapping[str, Mapping[str, ArrayLike]], count: int) -> dict[str, Line2D]:
    """Draw a line for each kind of features, and return the legend's entries."""
    if not features or not all(isinstance(shares, Mapping) and shares for shares in features.values()):
        raise InputError('energy takes shares by name, as in {"pixels": energy_shares(rows, labels)}')
    looks = styles(xr.DataArray(list(features), name="features"))
    handles = {}
    for (name, shares), look in zip(features.items(), looks.values(), strict=True):
        means = _mean_spectrum(shares, count)
        means = means[means > _ROUNDING]
        (line,) = ax.plot(np.arange(1, len(means) + 1), means, **asdict(look), markersize=2.5)
        handles[f"{name} ({means[:1].sum():.1%})"] = line
    ax.set(xlabel="Singular vector", ylabel="Share of a class's energy", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return handles


def _mean_spectrum(shares: Mapping[str, ArrayLike], count: int) -> np.ndarray:
    """A class with fewer rows has no energy along the further vectors, and one of zero rows has no say."""
    spectra = [np.asarray(spectrum)[:count] for spectrum in shares.values()]
    spectra = [spectrum for spectrum in spectra if not np.isnan(spectrum).any()]
    total = np.zeros(max(map(len, spectra), default=0))
    for spectrum in spectra:
        total[: len(spectrum)] += spectrum / len(spectra)
    return total
