"""The commands that turn a run folder into something to look at: show, plot, report and export."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import oodsweep
from oodsweep.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from oodsweep.results.figures import Plot

app = typer.Typer()


def _axis(text: str) -> Any:
    return typer.Option(metavar="AXIS", help=text)


def _out(text: str) -> Any:
    return typer.Option("--out", "-o", metavar="FILE", help=text)


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Metrics = Annotated[list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="A metric; repeatable.")]
Sel = Annotated[
    list[str] | None,
    typer.Option("--sel", "-s", metavar="AXIS=VALUE", help="Keep one value of an axis, or several: h=4,8. Repeatable."),
]
Error = Annotated[
    Literal["sd", "se", "ci95"] | None,
    typer.Option(help="The seeds' deviation (the default), the error of their mean, or half its 95% interval."),
]
Versus = Annotated[str | None, typer.Option(metavar="AXIS=VALUE", help="Show paired differences from this baseline.")]
Mean = Annotated[list[str] | None, _axis("Average over an axis; repeatable.")]
Rank = Annotated[bool, typer.Option("--rank", help="Rank the detectors before averaging; 1 is best.")]
Tune = Annotated[list[str] | None, _axis("Give each detector its best value by validation_auroc; repeatable.")]

_LAYOUT = {"kind", "x", "y", "lines", "panels"}
_ONLY_FOR_TRENDS = {"x", "lines", "log_x", "log_y", "error"}


@app.command()
def show(
    folder: Folder,
    metric: Metrics = None,
    sel: Sel = None,
    rows: Annotated[list[str] | None, _axis("A row for each value; repeatable.")] = None,
    columns: Annotated[str | None, _axis("A column for each value.")] = None,
    error: Error = None,
    versus: Versus = None,
    mean: Mean = None,
    rank: Rank = False,
    tune: Tune = None,
    format: Annotated[Literal["text", "markdown", "latex", "csv"], typer.Option(help="How to write it.")] = "text",
) -> None:
    """Print a slice of the results as a table."""
    from oodsweep.results import tables

    options = _given(metric=metric, rows=rows, columns=columns, error=error, versus=versus, mean=mean, tune=tune)
    ds = _open(folder)
    print(tables.show(ds, **options, sel=parse_selection(sel), rank=rank, format=format))


@app.command()
def plot(
    folder: Folder,
    out: Annotated[Path | None, _out("A .png, .pdf or .svg file. Default: DIR/plot.png.")] = None,
    kind: Annotated[
        Literal["trend", "heatmap", "classes", "scores"] | None,
        typer.Option(help="Default: whichever suits the results and the options."),
    ] = None,
    metric: Metrics = None,
    sel: Sel = None,
    x: Annotated[str | None, _axis("The horizontal axis.")] = None,
    y: Annotated[str | None, _axis("The vertical axis of a heat map.")] = None,
    lines: Annotated[str | None, _axis("A line for each value.")] = None,
    panels: Annotated[list[str] | None, _axis("A panel for each value; repeatable.")] = None,
    log_x: Annotated[bool | None, typer.Option("--log-x/--linear-x", help="Default: by the values.")] = None,
    log_y: Annotated[bool | None, typer.Option("--log-y/--linear-y", help="Default: by the values.")] = None,
    error: Error = None,
    versus: Versus = None,
    mean: Mean = None,
    rank: Rank = False,
    tune: Tune = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The width and height in inches: 6.5x3.")] = None,
    caption: Annotated[bool | None, typer.Option(help="Draw the caption (the default), or print it.")] = None,
) -> None:
    """Draw a trend, a heat map, the spread over classes, or cells' scores."""
    from oodsweep.results._slices.selection import resolve

    ds = _open(folder)
    options = _given(kind=kind, metric=metric, x=x, y=y, lines=lines, panels=panels, log_x=log_x, log_y=log_y)
    options |= _given(error=error, versus=versus, mean=mean, rank=rank or None, tune=tune)
    options |= _given(size=_parse_size(size), caption=caption)
    defaults = _studys_options(ds, options)
    options = defaults | options
    options["sel"] = resolve(ds, defaults.get("sel")) | resolve(ds, parse_selection(sel))

    figure = _draw(ds, folder, options)
    out = out or folder / "plot.png"
    figure.save(out)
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


def parse_selection(options: list[str] | None) -> dict[str, list[str]]:
    """Gather the `--sel` options by axis."""
    selection: dict[str, list[str]] = {}
    for option in options or ():
        axis, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"--sel takes AXIS=VALUE, as in --sel h=8, not {option!r}")
        selection.setdefault(axis, []).append(value)
    return selection


def _parse_size(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        width, height = map(float, text.lower().replace(",", "x").split("x"))
    except ValueError:
        raise InputError(f"--size takes a width and a height in inches, as in --size 6.5x3, not {text!r}") from None
    return width, height


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _open(folder: Path) -> "xr.Dataset":
    return oodsweep.open_results(folder, lazy=True)


def _studys_options(ds: "xr.Dataset", given: dict[str, Any]) -> dict[str, Any]:
    """Return the study's `[plot]` table, unless the user asks for another figure than the one that it lays out."""
    table = json.loads(ds.attrs.get("study", "{}")).get("plot", {})
    reshaped = given.keys() & (_LAYOUT | {"mean", "tune"})
    if reshaped or (table.get("kind") == "scores" and given.keys() - {"size", "caption"}):
        return {}
    return table


def _draw(ds: "xr.Dataset", folder: Path, options: dict[str, Any]) -> "Plot":
    from oodsweep.results import plots

    kind = options.pop("kind", None) or _suitable_kind(ds, options)
    draw = _score_drawer(ds, folder) if kind == "scores" else getattr(plots, kind)
    for name in options.keys() - inspect.signature(draw).parameters.keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to --kind {kind}")
    return draw(ds, **options)


def _score_drawer(ds: "xr.Dataset", folder: Path) -> Callable[..., "Plot"]:
    if ds.attrs.get("experiment") not in ("detection", "features"):
        raise InputError("--kind scores needs a run of the detection or the features experiment")

    from oodsweep.experiments.features.row_scores import scores
    from oodsweep.results.score_plots import score_panels

    return partial(score_panels, scores=partial(scores, run=folder))


def _suitable_kind(ds: "xr.Dataset", options: dict[str, Any]) -> str:
    from oodsweep.results._slices.metrics import default_metric, find_metrics, has_classes

    if "y" in options:
        return "heatmap"
    metrics = find_metrics(ds, options.get("metric")) or [default_metric(ds)]
    per_class = all(has_classes(ds, metric) for metric in metrics) and "label" not in options.get("mean", ())
    return "classes" if per_class and not options.keys() & _ONLY_FOR_TRENDS else "trend"
