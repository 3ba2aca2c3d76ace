"""The driver and the batch jobs of a run folder, from outside: list them, clear up after them, stop them."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple

from oodsweep._core.atomic import remove
from oodsweep.cluster.batch.logs import DRIVER_LOG, log_file, log_tail
from oodsweep.cluster.batch.queue import KEYS_PREFIX, ROLES, Queue, slurm_job_is_over
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.lock import RunLock, dismiss

logger = logging.getLogger("oodsweep")


def refuse_queued_driver(folder: RunFolder) -> None:
    """Stop if a `folder` has a driver job. Should the queue not answer, the lock still keeps drivers apart."""
    queue = Queue.used_by(folder.path)
    jobs = []
    with suppress(RunError):
        jobs = queue.live("driver") if queue else []
    if jobs:
        raise InputError(
            f"{folder.path} is in use by another driver (job {jobs[0].id}, {jobs[0].state.lower()});"
            f" wait for it, or stop it with `oodsweep cancel {folder.path}`"
        )


def clear_leftovers(folder: RunFolder) -> None:
    """End the worker jobs, and delete the keys, that a killed driver left in a `folder` whose lock the caller holds."""
    try:
        ids = _clear_workers(folder)
    except RunError as error:
        logger.warning("Could not look for the jobs of an earlier driver: %s", error)
        return
    if ids:
        logger.info("Cancelled the jobs of an earlier driver: %s", ", ".join(sorted(ids)))


def _clear_workers(folder: RunFolder) -> set[str]:
    for keys in folder.path.glob(f"{KEYS_PREFIX}*"):
        remove(keys)
    queue = Queue.used_by(folder.path)
    return queue.clear("worker") if queue else set()


def describe_jobs(folder: RunFolder) -> dict[str, Any]:
    """List a `folder`'s jobs in JSON values, as None if the queue does not answer, and say how a driver job ended."""
    found: dict[str, Any] = {"jobs": [], "queue_error": None, "driver_log": None}
    queue = Queue.used_by(folder.path)
    try:
        for job in queue.live(*ROLES) if queue else []:
            found["jobs"].append({"id": job.id, "role": job.role, "state": job.state, "reason": job.reason})
    except RunError as error:
        found |= {"jobs": None, "queue_error": str(error)}
    if folder.order.exists():
        found["driver_log"] = log_tail(log_file(folder.path, DRIVER_LOG)) or None
    return found


class Cancelled(NamedTuple):
    """What `cancel_run` has done.

    Parameters
    ----------
    driver : dict or None
        The lock's record of the process that was stopped.
    jobs : set of str
        The ids of the cancelled jobs.
    queue_error : RunError or None
        Why some jobs may be left.
    """

    driver: dict[str, Any] | None
    jobs: set[str]
    queue_error: RunError | None


def cancel_run(folder: RunFolder) -> Cancelled:
    """Stop the run in a `folder`. Its driver stops even if the batch scheduler does not answer."""
    if not folder.memo.exists() and not folder.lock.exists():
        raise InputError(f"{folder.path} is not a run folder: it has no memo.sqlite")
    ids: set[str] = set()
    queue_error = None
    queue = Queue.used_by(folder.path)
    if queue:
        try:
            ids = {job.id for job in queue.live(*ROLES)}
            ids |= queue.clear("driver")  # first, or it would replace the workers
        except RunError as error:
            queue_error = error
    with suppress(InputError), RunLock(folder.lock, slurm_job_is_over):  # clears the lock of a driver that was killed
        pass
    driver = dismiss(folder.lock)
    try:
        ids |= _clear_workers(folder)
    except RunError as error:
        queue_error = error
    return Cancelled(driver, ids, queue_error)
