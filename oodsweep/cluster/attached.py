"""A Dask cluster that someone else started, and that keeps running."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.cluster.pool import Capacity, Node, Pool, Site
from oodsweep.errors import RunError

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Attached(Site):
    """The cluster of a client."""

    client: "Client"

    def capacity(self) -> Capacity:
        nodes = _AttachedPool(self.client).nodes()
        return Capacity(
            max(1, sum(node.cores for node in nodes)),
            max((node.memory for node in nodes), default=math.inf),
            more_memory="raise the workers' memory_limit",
        )

    @contextmanager
    def start(self, folder: Path, tasks: int) -> Iterator[Pool]:
        yield _AttachedPool(self.client)


class _AttachedPool(Pool):
    def __init__(self, client: "Client") -> None:
        self.client = client
        self._nodes: list[Node] = []
        self._asked = -math.inf

    def nodes(self) -> list[Node]:
        if time.monotonic() - self._asked > 0.5:
            if self.client.status != "running":
                raise RunError("the connection to the Dask scheduler is closed")
            workers = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
            self._nodes = [
                Node(address, info["nthreads"], info["memory_limit"] or math.inf, (address,) * info["nthreads"])
                for address, info in workers.items()
            ]
            self._asked = time.monotonic()
        return self._nodes

    def note(self) -> str:
        return "" if self._nodes else "the cluster has no workers"
