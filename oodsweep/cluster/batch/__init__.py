"""Workers as jobs of a batch scheduler."""

__all__ = ["queue", "site"]
