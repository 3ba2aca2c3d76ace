"""The driver's side of a run: talk to the workers, store what they find, and tell how it is going."""

from oodsweep.sweep.runner.loop import Runner
from oodsweep.sweep.runner.progress import Progress
from oodsweep.sweep.runner.recorder import Recorder

__all__ = ["Progress", "Recorder", "Runner"]
