"""The worker's side of a run: compute batches of tasks, and report on them while they run."""

from oodsweep.sweep.worker.calls import RefusedError, continue_batch, join_run, start_batch, stop_batch
from oodsweep.sweep.worker.parcels import Packer, Parcel, UnknownRunError

__all__ = [
    "Packer",
    "Parcel",
    "RefusedError",
    "UnknownRunError",
    "continue_batch",
    "join_run",
    "start_batch",
    "stop_batch",
]
