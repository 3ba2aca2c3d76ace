"""Choose where to run."""

from typing import TYPE_CHECKING, Any

from oodsweep._core.parsing import build, fold, table
from oodsweep.cluster.attached import Attached, Remote
from oodsweep.cluster.base import Site
from oodsweep.cluster.batch.queue import KINDS
from oodsweep.cluster.local import Local
from oodsweep.errors import InputError, unknown_name

if TYPE_CHECKING:
    from distributed import Client


def choose_site(
    cluster: Any, *, client: "Client | str | None" = None, workers: int | None = None, local: bool = False
) -> Site:
    """Pick a running cluster (a client or its scheduler), this machine, or what a `[cluster]` table describes."""
    local = local or workers is not None
    if client is not None:
        if local:
            raise InputError("choose either a running cluster or this machine's workers, not both")
        return Remote(client) if isinstance(client, str) else Attached(client)
    if local:
        return build(Local, {"workers": workers}, "run")
    options = table(cluster, "[cluster]")
    if "kind" not in options and options.keys() & {"queue", "jobs", "walltime"}:
        raise InputError('[cluster] does not name its batch scheduler; add a line such as kind = "slurm"')
    kind = fold(str(options.pop("kind", "local")))
    if kind == "local":
        return build(Local, options, "[cluster]")
    if kind not in KINDS:
        raise unknown_name("kind of cluster", kind, ["local", *KINDS])
    from oodsweep.cluster.batch.site import Batch

    return build(Batch, options | {"kind": kind}, "[cluster]")
