"""One HTML file that holds the results and the means to chart them, and fetches nothing."""

import json
from collections import Counter
from os import PathLike

import jinja2
import xarray as xr
from plotly.offline import get_plotlyjs

from oodsweep._core.atomic import replacing
from oodsweep.results._output import destination
from oodsweep.results._report.payload import payload
from oodsweep.results._slices import Selection, select
from oodsweep.results._slices.labels import brief_labels
from oodsweep.results._slices.metrics import default_metric, metrics
from oodsweep.results._slices.selection import distinct, selected, tied_axes
from oodsweep.results.store.blocks import STATUS_NAMES

__all__ = ["report"]

_MAX_VALUES = 4_000_000


def report(
    ds: xr.Dataset, path: str | PathLike[str], *, title: str = "oodsweep", sel: Selection | None = None
) -> list[str]:
    """Write an interactive page that charts and tabulates any slice of the results.

    Parameters
    ----------
    ds : xarray.Dataset
        A run's results.
    path : str or path
        An `.html` file.
    title : str, default "oodsweep"
        The page's heading.
    sel : dict, optional
        For each axis, the value or values to keep.

    Returns
    -------
    list of str
        The metrics that were too large to embed.
    """
    path, _ = destination(path, ("html", "htm"))
    chosen = select(ds, sel)
    chosen["status"] = chosen["status"].compute()  # every metric with a gap asks for it
    limit = max(_MAX_VALUES, chosen[default_metric(ds)].size)
    left_out = [name for name in metrics(ds) if chosen[name].size > limit]

    status = chosen["status"]
    counts = Counter(status.values[selected(status).set_dims(status.sizes).values].tolist())
    grid = {axis: brief_labels(status[axis]) for axis in status.dims}
    grid |= {axis: brief_labels(distinct(status, axis)) for axis in tied_axes(status)}
    templates = jinja2.Environment(loader=jinja2.PackageLoader("oodsweep.results", "_report"), autoescape=True)
    page = templates.get_template("page.html").stream(
        title=title,
        experiment=ds.attrs.get("experiment", ""),
        counts={name: counts[name] for name in STATUS_NAMES},
        grid=grid,
        study=json.dumps(json.loads(ds.attrs.get("study", "{}")), indent=2, ensure_ascii=False),
        left_out=left_out,
        data=payload(ds, chosen, [name for name in metrics(ds) if name not in left_out]),
        plotly=get_plotlyjs(),
    )
    with replacing(path) as temporary:
        page.dump(str(temporary), encoding="utf-8")
    return left_out
