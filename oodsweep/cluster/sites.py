"""Choose where to run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oodsweep._core.parsing import build, fold, table
from oodsweep.cluster.attached import Attached, Remote
from oodsweep.cluster.base import Gpus, Site, Timeout
from oodsweep.cluster.batch.commands import KINDS
from oodsweep.cluster.local import Local
from oodsweep.errors import InputError, unknown_name

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class _Limits:
    timeout: Timeout | None = None
    gpus: Gpus = 0


def choose_site(
    cluster: Any,
    *,
    client: "Client | str | None" = None,
    workers: int | None = None,
    local: bool = False,
    timeout: float | None = None,
    gpus: int | None = None,
) -> Site:
    """Pick a running cluster, this machine, or what a `[cluster]` table describes.

    Parameters
    ----------
    cluster : dict
        The `[cluster]` table. Its `timeout` holds wherever the run goes, and its `gpus` where the table's kind does.
    client : Client or str, optional
        A running cluster: its client, address or scheduler file.
    workers : int, optional
        Use so many cores of this machine.
    local : bool
        Use this machine.
    timeout, gpus : optional
        These replace the table's.
    """
    options = table(cluster, "[cluster]")
    local = local or workers is not None
    if local and client is not None:
        raise InputError("choose either a running cluster or this machine's workers, not both")
    given = {name: value for name, value in {"timeout": timeout, "gpus": gpus}.items() if value is not None}
    build(_Limits, given, "run")
    if not local and client is None:
        return _described(options | given)
    kept = ("timeout", "gpus") if _kind(options) == "local" else ("timeout",)
    limits = build(_Limits, {name: options[name] for name in kept if name in options} | given, "[cluster]")
    if client is None:
        return build(Local, {"workers": workers, "timeout": limits.timeout, "gpus": limits.gpus}, "run")
    if isinstance(client, str):
        return Remote(client, limits.timeout, limits.gpus)
    return Attached(client, limits.timeout, limits.gpus)


def _kind(options: dict[str, Any]) -> str:
    return fold(str(options.get("kind", "local")))


def _described(options: dict[str, Any]) -> Site:
    if "kind" not in options and options.keys() & {"queue", "jobs", "walltime"}:
        raise InputError('[cluster] does not name its batch scheduler; add a line such as kind = "slurm"')
    kind = _kind(options)
    if kind == "local":
        return build(Local, {name: value for name, value in options.items() if name != "kind"}, "[cluster]")
    if kind not in KINDS:
        raise unknown_name("kind of cluster", kind, ["local", *KINDS])
    from oodsweep.cluster.batch.site import Batch

    return build(Batch, options | {"kind": kind}, "[cluster]")
