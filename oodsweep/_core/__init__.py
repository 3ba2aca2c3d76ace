"""Plumbing that every package uses: atomic writes, parsing, threads and Numba."""
