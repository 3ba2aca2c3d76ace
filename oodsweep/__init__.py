"""Fast, resumable parameter sweeps over out-of-distribution detectors."""

__version__ = "0.1.0"
