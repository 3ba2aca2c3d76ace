"""What a user asks to have computed, and the numbers that tables, figures and the report then show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np
import xarray as xr

from oodsweep.errors import unknown_name
from oodsweep.results._slices.comparisons import spell_choices
from oodsweep.results._slices.estimates import Error
from oodsweep.results._slices.metrics import direction, is_share
from oodsweep.results._slices.terms import Gap

Names = str | Sequence[str]
"""A name, or several."""

Versus = str | Mapping[str, Any]
"""An axis and its baseline: `"detector=md"` or `{"detector": "md"}`."""


@dataclass(frozen=True)
class Statistics:
    """The options that all views share; `tables.show` describes them."""

    error: Error = "sd"
    versus: Versus | None = None
    mean: Names = ()
    rank: bool = False
    tune: Names = ()

    def __post_init__(self) -> None:
        if self.error not in get_args(Error):
            raise unknown_name("kind of error", self.error, get_args(Error))


@dataclass(frozen=True)
class Summary:
    """A metric over the shown axes, and all that a reader must be told about how it was made.

    The arrays' dimensions are the shown axes, in order. The tied axes that follow from them are coordinates.
    """

    metric: str
    long_name: str
    mean: xr.DataArray
    error: xr.DataArray
    """NaN where there is none."""
    count: xr.DataArray
    """The number of seeds in each mean."""
    gap: xr.DataArray
    """The `Gap` that says why a mean is NaN."""
    choices: dict[str, xr.DataArray]
    """For each tuned axis, the label of the chosen value; "" where the axis plays no part."""
    seeds: int
    """The number of seeds in a mean that lacks none."""
    spread: str
    """What the mean and the error are, as in "mean ± sd over 5 seeds"; "" for single values."""
    remarks: list[str]
    """Sentences on what was tuned, paired and averaged."""
    fixed: dict[str, str]
    """Every axis held at one value, and the settings that a caption must name."""
    pinned: dict[str, str]
    """The axes among them that the user left open."""
    missing: Counter[str]
    """The values that the means lack, counted by reason."""
    is_rank: bool
    baseline: dict[str, str]
    """The axis and the value that differences are from; empty if the means are no differences."""

    @property
    def is_difference(self) -> bool:
        """Tell whether the means are differences from a baseline."""
        return bool(self.baseline)

    def title(self, subject: str = "") -> str:
        """Say what the means are, of the metric or of another `subject`."""
        title = subject or self.long_name
        if self.is_rank:
            title = f"Rank by {title}"
        for axis, value in self.baseline.items():
            title += f", minus {value}" if axis == "detector" else f", minus {axis}={value}"
        return title

    @property
    def partial(self) -> xr.DataArray:
        """Tell which means lack some of their seeds."""
        return (self.count > 0) & (self.count < self.seeds)

    @property
    def on_grid(self) -> xr.DataArray:
        """Tell which entries stand for cells; with a tied axis, not all do."""
        return self.gap != Gap.OFF_THE_GRID

    @property
    def direction(self) -> int:
        """1 if higher is better, -1 if lower is, and 0 if neither is known to be."""
        return -1 if self.is_rank else direction(self.metric)

    @property
    def missing_note(self) -> str:
        """Count the missing values by reason, in a sentence."""
        if not self.missing:
            return ""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.missing.most_common())
        partial = int(self.partial.sum())
        short = f" Means over fewer than {self.seeds} seeds: {partial:,}." if partial else ""
        return f"Missing values: {reasons}.{short}"

    @property
    def spans_decades(self) -> bool:
        """Tell whether the means call for a logarithmic scale. Shares, such as AUROC, and differences never do."""
        if is_share(self.metric) or self.is_rank or self.is_difference:
            return False
        finite = self.mean.values[np.isfinite(self.mean.values)]
        return bool(finite.size and 0 < 100 * finite.min() <= finite.max())

    def isel(self, positions: Mapping[str, Any]) -> Self:
        """Keep some positions along the shown axes."""
        arrays = {name: getattr(self, name).isel(positions) for name in ("mean", "error", "count", "gap")}
        return replace(self, choices={axis: chosen.isel(positions) for axis, chosen in self.choices.items()}, **arrays)

    @property
    def tuned(self) -> str:
        """Spell the values that were chosen anywhere in this summary, as in "k=5, dim=16/64"."""
        return spell_choices(self.choices)

    def digits(self, mean: float, error: float = np.nan) -> tuple[str, str]:
        """Spell a mean and its error, which is "" if it is NaN."""
        sign = "+" if self.is_difference else ""
        if self.is_rank:
            formats = (".2f", ".2f")
        elif is_share(self.metric) and self.is_difference:
            formats = (".4f", ".4f")
        elif is_share(self.metric) and not 0 < mean < 5e-4:
            formats = (".3f", ".3f")
        else:
            formats = (".4g", ".2g")
        return format(mean, sign + formats[0]), "" if np.isnan(error) else format(error, formats[1])
