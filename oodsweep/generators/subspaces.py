"""The union of 1-D subspaces (Zaeemzadeh et al., 2021): train each class onto its own line, then sample features.

This module needs torch. `SubspaceHead` and `subspace_loss` fit any backbone; the rest puts them on a small network.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from oodsweep.errors import InputError

__all__ = ["DropoutNetwork", "SubspaceHead", "plain_features", "sample_features", "subspace_loss", "train_network"]

_TRAINING_BATCH = 128
_SAMPLING_BATCH = 4096


class SubspaceHead(nn.Module):
    """A last layer with frozen orthonormal rows and no bias. It returns |cos| between a feature and each row.

    Parameters
    ----------
    dim : int
        The width of the features.
    classes : int
        How many there are; at most `dim`.

    References
    ----------
    Zaeemzadeh et al. (2021), Out-of-Distribution Detection Using Union of 1-Dimensional Subspaces.
    """

    directions: Tensor

    def __init__(self, dim: int, classes: int) -> None:
        super().__init__()
        if classes > dim:
            raise InputError(f"{classes} orthogonal classes need at least {classes} dimensions, not {dim}")
        self.register_buffer("directions", nn.init.orthogonal_(torch.empty(classes, dim)))

    def forward(self, features: Tensor) -> Tensor:
        return (nn.functional.normalize(features, dim=-1) @ self.directions.T).abs()


def subspace_loss(cosines: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy on the softmax of the head's output.

    Parameters
    ----------
    cosines : Tensor of shape (n, classes)
        What a `SubspaceHead` returns.
    targets : Tensor of shape (n,)
        The number of each row's class.
    """
    return nn.functional.cross_entropy(cosines, targets)


class DropoutNetwork(nn.Module):
    """A backbone for ready-made features: one hidden layer with dropout, scaled to the training rows.

    Parameters
    ----------
    train : Tensor of shape (n, d)
        The training rows, which give the mean and the scale.
    dim : int
        The width of the output. The hidden layer is four times as wide.
    dropout : float
        The share of hidden units dropped.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, train: Tensor, *, dim: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", train.mean(0))
        # One scale for all columns: their own would blow up those that hardly vary in training, such as rare words.
        self.register_buffer("scale", train.var(0).mean().sqrt())
        hidden = 4 * dim
        self.layers = nn.Sequential(
            nn.Linear(train.shape[1], hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, dim)
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers((rows - self.mean) / self.scale)

    @property
    def space(self) -> str:
        """Equal for two networks with the same weights."""
        weights = b"".join(tensor.numpy().tobytes() for tensor in self.state_dict().values())
        return f"a subspace network ({hashlib.sha256(weights).hexdigest()[:8]})"


def train_network(
    rows: np.ndarray,
    labels: np.ndarray,
    *,
    dim: int | None = None,
    dropout: float = 0.3,
    epochs: int = 30,
    seed: int = 0,
    progress: Callable[[range], Iterable[int]] = iter,
) -> DropoutNetwork:
    """Train a `DropoutNetwork` under a `SubspaceHead`.

    Parameters
    ----------
    rows : ndarray of shape (n, d)
    labels : ndarray of shape (n,)
    dim : int, optional
        The width of the features: by default 64, or the number of classes if that is more.
    dropout : float
        The share of hidden units dropped.
    epochs : int
        Passes over the rows.
    seed : int
        Seeds the weights, the batches and the dropout.
    progress : callable
        Wraps the loop over the epochs, as `rich.progress.track` does.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or (rows == rows[0]).all():
        raise InputError("training needs at least two classes, and rows that differ")
    inputs = _tensor(rows)
    targets = torch.tensor(codes)
    dim = dim or max(64, len(classes))
    with _seeded(seed):
        network = DropoutNetwork(inputs, dim=dim, dropout=dropout)
        head = SubspaceHead(dim, len(classes))
        optimizer = torch.optim.AdamW(network.parameters())
        for _ in progress(range(epochs)):
            for batch in torch.randperm(len(inputs)).split(_TRAINING_BATCH):
                optimizer.zero_grad()
                subspace_loss(head(network(inputs[batch])), targets[batch]).backward()
                optimizer.step()
    return network.eval()


@torch.inference_mode()
def plain_features(network: nn.Module, rows: np.ndarray) -> np.ndarray:
    """Return (n, d) features, with dropout off.

    Parameters
    ----------
    network : torch.nn.Module
    rows : ndarray
        Its inputs, one for each of the n rows.
    """
    network.eval()
    return torch.cat([network(batch) for batch in _tensor(rows).split(_SAMPLING_BATCH)]).numpy()


@torch.inference_mode()
def sample_features(network: nn.Module, rows: np.ndarray, *, samples: int = 50, seed: int = 0) -> np.ndarray:
    """Return (n, d, samples) features. Dropout alone is on, so batch normalisation keeps its statistics.

    Parameters
    ----------
    network : torch.nn.Module
    rows : ndarray
        Its inputs, one for each of the n rows.
    samples : int
        Feature vectors to draw for each row.
    seed : int
        Seeds the dropout.
    """
    for module in network.eval().modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.train()
    batches = _tensor(rows).split(_SAMPLING_BATCH)
    with _seeded(seed):  # a whole pass at a time, so fewer samples are a prefix of more
        passes = [torch.cat([network(batch) for batch in batches]) for _ in range(samples)]
    network.eval()
    return torch.stack(passes, dim=-1).numpy()


def _tensor(rows: np.ndarray) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield
