"""The run folder's store, and the tables, figures, report and exports that are made from its dataset.

The modules are imported on use, since workers need the store and none of the others.
"""

__all__ = ["export", "figures", "plots", "report", "score_plots", "tables"]
