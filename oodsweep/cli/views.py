"""The commands that turn a run folder into something to look at: show, plot, report and export."""

import inspect
import json
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodsweep.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from oodsweep.results.figures import Plot

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Metrics = Annotated[list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="A metric; repeatable.")]
Sel = Annotated[
    list[str] | None,
    typer.Option("--sel", "-s", metavar="AXIS=VALUE", help="Keep one value of an axis, or several: h=4,8. Repeatable."),
]


class Kind(StrEnum):
    trend = "trend"
    heatmap = "heatmap"
    classes = "classes"
    scores = "scores"


def _axis(text: str) -> Any:
    return typer.Option(metavar="AXIS", help=text)


def _out(text: str) -> Any:
    return typer.Option("--out", "-o", metavar="FILE", help=text)


@app.command()
def show(
    folder: Folder,
    metric: Metrics = None,
    sel: Sel = None,
    rows: Annotated[list[str] | None, _axis("A row for each value; repeatable.")] = None,
    columns: Annotated[str | None, _axis("A column for each value.")] = None,
) -> None:
    """Print a slice of the results as a table."""
    from oodsweep.results import tables

    print(tables.show(_open(folder), metric or (), rows=rows or (), columns=columns, sel=parse_selection(sel)))


@app.command()
def plot(
    folder: Folder,
    out: Annotated[Path | None, _out("A .png, .pdf or .svg file. Default: DIR/plot.png.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Default: whichever suits the results and the options.")] = None,
    metric: Annotated[str | None, typer.Option("--metric", "-m", metavar="NAME", help="The metric to draw.")] = None,
    sel: Sel = None,
    x: Annotated[str | None, _axis("The horizontal axis.")] = None,
    y: Annotated[str | None, _axis("The vertical axis of a heat map.")] = None,
    lines: Annotated[str | None, _axis("A line for each value.")] = None,
    panels: Annotated[list[str] | None, _axis("A panel for each value; repeatable.")] = None,
    log_x: Annotated[bool | None, typer.Option("--log-x/--linear-x", help="Default: by the values.")] = None,
    log_y: Annotated[bool | None, typer.Option("--log-y/--linear-y", help="Default: by the values.")] = None,
) -> None:
    """Draw a trend, a heat map, the distribution over classes, or one cell's scores."""
    from oodsweep.results import plots
    from oodsweep.results._slices.selection import find_metric
    from oodsweep.results._slices.summary import has_classes

    ds = _open(folder)
    options = {"metric": metric, "x": x, "y": y, "lines": lines, "panels": panels, "log_x": log_x, "log_y": log_y}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if kind is None and given.keys() <= {"metric", "log_x", "log_y"}:
        given = json.loads(ds.attrs.get("study", "{}")).get("plot", {}) | given
    if kind is None:
        per_class = has_classes(ds, find_metric(ds, given.get("metric"))) and given.keys() <= {"metric", "panels"}
        kind = Kind.heatmap if "y" in given else Kind.classes if per_class else Kind.trend
    draw = partial(_scores, folder) if kind is Kind.scores else getattr(plots, kind)
    for name in given.keys() - inspect.signature(draw).parameters.keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to --kind {kind}")
    figure = draw(ds, sel=parse_selection(sel), **given)
    figure.save(out := out or folder / "plot.png")
    print(f"Wrote {out}", *figure.notes, sep="\n")


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, _out("Default: DIR/report.html.")] = None,
    sel: Sel = None,
) -> None:
    """Write one interactive HTML file that works offline."""
    from oodsweep.results.report import report

    out = out or folder / "report.html"
    left_out = report(_open(folder), out, title=folder.resolve().name, sel=parse_selection(sel))
    print(f"Wrote {out}")
    if left_out:
        print(f"Too large to embed: {', '.join(left_out)}. Narrow the report with --sel.")


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path | None, _out("A .csv, .parquet or .nc file. Default: DIR/results.csv.")] = None,
    metric: Metrics = None,
    sel: Sel = None,
) -> None:
    """Write the results as tidy CSV, Parquet or netCDF."""
    from oodsweep.results.export import export

    out = out or folder / "results.csv"
    left_out = export(_open(folder), out, metric or (), sel=parse_selection(sel))
    print(f"Wrote {out}")
    if left_out and not metric:
        print(f"These have further axes; export them with --metric, or all as .nc: {', '.join(left_out)}")


def _open(folder: Path) -> "xr.Dataset":
    from oodsweep.results.store.reading import open_results

    return open_results(folder, lazy=True)


def parse_selection(options: list[str] | None) -> dict[str, list[str]]:
    selection: dict[str, list[str]] = {}
    for option in options or ():
        axis, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"--sel takes AXIS=VALUE, as in --sel h=8, not {option!r}")
        selection.setdefault(axis, []).append(value)
    return selection


def _scores(folder: Path, ds: "xr.Dataset", *, sel: dict[str, list[str]]) -> "Plot":
    if ds.attrs.get("experiment") != "detection":
        raise InputError("--kind scores needs a run of the detection experiment")

    from oodsweep.experiments.simulated.raw_scores import cell_scores
    from oodsweep.results._slices.selection import select
    from oodsweep.results._slices.summary import one_cell
    from oodsweep.results.score_plots import score_plot

    ds = select(ds, sel)
    cell, note = one_cell(ds)
    figure = score_plot(cell_scores(folder, cell), sel={axis: ds[axis].values for axis in ("calibration", "tpr")})
    figure.notes = [note] if note else []
    return figure
