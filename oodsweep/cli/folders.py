"""The commands that look after run folders over weeks of work: merge, prune and debug."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodsweep.cli.views import Folder, Sel, parse_selection
from oodsweep.errors import UndefinedError

if TYPE_CHECKING:
    from oodsweep.results.store.schema import Schema

app = typer.Typer()


@app.command()
def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Run folders, which are only read.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder to add to. It may be new.")],
) -> None:
    """Add other folders' cells to a folder's memo: all of them, or none."""
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.sweep.folders import merge_folders

    states, added = merge_folders([RunFolder(source) for source in sources], RunFolder(out))
    counts = states.counts()
    print(f"Added {added:,} cells to {out}. Its study lacks {counts['pending'] + counts['failed']:,}.")
    print(f"Any study that you run with --out {out} finds them.")


@app.command()
def prune(folder: Folder, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Drop the cells that the folder's study, the one that was run last, does not use."""
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.sweep.folders import prune_folder

    def confirm(counts: Counter[str]) -> bool:
        print(f"The study of {folder} does not use {counts.total():,} stored cells:")
        for reason, count in counts.most_common():
            print(f"{count:>12,}  {reason}")
        return yes or typer.confirm("Drop them for good?")

    dropped = prune_folder(RunFolder(folder), confirm)
    print(f"Dropped {dropped:,} cells." if dropped else "Nothing was dropped.")


@app.command()
def debug(
    folder: Folder,
    sel: Sel = None,
    post_mortem: Annotated[bool, typer.Option("--pdb", help="If the cell raises, open pdb there.")] = False,
) -> None:
    """Compute one cell in this process, with your code as it is now. Nothing is stored."""
    import pdb
    import traceback

    from oodsweep.experiments import load_study
    from oodsweep.sweep.cell import find_cell
    from oodsweep.sweep.parts import compute_cell

    labels = _cell_to_debug(folder, sel)
    print(", ".join(f"{axis}={label}" for axis, label in labels.items()), flush=True)
    cell = find_cell(folder, labels, load_study, as_run=False)
    try:
        outcome = compute_cell(cell.experiment, cell.group.value, cell.member.value)
    except UndefinedError as error:
        print(f"undefined: {error}")
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)
        if post_mortem:
            pdb.post_mortem(error.__traceback__)
        raise typer.Exit(1) from None
    else:
        _print_values(cell.grid.layout.group_schema(0), outcome.values)


def _cell_to_debug(folder: Path, sel: list[str] | None) -> dict[str, Any]:
    """Choose among the selected cells: the first that has failed, or else the first that is not excluded."""
    import numpy as np

    from oodsweep.results._slices import select
    from oodsweep.results.store.reading import open_results

    status = select(open_results(folder, lazy=True), parse_selection(sel))["status"].load()
    failed = status.values == "failed"
    candidates = failed if failed.any() else status.values != "excluded"
    if status.size > 1:
        which = "first failed one" if failed.any() else "first"
        print(f"{status.size:,} cells are selected; this is the {which}. Choose another with --sel.")
    place = np.unravel_index(candidates.argmax(), status.shape)
    return {str(axis): status[axis].values.tolist()[at] for axis, at in zip(status.dims, place, strict=True)}


def _print_values(schema: "Schema", values: Any) -> None:
    import numpy as np

    for name, array in schema.unpack(schema.pack(values, 1)[0]).items():
        over = f" ({', '.join(schema.dims[name])})" if schema.dims[name] else ""
        start = f"{name}{over}: "
        print(start + np.array2string(array, precision=6, threshold=40, prefix=start, max_line_width=120))
