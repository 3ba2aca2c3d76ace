"""The command that applies a finished cell to new rows."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from oodsweep.cli.views import Folder, Sel, parse_selection
from oodsweep.errors import InputError

app = typer.Typer()


@app.command()
def score(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A feature file, made as the run's own were.")],
    sel: Sel = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="A .csv file. Default: standard output.")
    ] = None,
    features: Annotated[str | None, typer.Option(metavar="NAME", help="The key or column of FILE's features.")] = None,
    labels: Annotated[str | None, typer.Option(metavar="NAME", help="A column of classes, to leave out.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Another column to leave out; repeatable.")
    ] = None,
) -> None:
    """Accept or reject each row of a file, by one cell of a features run."""
    from oodsweep._core.atomic import write_whole
    from oodsweep.experiments.features.deployment import Deployment
    from oodsweep.results._output import destination, spreadsheet_text

    if out is not None:
        out, _ = destination(out, ["csv"])
        if out.resolve() == file.resolve():
            raise InputError(f"{out} is the input and would be overwritten; choose another --out")
    if not file.is_file():  # before the slow fit
        raise InputError(f"{file}: no such file")
    deployment = Deployment(folder, parse_selection(sel))
    rows = deployment.score_file(file, features=features, labels=labels, ignore=tuple(ignore or ()))
    rows["nearest_class"] = rows["nearest_class"].map(lambda name: spreadsheet_text(str(name)), na_action="ignore")
    text = rows.to_csv(index=False)
    if out is None:
        sys.stdout.write(text)
    else:
        write_whole(out, text)
    print(
        f"Accepted {rows['accepted'].sum():,} of {len(rows):,} rows, at the threshold"
        f" {deployment.estimator.threshold_:.6g} ({deployment.calibration}, tpr {deployment.tpr})",
        file=sys.stderr,
    )
