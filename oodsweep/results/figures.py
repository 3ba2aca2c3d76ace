"""The figure that every plot returns."""

import io
from collections.abc import Sequence
from os import PathLike

import matplotlib as mpl
from matplotlib.figure import Figure

from oodsweep._core.atomic import replacing
from oodsweep.results._output import destination

__all__ = ["Plot"]


class Plot(Figure):
    """A Matplotlib figure that needs no pyplot, and displays in Jupyter.

    Attributes
    ----------
    notes : list of str
        Which axes were pinned, and which values are missing.
    """

    notes: Sequence[str] = ()

    def save(self, path: str | PathLike[str], *, dpi: int = 200) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path : str or path
            A `.png`, `.pdf` or `.svg` file.
        dpi : int, default 200
            Pixels to the inch, for PNG.
        """
        path, kind = destination(path, ("png", "pdf", "svg"))
        # Journals refuse Type 3 fonts, which are Matplotlib's default.
        with replacing(path) as temporary, mpl.rc_context({"pdf.fonttype": 42}):
            self.savefig(temporary, format=kind, dpi=dpi)

    def _repr_png_(self) -> bytes:
        # Jupyter displays a plain Figure only once pyplot has chosen a backend.
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()
