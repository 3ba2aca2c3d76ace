"""Durations as text."""

from datetime import timedelta


def duration(seconds: float) -> str:
    """Write so many `seconds` as hours, minutes and seconds."""
    return str(timedelta(seconds=round(seconds))) if seconds < 1e10 else "centuries"
