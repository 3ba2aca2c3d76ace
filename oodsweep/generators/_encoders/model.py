"""What an adapter offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Classifier(NamedTuple):
    """A model's last linear layer."""

    weight: np.ndarray
    """(classes, features)"""
    bias: np.ndarray
    names: Sequence[str] = ()
    """The class of each row, if the model says."""


def _characters(texts: list[str]) -> list[int]:
    return [len(text) for text in texts]


@dataclass(frozen=True)
class Model:
    """A model, as the two steps that turn a batch of texts, or of the paths of images, into rows."""

    forward: Callable[[Any], np.ndarray]
    prepare: Callable[[list[str]], Any] = list
    """Makes the input of `forward`. For images it runs in other processes, so it has to pickle."""
    lengths: Callable[[list[str]], list[int]] = _characters
    """Texts of like length share a batch, since each is padded to the longest."""
    classifier: Classifier | None = None
    variant: str = ""
    """Tells these features from others that the same weights can give."""
