"""The policy of a run: what goes to which worker and when, and which cell is to blame for a lost one."""

from oodsweep.sweep.scheduling.backlog import Bundle, Rank
from oodsweep.sweep.scheduling.flights import Flight
from oodsweep.sweep.scheduling.scheduler import Scheduler

__all__ = ["Bundle", "Flight", "Rank", "Scheduler"]
