"""The run folder: memo, dataset, and the tables and pictures made from it."""
