"""Local, batch-scheduler and existing Dask clusters."""
