"""The experiments on simulated rows."""

__all__ = ["detection", "estimation", "overlap", "raw_scores"]
