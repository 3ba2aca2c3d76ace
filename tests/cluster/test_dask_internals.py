"""Each of these fails when Dask changes something that `oodsweep.cluster.dask_internals` relies on."""

import inspect
import logging
import operator
import os
import socket
from contextlib import closing
from pathlib import Path

import dask
import distributed.utils
import pytest
from distributed import Client, LocalCluster
from running import PATIENCE, wait_for

import oodsweep
from oodsweep.cluster import dask_internals
from oodsweep.cluster.local import Local
from oodsweep.cluster.private import DASK_CONFIG


def test_a_call_returns_a_result_or_raises_and_leaves_nothing_behind(threads):
    ((worker, (count, memory)),) = dask_internals.worker_limits(threads).items()
    assert (count, memory) == (2, threads.cluster.workers[0].memory_manager.memory_limit)
    assert dask_internals.worker_names(threads.cluster) == {worker: "0"}
    assert dask_internals.call_on_worker(threads, worker, len, bytes(11_000_000)).result(PATIENCE) == 11_000_000
    with pytest.raises(ZeroDivisionError):
        dask_internals.call_on_worker(threads, worker, operator.truediv, 1, 0).result(PATIENCE)
    assert dask_internals.call_on_worker(threads, "tcp://127.0.0.1:1", abs, -1).cancel()
    assert dask_internals.call_beside_tasks(threads, worker, abs, -1).result(PATIENCE) == 1
    wait_for(lambda: not threads.cluster.scheduler.tasks)


def test_a_direct_call_returns_or_raises_and_tells_a_death_from_an_error(tmp_path):
    with Local(workers=1).start(tmp_path, 1) as running, closing(dask_internals.DirectCalls(running.client)) as direct:
        (worker,) = wait_for(lambda: running.nodes()[0].workers)
        assert direct.call(worker, bytes, bytes(11_000_000)).result(PATIENCE) == bytes(11_000_000)
        with pytest.raises(FileNotFoundError):
            direct.call(worker, os.stat, tmp_path / "nothing").result(PATIENCE)
        with pytest.raises(ConnectionError):
            direct.call(worker, os._exit, 1).result(PATIENCE)
        direct.forget(worker)
        wait_for(lambda: running.nodes()[0].workers not in [(), (worker,)])


def test_a_nanny_knows_its_worker_and_can_be_told_to_start_no_other(tmp_path):
    with Local(workers=1).start(tmp_path, 1) as running:
        client = running.client
        (worker,) = wait_for(lambda: running.nodes()[0].workers)
        pid = dask_internals.call_on_worker(client, worker, os.getpid).result(PATIENCE)
        ask = dask_internals.call_beside_tasks(
            client, worker, lambda dask_worker: dask_internals.worker_pid(dask_worker), nanny=True
        )
        assert ask.result(PATIENCE) == pid
        (nanny,) = client.cluster.workers.values()
        assert wait_for(lambda: dask_internals.retire_nannies(client.cluster)) == [pid]
        os.kill(pid, 9)
        wait_for(lambda: nanny.status.name == "closed")
        wait_for(lambda: running.nodes()[0].workers not in [(), (worker,)])  # which replaces closed nannies


def test_the_http_port_closes():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, processes=False, **options) as cluster, Client(cluster) as client:
        address = ("127.0.0.1", cluster.scheduler.http_server.port)
        socket.create_connection(address).close()
        client.run_on_scheduler(lambda dask_scheduler: dask_internals.close_http(dask_scheduler))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)


def test_dask_still_heeds_the_flag_that_keeps_the_fork_servers_modules():
    assert "not _forkserver_preload_set" in inspect.getsource(distributed.utils.get_mp_context)


def test_dasks_log_can_be_silenced(monkeypatch):
    screen = logging.StreamHandler()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [screen])
    with dask_internals.silenced():
        assert screen.level == logging.CRITICAL
    assert screen.level == logging.NOTSET


@pytest.mark.parametrize("name", [*DASK_CONFIG, "distributed.admin.large-graph-warning-threshold"])
def test_dask_knows_the_setting(name):
    assert dask.config.get(name, "unknown") != "unknown"


def test_no_other_module_reaches_into_dask():
    names = ("scheduler.workers", "distributed.core", "http_server", "client._", "client.scheduler.", "silence_logging")
    files = [file for file in Path(oodsweep.__file__).parent.rglob("*.py") if file.name != "dask_internals.py"]
    assert not [(file.name, name) for file in files for name in names if name in file.read_text(encoding="utf-8")]
