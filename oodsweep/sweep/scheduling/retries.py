"""What becomes of cells whose worker is lost, or that take too long.

A cell fails only once it has been run alone, so that it cannot fail for another's fault.
"""

from collections.abc import Callable, Sequence

from oodsweep.cluster.base import Loss
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.scheduling.backlog import Backlog, Bundle, Rank
from oodsweep.sweep.scheduling.flights import Flight
from oodsweep.sweep.tasks import Task, count_cells

MOST_STRIKES = 3
PROBES = 16
_PIECES = 8  # into which suspects are cut; each round of narrowing costs a worker's restart


class Retries:
    """Puts cells back into the backlog, or fails them.

    Parameters
    ----------
    plan : Plan
    backlog : Backlog
    fail : callable
        Gets the task of a single cell, and why it has failed.

    Attributes
    ----------
    deaths : int
        How many workers have died.
    any_survived : bool
        Whether a worker has reported any outcome.
    """

    def __init__(self, plan: Plan, backlog: Backlog, fail: Callable[[Task, str], None]) -> None:
        self._capacity = plan.capacity
        self._timings = plan.timings
        self._maker = plan.timings.maker
        self._backlog = backlog
        self._fail = fail
        self._probed = False
        self._fatal_probes = 0
        self.deaths = 0
        self.any_survived = False

    @property
    def hopeless(self) -> bool:
        """Whether every cell has killed its worker, a sample from all over the grid included."""
        return self._fatal_probes == PROBES and not self.any_survived

    def lost(self, flight: Flight, loss: Loss) -> None:
        """Deal with a `flight` whose worker has gone, for the reason `loss`."""
        if loss is Loss.DIED:
            self._died(flight)
        elif loss is Loss.TIME_LIMIT:
            self._cut_off(flight)
        else:
            self._backlog.push(flight.bundle._replace(tasks=flight.left))

    def _died(self, flight: Flight) -> None:
        self.deaths += 1
        self._fatal_probes += flight.bundle.rank == Rank.PROBE
        strikes = flight.bundle.strikes + 1
        if count_cells(flight.left) > 1:
            self._narrow(flight.left)
        elif strikes < MOST_STRIKES:
            self._backlog.push(Bundle(flight.left, Rank.URGENT, strikes))
        else:
            self._fail(flight.left[0], f"its worker died {strikes} times: a crash, or more memory than it may have")
            if not self.any_survived and not self._probed and self._backlog.cells > 2 * PROBES:
                self._probed = True
                self._backlog.probe(PROBES)

    def _narrow(self, suspects: Sequence[Task]) -> None:
        pieces = self._timings.spread(suspects, _PIECES)
        if len(pieces) == 1:
            cells = count_cells(suspects)
            pieces = self._maker.cut(suspects, [cells * share // _PIECES for share in range(1, _PIECES)])
        for piece in pieces:
            self._backlog.push(Bundle(piece, Rank.URGENT, strikes=1))

    def _cut_off(self, flight: Flight) -> None:
        step = self._set_apart_step(flight)
        if not flight.has_whole_job:
            self._backlog.push(Bundle([step], Rank.URGENT, flight.bundle.strikes, needs_whole_job=True))
        elif count_cells(flight.left) == 1 and flight.bundle.needs_whole_job:  # the first cut may be a node's bad day
            self._fail(step, f"it takes longer than a whole job; {self._capacity.more_time}")
        else:
            for cell in self._maker.cells([step]):
                self._backlog.push(Bundle([cell], Rank.URGENT, needs_whole_job=True))

    def timed_out(self, flight: Flight, *, reported: bool) -> None:
        """Deal with a `flight` that is past the timeout: as its worker has `reported`, or else by its silence."""
        reason = f"it timed out after {self._capacity.timeout:g} s"
        if reported:
            step = self._set_apart_step(flight)
            if len(step.members) == 1:
                self._fail(step, reason)
            else:
                self._narrow([step])
        elif count_cells(flight.left) > 1:
            self._narrow(flight.left)
        elif flight.bundle.strikes:
            self._fail(flight.left[0], reason)
        else:  # the silence may be the worker's fault
            self._backlog.push(Bundle(flight.left, Rank.URGENT, strikes=1))

    def _set_apart_step(self, flight: Flight) -> Task:
        """Return the step that was running, and put the cells behind it back as they were."""
        step = self._maker.first_step(flight.left[0])
        for rest in self._maker.cut(flight.left, [len(step.members)])[1:]:
            self._backlog.push(Bundle(rest, flight.bundle.rank))
        return step
