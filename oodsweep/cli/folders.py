"""The commands that look after run folders over weeks of work: merge, prune and debug."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from oodsweep.cli.views import Folder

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
