"""How far a run has come, read without disturbing it."""

from pathlib import Path
from typing import Any

from oodsweep.results.store.blocks import Status
from oodsweep.results.store.folder import RunFolder, read_record
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.lock import holder
from oodsweep.results.store.states import CellStates, read_states


def describe(states: CellStates) -> dict[str, Any]:
    """Count the cells of some `states` under the five status names, and group the reasons."""
    reasons = {status.name.lower(): states.reasons(status) for status in (Status.UNDEFINED, Status.FAILED)}
    return {"cells": states.layout.excluded.size, **states.counts(), "reasons": reasons}


def run_status(path: Path) -> dict[str, Any]:
    """Describe the cells of the folder at `path` and, while a driver runs, its rate, time left and running cells."""
    folder = RunFolder(path)
    with folder.open_memo() as memo:
        layout = memo.layout()
        found = describe(read_states(layout, memo))
    driver = holder(folder.lock)
    progress = read_record(folder.progress) if driver else {}
    return found | {
        "driver": {name: driver[name] for name in ("host", "pid", "job")} if driver else None,
        "cells_per_second": progress.get("cells_per_second"),
        "running": [_named(layout, **cell) for cell in progress.get("running", [])],
        "seconds_left": progress.get("seconds_left"),
    }


def _named(layout: Layout, group: int, member: int, **rest: Any) -> dict[str, Any]:
    return {"cell": layout.name_cell(group, member), **rest}
