"""What the driver and a worker say to each other.

The driver sends a batch of assignments, and then one order after another. The worker answers each with a report.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats
from oodsweep.results.store.blocks import Computed, Files
from oodsweep.sweep.experiment import Arrays

if TYPE_CHECKING:
    from oodsweep.plugins import Plugin

Indices = NDArray[np.integer]

WHOLE = ""
"""In place of a part's name: the cells are computed whole."""
MERGE = "(merge)"
"""In place of a part's name: the cell is put together from its finished parts."""


class FinishedParts(NamedTuple):
    """All the parts of a cell: their `arrays` by name, the `seconds` that they took, and the `files` that they read."""

    arrays: Mapping[str, Arrays]
    seconds: float
    files: Files


class Assignment(NamedTuple):
    """A task, with all that a worker needs to compute it.

    Parameters
    ----------
    group : object
    members : list
        The values that the experiment resolved.
    part : str
        `WHOLE`, `MERGE` or the name of a part.
    steps : ndarray of int
        The step of each member.
    group_plugins : tuple of Plugin
    member_plugins : dict
        Those of each member that has any, by its position.
    parts : FinishedParts, optional
        For a merge.
    """

    group: Any
    members: Sequence[Any]
    part: str
    steps: Indices
    group_plugins: "tuple[Plugin, ...]"
    member_plugins: "Mapping[int, tuple[Plugin, ...]]"
    parts: FinishedParts | None = None


class Order(NamedTuple):
    """Go on, and report within `wait` seconds; or `give_back` at once all but the step that is running."""

    wait: float
    give_back: bool = False


class Cells(NamedTuple):
    """The cells at some `positions` of the batch's `task` of that index."""

    task: int
    positions: Indices


class Result(NamedTuple):
    """What has become of some cells.

    Parameters
    ----------
    cells : Cells
    computed : Computed
    elapsed : ndarray
        The seconds for which each cell kept the worker, shared work included.
    arrays : dict
        Row scores or a part's arrays, by the cell's place in `cells`.
    """

    cells: Cells
    computed: Computed
    elapsed: Floats
    arrays: Mapping[int, Arrays]


class Report(NamedTuple):
    """How a batch stands.

    Parameters
    ----------
    results : list of Result
        Since the report before.
    left : list of Cells
        What the worker is still to do, the running step first. The batch has ended if there is nothing.
    returned : list of Cells
        What it is not going to do.
    seconds : float
        Since its last outcome.
    paused : bool
        Whether it waits between two outcomes for the next order.
    warnings : list of (Cells, str)
        Those that it has not reported before, each with the step that gave it.
    """

    results: Sequence[Result]
    left: Sequence[Cells]
    returned: Sequence[Cells] = ()
    seconds: float = 0.0
    paused: bool = False
    warnings: Sequence[tuple[Cells, str]] = ()
