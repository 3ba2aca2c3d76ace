"""Choose where to run."""

from typing import TYPE_CHECKING, Any

from oodsweep.cluster.attached import Attached
from oodsweep.cluster.local import Local
from oodsweep.cluster.pool import Site
from oodsweep.errors import unknown_name
from oodsweep.labels import build, fold, table

if TYPE_CHECKING:
    from distributed import Client


def choose_site(
    cluster: Any, *, client: "Client | None" = None, workers: int | None = None, local: bool = False
) -> Site:
    """Pick a client's cluster, this machine, or what a `[cluster]` table describes, in that order."""
    if client is not None:
        return Attached(client)
    if local or workers is not None:
        return build(Local, {"workers": workers}, "run")
    options = table(cluster, "[cluster]")
    kind = fold(str(options.pop("kind", "local")))
    if kind != "local":
        raise unknown_name("kind of cluster", kind, ["local"])
    return build(Local, options, "[cluster]")
