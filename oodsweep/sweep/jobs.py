"""The driver and the batch jobs of a run folder, from outside: list them, clear up after them, stop them."""

import logging
from contextlib import suppress
from typing import Any

from oodsweep._core.atomic import remove
from oodsweep.cluster.batch.queue import DRIVER_LOG, KEYS_PREFIX, ROLES, Queue, log_file, log_tail, slurm_job_is_over
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.lock import RunLock, dismiss

logger = logging.getLogger("oodsweep")


def refuse_queued_driver(folder: RunFolder) -> None:
    """Stop if a driver job is waiting or running. Should the queue not answer, the lock still keeps drivers apart."""
    with suppress(RunError):
        if (queue := Queue.used_by(folder.path)) and (jobs := queue.live("driver")):
            raise InputError(
                f"{folder.path} is in use by another driver (job {jobs[0].id}, {jobs[0].state.lower()});"
                f" wait for it, or stop it with `oodsweep cancel {folder.path}`"
            )


def clear_leftovers(folder: RunFolder) -> None:
    """End the worker jobs, and delete the keys, that a killed driver left. The caller holds the lock."""
    try:
        if ids := _clear_workers(folder):
            logger.info("Cancelled the jobs of an earlier driver: %s", ", ".join(sorted(ids)))
    except RunError as error:
        logger.warning("Could not look for the jobs of an earlier driver: %s", error)


def _clear_workers(folder: RunFolder) -> set[str]:
    for keys in folder.path.glob(f"{KEYS_PREFIX}*"):
        remove(keys)
    return queue.clear("worker") if (queue := Queue.used_by(folder.path)) else set()


def describe_jobs(folder: RunFolder) -> dict[str, Any]:
    """List a run's jobs in JSON values, as None if the queue does not answer, and say how a driver job last ended."""
    found: dict[str, Any] = {"jobs": [], "queue_error": None, "driver_log": None}
    try:
        jobs = queue.live(*ROLES) if (queue := Queue.used_by(folder.path)) else []
        found["jobs"] = [{name: getattr(job, name) for name in ("id", "role", "state", "reason")} for job in jobs]
    except RunError as error:
        found |= {"jobs": None, "queue_error": str(error)}
    if folder.order.exists():
        found["driver_log"] = log_tail(log_file(folder.path, DRIVER_LOG)) or None
    return found


def cancel_run(folder: RunFolder) -> tuple[dict[str, Any] | None, set[str]]:
    """Stop a run; return the lock of the driver process that was stopped, and the ids of the cancelled jobs."""
    if not folder.memo.exists() and not folder.lock.exists():
        raise InputError(f"{folder.path} is not a run folder: it has no memo.sqlite")
    ids: set[str] = set()
    if queue := Queue.used_by(folder.path):  # the driver first, or it would replace the workers
        ids = {job.id for job in queue.live(*ROLES)} | queue.clear("driver")
    with suppress(InputError), RunLock(folder.lock, slurm_job_is_over):  # clears the lock of a driver that was killed
        pass
    return dismiss(folder.lock), ids | _clear_workers(folder)
