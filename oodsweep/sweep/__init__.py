"""The engine: from a study to its cells, their tasks and the workers. It knows nothing of what a cell computes."""
