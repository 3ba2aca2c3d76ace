"""The worker's side of a run: compute a batch of tasks."""

import pickle
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from oodsweep._core.digests import own_code
from oodsweep.errors import UndefinedError
from oodsweep.results.store.blocks import Computed, Status
from oodsweep.results.store.schema import Schema
from oodsweep.sweep.experiment import Experiment


class Result(NamedTuple):
    """The cells of a task that were reached."""

    members: tuple[int, ...]
    computed: Computed


class RefusedError(Exception):
    """This worker would put other numbers under the same keys."""


def _refuse_differences(expected: dict[str, Any], found: dict[str, Any]) -> None:
    for name, value in expected.items():
        if found.get(name) != value:
            raise RefusedError(f"its {name} is {found.get(name) or 'missing'}, but the driver's is {value}")


@lru_cache(maxsize=1)
def _unpack(shared: bytes) -> tuple[Experiment, list[Any], ThreadpoolController]:
    experiment, members, environment = pickle.loads(shared)
    for module in experiment.preload:
        __import__(module)
    _refuse_differences(environment, experiment.environment())
    return experiment, members, ThreadpoolController()


def run_batch(code: str, shared: bytes, batch: bytes, threads: int, patience: float, deadline: float) -> list[Result]:
    """Compute tasks in order, and return early rather than hold results back.

    No further task starts after `patience` seconds, and no further cell of a task after `deadline` seconds.
    """
    _refuse_differences({"version of oodsweep": code}, {"version of oodsweep": own_code()})
    experiment, members, pools = _unpack(shared)
    results, start = [], time.perf_counter()
    with pools.limit(limits=threads):
        for group, chosen in pickle.loads(batch):
            results.append(run_task(experiment, group, chosen, members, start + deadline))
            if time.perf_counter() - start > min(patience, deadline):
                break
    return results


def run_task(experiment: Experiment, group: Any, chosen: Sequence[int], members: list[Any], stop_at: float) -> Result:
    """Compute some members of a group."""
    start = time.perf_counter()
    schema = Schema.of(experiment.variables, experiment.coords | (experiment.own_coords(group) or {}))
    numbers = np.full((len(chosen), schema.width), np.nan, "<f8")
    statuses = np.full(len(chosen), Status.PENDING, np.uint8)
    reasons: dict[int, str] = {}

    def record_error(positions: Any, error: BaseException) -> None:
        undefined = isinstance(error, UndefinedError)
        statuses[positions] = Status.UNDEFINED if undefined else Status.FAILED
        reasons.update(
            dict.fromkeys(positions, str(error) if undefined else "".join(traceback.format_exception(error)))
        )

    try:
        for positions, outcome, *_ in experiment.compute(group, [members[i] for i in chosen]):
            if isinstance(outcome, BaseException):
                record_error(list(positions), outcome)
            else:
                numbers[positions], statuses[positions] = schema.pack(outcome, len(positions)), Status.DONE
            if time.perf_counter() > stop_at:
                break
        else:
            if Status.PENDING in statuses:
                raise RuntimeError(f"the experiment {experiment.name} gave no outcome for this cell")
    except (Exception, SystemExit) as error:
        record_error(np.flatnonzero(statuses == Status.PENDING).tolist(), error)
    reached = np.flatnonzero(statuses != Status.PENDING).tolist()
    by_reason = defaultdict(list)
    for place, position in enumerate(reached):
        if position in reasons:
            by_reason[reasons[position]].append(place)
    seconds = np.full(len(reached), (time.perf_counter() - start) / max(1, len(reached)), "<f8")
    computed = Computed(statuses[reached].tobytes(), seconds.tobytes(), numbers[reached].tobytes(), dict(by_reason))
    return Result(tuple(chosen[i] for i in reached), computed)
