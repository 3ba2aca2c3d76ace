"""The built-in measures of outlierness."""

__all__ = [
    "angles",
    "boxes",
    "depth",
    "directions",
    "distances",
    "head_features",
    "head_guided",
    "head_logits",
    "head_measure",
    "head_shaping",
    "mahalanobis",
    "neighbours",
    "subspaces",
]
