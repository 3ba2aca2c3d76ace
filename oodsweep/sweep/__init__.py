"""The engine: from a study to its cells, their tasks and the workers. It knows nothing of what a cell computes."""

from oodsweep.sweep.experiment import Cost, Experiment, Outcome, Resolved

__all__ = ["Cost", "Experiment", "Outcome", "Resolved"]
