"""The functions that the driver calls on a worker, and what the worker keeps between them."""

import importlib
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController

from oodsweep._core.digests import own_code
from oodsweep.cluster.gpus import GpuSeat, take_seat
from oodsweep.plugins import Plugin
from oodsweep.results.store.schema import Schema
from oodsweep.sweep.experiment import Experiment
from oodsweep.sweep.messages import Order, Report
from oodsweep.sweep.worker.batch import Batch, call_in_cells_thread
from oodsweep.sweep.worker.parcels import Parcel, UnknownRunError, unpack
from oodsweep.sweep.worker.process import batch_settings
from oodsweep.sweep.worker.worksheet import Worksheet


class RefusedError(Exception):
    """This worker would put other numbers under the same keys."""


@dataclass
class _Run:
    """What a worker keeps of a run between batches."""

    experiment: Experiment
    plugins: dict[int, Plugin]
    pools: ThreadpoolController
    device: str | None
    schema: Schema
    batches: dict[int, Batch] = field(default_factory=dict)

    def schema_of(self, group: Any) -> Schema:
        own_coords = self.experiment.own_coords(group)
        if own_coords is None:
            return self.schema
        return Schema.of(self.experiment.variables, self.experiment.coords | own_coords)


_runs: dict[str, _Run] = {}


def _refuse_differences(expected: dict[str, Any], found: dict[str, Any]) -> None:
    for name, value in expected.items():
        if found.get(name) != value:
            raise RefusedError(f"its {name} is {found.get(name) or 'missing'}, but the driver's is {value}")


def join_run(run: str, code: str, parcel: Parcel, seat: GpuSeat | None, has_timeout: bool) -> None:
    """Get ready for a run's batches, or refuse them.

    Parameters
    ----------
    run : str
        Its unique name.
    code : str
        The driver's `own_code`.
    parcel : Parcel
        The experiment, and its environment in the driver.
    seat : GpuSeat or None
        This worker's place at a GPU, if the run uses any.
    has_timeout : bool
        If so, the plug-ins are loaded now. A slow import would otherwise fail the first cell of every worker.
    """
    _refuse_differences({"version of oodsweep": code}, {"version of oodsweep": own_code()})
    plugins: dict[int, Plugin] = {}
    experiment, environment = unpack(parcel, plugins)
    for module in experiment.preload:
        importlib.import_module(module)
    _refuse_differences(environment, experiment.environment())
    if has_timeout:
        call_in_cells_thread(partial(_load, list(plugins.values())))
    batches = _runs[run].batches if run in _runs else {}
    for name, other in list(_runs.items()):  # what earlier runs have left on a cluster that keeps running
        if all(batch.is_over for batch in list(other.batches.values())) and name != run:
            _runs.pop(name, None)
    warnings.filterwarnings("default", append=True)  # changes nothing, but has those of earlier runs shown again
    schema = Schema.of(experiment.variables, experiment.coords)
    device = take_seat(seat) if seat else None
    _runs[run] = _Run(experiment, plugins, ThreadpoolController(), device, schema, batches)


def _load(plugins: list[Plugin]) -> None:
    for plugin in plugins:
        with suppress(BaseException):  # its cells will meet the error again, and fail with it
            plugin.load()


def start_batch(run: str, number: int, parcel: Parcel, threads: int, interval: float, order: Order) -> Report:
    """Start on a batch, and report.

    Parameters
    ----------
    run : str
    number : int
        Names the batch within the run.
    parcel : Parcel
        Its assignments.
    threads : int
        How many cores it may use.
    interval : float
        The seconds for which it may hold a result back.
    order : Order
    """
    kept = _find(run)
    sheets = [
        Worksheet(index, kept.experiment, kept.schema_of(assignment.group), assignment)
        for index, assignment in enumerate(unpack(parcel, kept.plugins))
    ]
    kept.batches[number] = Batch(sheets, partial(batch_settings, kept.pools, threads, kept.device), interval)
    return continue_batch(run, number, order)


def continue_batch(run: str, number: int, order: Order) -> Report:
    """Pass an `order` to the batch of that `number` in a `run`, and report."""
    batches = _find(run).batches
    if number not in batches:
        raise UnknownRunError
    report = batches[number].answer(order)
    if not report.left:
        batches.pop(number, None)
    return report


def stop_batch(run: str, number: int) -> None:
    """Drop the batch of that `number` in a `run`. A cell that is running goes on, since no thread can be killed."""
    batch = _runs[run].batches.pop(number, None) if run in _runs else None
    if batch:
        batch.stop()


def _find(run: str) -> _Run:
    if run not in _runs:
        raise UnknownRunError
    return _runs[run]
