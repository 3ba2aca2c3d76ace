"""Summaries laid out in rows and columns, and written in each format."""
