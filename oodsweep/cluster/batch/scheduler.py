"""The Dask scheduler that batch jobs connect to, inside the driver's process and behind mutual TLS."""

import json
import logging
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import dask
from distributed import Client, LocalCluster, Security
from distributed.utils import get_ip_interface

from oodsweep.cluster.batch.queue import KEYS_PREFIX
from oodsweep.cluster.dask_internals import close_http, silenced
from oodsweep.cluster.limits import raise_open_file_limit
from oodsweep.cluster.private import DASK_CONFIG
from oodsweep.errors import InputError


class Endpoint(NamedTuple):
    """A running scheduler.

    Parameters
    ----------
    client : Client
    address : str
        As other nodes know it.
    config : Path
        A Dask configuration file that admits a worker.
    """

    client: Client
    address: str
    config: Path


@contextmanager
def private_scheduler(folder: Path, interface: str | None) -> Iterator[Endpoint]:
    """Run a scheduler on an `interface`, with new keys in a part of `folder` that only the user can read."""
    raise_open_file_limit()
    bound, announced = _hosts(interface)
    security = Security.temporary()
    with ExitStack() as stack:
        stack.enter_context(silenced())
        keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=KEYS_PREFIX, dir=folder))
        config = _write_config(Path(keys), security)
        stack.enter_context(dask.config.set(DASK_CONFIG))
        cluster = LocalCluster(
            n_workers=0,
            security=security,
            host=bound,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL + 1,
        )
        stack.enter_context(cluster)
        close_http(cluster.scheduler)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        yield Endpoint(client, f"tls://{announced}:{cluster.scheduler.port}", config)


def _hosts(interface: str | None) -> tuple[str, str]:
    """Choose the address to listen on, and the one to give to the workers."""
    if interface:
        try:
            address = get_ip_interface(interface)
        except ValueError as error:
            raise InputError(f"{error}. Set scheduler_interface in [cluster] to one of this machine's") from None
        return address, address
    # Compute nodes resolve a login node's name to the address that they can reach, which its default route may not be.
    name = socket.gethostname()
    with suppress(OSError):
        if socket.gethostbyname(name) == "127.0.0.1":  # a cluster of one machine
            return "127.0.0.1", "127.0.0.1"
    return "0.0.0.0", name


def _write_config(keys: Path, security: Security) -> Path:
    settings = DASK_CONFIG | {
        "distributed.comm.require-encryption": True,
        "distributed.worker.multiprocessing-method": "forkserver",  # imports once a job, not once a core
    }
    pems = security.get_tls_config_for_role("worker")
    for name, text in {"ca-file": pems["ca_file"], "worker.cert": pems["cert"], "worker.key": pems["key"]}.items():
        file = keys / f"{name}.pem"
        file.touch(0o600)
        file.write_text(text)
        settings[f"distributed.comm.tls.{name}"] = str(file)
    nested: dict[str, object] = {}
    dask.config.set(settings, config=nested)
    config = keys / "dask.json"
    config.write_text(json.dumps(nested, ensure_ascii=False), encoding="utf-8")
    return config
