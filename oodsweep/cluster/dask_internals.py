"""Everything that oodsweep does with Dask beyond its public interface.

`tests/cluster/test_dask_internals.py` fails when Dask changes one of these. Dask is imported on use, as it is slow to.
"""

import asyncio
import pickle
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from distributed import Client, LocalCluster, Nanny, Scheduler, Worker

T = TypeVar("T")


def worker_names(cluster: "LocalCluster") -> dict[str, str]:
    """Return the name of each worker by its address, straight from the scheduler of a `cluster` in this process."""
    return {address: str(worker.name) for address, worker in cluster.scheduler.workers.copy().items()}


def worker_limits(client: "Client") -> dict[str, tuple[int, int]]:
    """Return the threads and the bytes (0 for no limit) of each worker of any `client`, by its address."""
    workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"]
    return {address: (info["nthreads"], info["memory_limit"] or 0) for address, info in workers.items()}


def close_http(server: "Scheduler | Worker") -> None:
    """Close the HTTP port that Dask opens for a `server` even when there is no dashboard."""
    server.http_server.stop()
    server.services.pop("dashboard", None)


def silenced() -> AbstractContextManager[None]:
    """Keep Dask's log off the screen."""
    from distributed.utils import silence_logging_cmgr

    return silence_logging_cmgr("CRITICAL")


def keep_forkserver_preload() -> None:
    """Stop Dask from importing pandas and more, in order to replace the fork server's modules with its own choice."""
    import distributed.utils

    distributed.utils._forkserver_preload_set = True


def retire_nannies(cluster: "LocalCluster") -> list[int]:
    """Tell the nannies of a `cluster` not to restart their workers, and return the workers' process ids."""
    from distributed.core import Status

    running = [nanny for nanny in list(cluster.workers.values()) if nanny.status == Status.running]
    for nanny in running:
        nanny.close_gracefully(reason="oodsweep")
    return [pid for pid in map(worker_pid, running) if pid]


def replace_closed_nannies(cluster: "LocalCluster") -> None:
    """Start a nanny for each of a `cluster` that has given up, as one does if its first worker dies very young."""
    from distributed.core import Status

    closed = [name for name, nanny in list(cluster.workers.items()) if nanny.status in (Status.closed, Status.failed)]
    for name in closed:
        del cluster.workers[name]
    if closed:
        cluster.scale(len(cluster.worker_spec))


def worker_pid(nanny: "Nanny") -> int | None:
    """Return the process id of the worker of a `nanny`, if it has one."""
    return nanny.pid


def call_on_worker(client: "Client", worker: str, function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """Run a function as a task on one worker.

    Dask's own futures fetch several results in one request, so a frozen worker would hold up those of the others.

    Parameters
    ----------
    client : Client
    worker : str
        Its address.
    function : callable
    *arguments
        These may be large.

    Returns
    -------
    Future
        If the worker is lost, it ends with a `ConnectionError` or not at all. It can be cancelled at any time.
    """
    import dask
    from distributed import KilledWorker

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        task: Any = client.submit(function, *arguments, workers=[worker], pure=False)

    async def result() -> T:
        try:
            await task._state.wait()
            if task.status in ("error", "cancelled"):
                await task
            response = await client.scheduler.gather(keys=[task.key])
        except KilledWorker as error:
            raise ConnectionError(f"{worker} has died") from error
        finally:
            task.release()
        if response["status"] != "OK":
            raise ConnectionError(f"{worker} has gone with its result")
        return response["data"][task.key]

    return _in_background(client, result())


def call_beside_tasks(
    client: "Client", worker: str, function: Callable[..., T], *arguments: Any, nanny: bool = False
) -> "Future[T]":
    """Run a quick function at once, without waiting for a thread. The parameters are those of `call_on_worker`.

    With `nanny`, it runs in the worker's nanny. If it has a parameter `dask_worker`, that gets the worker or the nanny.
    """

    async def result() -> T:
        answers = await client._run(function, *arguments, workers=[worker], nanny=nanny)
        return answers[worker]

    return _in_background(client, result())


class DirectCalls:
    """Calls that go straight to workers, at a fraction of a task's cost to the driver and the scheduler.

    Parameters
    ----------
    client : Client
        Of a cluster whose workers `accept_direct_calls`. Its certificate admits the calls.
    """

    def __init__(self, client: "Client") -> None:
        from distributed.core import ConnectionPool

        self._client = client
        self._pool = ConnectionPool(limit=2**30, connection_args=client.connection_args)
        client.sync(self._pool.start)

    def call(self, worker: str, function: Callable[..., T], *arguments: Any) -> "Future[T]":
        """Have a `worker` call a `function` with some `arguments`; return what `call_on_worker` would."""
        from distributed.protocol import to_serialize

        request = to_serialize(pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL))

        async def result() -> T:
            try:
                response = await self._pool(worker).oodsweep_call(request=request)
            except Exception as error:  # also from a worker that is closing; the function's own come in the answer
                raise ConnectionError(f"{worker} has gone") from error
            value, raised = pickle.loads(response["answer"])
            if raised:
                raise value
            return value

        return _in_background(self._client, result())

    def forget(self, worker: str) -> None:
        """Close the connections to a `worker` that has gone."""
        _loop(self._client).call_soon_threadsafe(self._pool.remove, worker)

    def close(self) -> None:
        """Close all connections."""

        async def close() -> None:
            give_up = time.monotonic() + 2
            while self._pool._connecting and time.monotonic() < give_up:  # a cancelled handshake leaks its socket
                await asyncio.sleep(0.01)
            await self._pool.close()

        self._client.sync(close)


def accept_direct_calls(worker: "Worker") -> None:
    """Let a `worker` answer `DirectCalls`."""
    import cloudpickle
    from distributed.protocol import to_serialize

    def answer(request: bytes) -> bytes:
        try:
            function, arguments = pickle.loads(request)
            return pickle.dumps((function(*arguments), False), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return cloudpickle.dumps((error, True))

    async def handle(request: bytes) -> dict[str, Any]:
        return {"answer": to_serialize(await asyncio.wrap_future(worker.executor.submit(answer, request)))}

    worker.handlers["oodsweep_call"] = handle


def _in_background(client: "Client", coroutine: Coroutine[Any, Any, T]) -> "Future[T]":
    return asyncio.run_coroutine_threadsafe(coroutine, _loop(client))


def _loop(client: Any) -> asyncio.AbstractEventLoop:
    return client.loop.asyncio_loop
