"""What surrounds the panels of any figure: its look, its size, its legend and its caption."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist

from oodsweep.errors import InputError
from oodsweep.results.figures import Plot

Size = Sequence[float]
"""A width and a height in inches."""

paper_style = mpl.rc_context(
    {
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "0.92",
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "lines.markersize": 4,
    }
)

# In inches, for the font above.
_LETTER = 0.07
_LEGEND_HANDLE = 0.6
_LEGEND_ROW = 0.2
_CAPTION_LETTER = 0.063
_CAPTION_ROW = 0.14
_ROOMY = 6


@dataclass
class Page:
    """A figure in the making. Without a `size`, it grows to hold its legend and caption."""

    size: Size | None = None
    caption: bool = True
    figure: Plot = field(default_factory=lambda: Plot(layout="constrained"))

    def __post_init__(self) -> None:
        if self.size is None:
            return
        if len(self.size) != 2 or not all(1 <= inches <= 50 for inches in self.size):
            raise InputError("a figure's size is its width and height, each from 1 to 50 inches")
        self.figure.set_size_inches(self.size[0], self.size[1])

    def suggest_size(self, width: float, height: float) -> None:
        """Take this size, unless the user gave one."""
        if self.size is None:
            self.figure.set_size_inches(width, height)

    def grow(self, width: float = 0, height: float = 0) -> None:
        """Add room, unless the user gave a size."""
        self.suggest_size(self.figure.get_figwidth() + width, self.figure.get_figheight() + height)

    def legend(self, title: str, handles: Mapping[str, Artist], *, above: bool = False) -> None:
        """Put a legend beside the panels, or above them if the figure must stay narrow."""
        names = [clipped(name, 60) for name in handles]
        column = _LEGEND_HANDLE + _LETTER * max(map(len, [title, *names]))
        width, height = self.figure.get_size_inches()
        place: dict[str, Any]
        if above or (self.size is not None and width < _ROOMY):
            rows = _legend_rows(names, width)
            self.grow(height=_LEGEND_ROW * rows)
            place = {"loc": "outside upper center", "ncols": math.ceil(len(names) / rows), "columnspacing": 1}
            place |= {"fontsize": 8, "handlelength": 1.8, "title": None if title == "detector" else plain(title)}
        else:
            columns = math.ceil(len(names) / (height // _LEGEND_ROW - 2))
            self.grow(width=columns * column)
            place = {"loc": "outside right upper", "ncols": columns, "alignment": "left", "title": plain(title)}
        self.figure.legend(handles.values(), names, **place)

    def finish(self, caption: Iterable[str], notes: Iterable[str] = ()) -> Plot:
        """Write under the figure what a reader needs in order to trust it. Left out, that joins the notes."""
        lines = [line for line in caption if line]
        self.figure.notes = [note for note in notes if note]
        if not self.caption:
            self.figure.notes = [*self.figure.notes, f"Caption: {' '.join(lines)}"]
            return self.figure
        letters = int(self.figure.get_figwidth() / _CAPTION_LETTER)
        wrapped = [part for line in lines for part in textwrap.wrap(line, letters)]
        self.grow(height=_CAPTION_ROW * len(wrapped))
        self.figure.supxlabel(plain("\n".join(wrapped)), x=0.01, ha="left", fontsize=7.5, color="0.3")
        return self.figure


def _legend_rows(names: list[str], width: float) -> int:
    """Return the fewest rows in which a legend fits. Matplotlib fills its columns evenly, one after the other."""
    for rows in range(1, len(names)):
        columns = np.array_split([len(name) for name in names], math.ceil(len(names) / rows))
        if sum(0.45 + 0.9 * _LETTER * lengths.max() for lengths in columns) < width:
            return rows
    return len(names)


def clipped(text: str, width: int) -> str:
    """Spell a user's label in limited room, keeping both its ends.

    >>> clipped("irwd(n_proj=1000, seed=42)", 17)
    'irwd(n_p…seed=42)'
    """
    return plain(text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2) :]}")


def plain(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
