"""Local, batch-scheduler and existing Dask clusters."""

from oodsweep.cluster.base import Capacity, Loss, Node, RunningCluster, Site

__all__ = ["Capacity", "Loss", "Node", "RunningCluster", "Site"]
