"""What a run folder stores: the memo, the dataset and the lock."""

__all__ = [
    "arrays",
    "blocks",
    "folder",
    "layout",
    "lock",
    "memo",
    "publishing",
    "reading",
    "schema",
    "scores",
    "states",
    "status",
    "upkeep",
]
