"""The experiment on real feature files.

A cell goes through three steps, with named arrays between them:

1. `inputs` splits the files and fits the transform.
2. `steps` fits the detector and scores rows, `by_classes` or `by_rows`, in the blocks that `parts` cuts.
3. `merging` joins those parts, and evaluates them into the cell's variables and its stored row scores.

`experiment` offers this to the engine, and `deployment` fits a finished cell again as an estimator.
"""

__all__ = ["deployment", "experiment", "row_scores"]
