"""A batch while a worker has it."""

from collections.abc import Sequence
from dataclasses import dataclass

from oodsweep.sweep.messages import Order
from oodsweep.sweep.scheduling.backlog import Bundle
from oodsweep.sweep.tasks import Task


@dataclass(eq=False)
class Flight:
    """What the driver knows of a batch that it has sent. Times are those of the scheduler's clock.

    Parameters
    ----------
    bundle : Bundle
        As it was sent.
    worker, node : str
    threads : int
        The cores that it has to itself.
    bytes : float
        The memory that it holds.
    left : list of Task
        What is still to come, the running step first.
    order : Order
    ordered : float
        The last order, and when it was given.
    step_started : float
        When the worker last had an outcome, as far as is known.
    step_seconds : float
        How long the step had run at the last report.
    due : float
        When the batch is expected to end.
    has_whole_job : bool
        Whether the running step began as its job did.
    """

    bundle: Bundle
    worker: str
    node: str
    threads: int
    bytes: float
    left: Sequence[Task]
    order: Order
    ordered: float
    step_started: float
    step_seconds: float
    due: float
    has_whole_job: bool
