"""The experiments on simulated rows."""
