"""Share a machine's GPUs out among its workers."""

import math
from typing import NamedTuple

from oodsweep._core.devices import require_device

WORKER_BYTES = 2e9  # on a device: the search's tiles, and CUDA's own context


class GpuSeat(NamedTuple):
    """The `devices` of a worker's machine, and its `rank` among the workers there, counted from 0."""

    devices: tuple[str, ...]
    rank: int


def device_names(count: int) -> tuple[str, ...]:
    """Return torch's names for so many GPUs, in `count`."""
    return tuple(f"cuda:{index}" for index in range(count))


def take_seat(seat: GpuSeat) -> str | None:
    """Return the device for the worker with this `seat`, or None if they are full and it is to use its core.

    Raises `InputError` if any of the devices is missing.
    """
    for device in seat.devices:
        require_device(device)
    ahead, index = divmod(seat.rank, len(seat.devices))
    device = seat.devices[index]
    return device if ahead == 0 or (ahead + 1) * WORKER_BYTES <= device_bytes(device) else None


def device_bytes(device: str) -> float:
    """Return the memory of a `device`."""
    import torch

    return torch.cuda.get_device_properties(device).total_memory if device.startswith("cuda") else math.inf
