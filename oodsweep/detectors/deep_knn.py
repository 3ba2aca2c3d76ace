"""The literature's deep kNN, which is `knn` with other defaults."""

from dataclasses import dataclass
from typing import Literal

from oodsweep.detectors.measure import Count
from oodsweep.detectors.measures.neighbours import NearestNeighbours


@dataclass(kw_only=True, repr=False, eq=False)
class DeepNeighbours(NearestNeighbours):
    """Distance to the k-th nearest of all training rows, at unit length.

    References
    ----------
    Y. Sun et al., "Out-of-Distribution Detection with Deep Nearest Neighbors", ICML 2022.
    """

    name = "deep_knn"
    k: Count = 50
    reduce: Literal["mean", "max"] = "max"
    normalize: bool = True
    per_class: bool = False
