"""What all figures share: their look, their panels and caption, and how they are displayed and saved."""

import io
import textwrap
from collections.abc import Sequence
from os import PathLike

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from oodsweep._core.atomic import replacing
from oodsweep.results._output import destination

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


class Plot(Figure):
    """A Matplotlib figure that needs no pyplot. `notes` says which axes were pinned and which values are missing."""

    notes: Sequence[str] = ()

    def caption(self, *lines: str) -> None:
        """Write under the figure what a reader needs in order to trust it, and make room for that."""
        width, height = self.get_size_inches()
        wrapped = [part for line in lines for part in textwrap.wrap(line, int(width * 15.5))]
        self.set_size_inches(width, height + 0.14 * len(wrapped))
        self.supxlabel(plain("\n".join(wrapped)), x=0.01, ha="left", fontsize=7.5, color="0.3")

    def key(self, title: str, handles: dict[str, Artist]) -> None:
        """Put a legend beside the panels, and make room for it."""
        width, height = self.get_size_inches()
        columns = -(-len(handles) // int(height * 4))
        names = [clipped(name, 60) for name in handles]
        self.set_size_inches(width + columns * (0.6 + 0.07 * max(map(len, [title, *names]))), height)
        self.legend(
            handles.values(), names, title=plain(title), loc="outside right upper", ncols=columns, alignment="left"
        )

    def save(self, path: str | PathLike[str], *, dpi: int = 200) -> None:
        """Write PNG, PDF or SVG, by the file's suffix."""
        path, kind = destination(path, ("png", "pdf", "svg"))
        # Journals refuse Type 3 fonts, which are Matplotlib's default.
        with replacing(path) as temporary, mpl.rc_context({"pdf.fonttype": 42}):
            self.savefig(temporary, format=kind, dpi=dpi)

    def _repr_png_(self) -> bytes:
        # Jupyter displays a plain Figure only once pyplot has chosen a backend.
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def clipped(text: str, width: int) -> str:
    """Spell a user's label in limited room, keeping both its ends.

    >>> clipped("irwd(n_proj=1000, seed=42)", 17)
    'irwd(n_p…seed=42)'
    """
    return plain(text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2) :]}")


def plain(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
