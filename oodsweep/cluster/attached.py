"""A Dask cluster that someone else started, and that keeps running."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from oodsweep.cluster.base import Capacity, Gpus, Node, RunningCluster, Site, Timeout
from oodsweep.cluster.dask_internals import worker_limits
from oodsweep.errors import InputError, RunError

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Attached(Site):
    """The cluster of a `client`. `timeout` and `gpus` are as in a `Capacity`."""

    client: "Client"
    timeout: Timeout | None = None
    gpus: Gpus = 0

    def capacity(self) -> Capacity:
        nodes = _RunningAttached(self.client).nodes()
        return Capacity(
            max(1, sum(node.cores for node in nodes)),
            max((node.memory for node in nodes), default=math.inf),
            more_memory="raise the workers' memory_limit",
            timeout=self.timeout,
            gpus=self.gpus,
        )

    @contextmanager
    def start(self, folder: Path, tasks: int) -> Iterator[RunningCluster]:
        yield _RunningAttached(self.client)


@dataclass(frozen=True)
class Remote(Site):
    """A cluster to connect to. Dask's own configuration supplies any certificates.

    Parameters
    ----------
    scheduler : str
        Its address, or its scheduler file.
    timeout : float, optional
    gpus : int
        As in a `Capacity`.
    """

    scheduler: str
    timeout: Timeout | None = None
    gpus: Gpus = 0

    def capacity(self) -> Capacity:
        with self._connect() as client:
            return Attached(client, self.timeout, self.gpus).capacity()

    @contextmanager
    def start(self, folder: Path, tasks: int) -> Iterator[RunningCluster]:
        with self._connect() as client:
            yield _RunningAttached(client)

    @contextmanager
    def _connect(self) -> Iterator["Client"]:
        from distributed import Client

        address = self.scheduler
        try:
            if "://" not in address and not address.rpartition(":")[2].isdigit():
                address = json.loads(Path(address).read_bytes())["address"]  # Dask would wait for ever for the file
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{address} is neither an address nor a Dask scheduler file ({error})") from None
        # In two steps, since a client that failed to connect hangs the interpreter's exit unless it is closed.
        client = Client.__new__(Client)
        with closing(client):
            try:
                Client.__init__(client, address, set_as_default=False)
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise RunError(f"cannot connect to the Dask scheduler at {address}: {error}") from None
            yield client


class _RunningAttached(RunningCluster):
    owns_workers = False

    def __init__(self, client: "Client") -> None:
        self.client = client
        self._nodes: list[Node] = []
        self._asked = -math.inf

    def nodes(self) -> list[Node]:
        if time.monotonic() - self._asked > 0.5:
            if self.client.status != "running":
                raise RunError("the connection to the Dask scheduler is closed")
            self._nodes = [
                Node(address, threads, memory or math.inf, (address,) * threads, machine=urlsplit(address).hostname)
                for address, (threads, memory) in worker_limits(self.client).items()
            ]
            self._asked = time.monotonic()
        return self._nodes

    def note(self) -> str:
        return "" if self._nodes else "the cluster has no workers"
