"""Running torch networks: the device, the precision, the loading of images, and finding a classifier."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from oodsweep.errors import InputError, import_extra
from oodsweep.generators._encoders.model import Classifier
from oodsweep.generators.corpora import open_image

_MOST_LOADERS = 8


@contextmanager
def true_float32() -> Iterator[None]:
    """Turn TF32 off. cuDNN uses it by default, and it keeps 10 bits of a float32's 23."""
    import torch

    convolutions = torch.backends.cudnn.allow_tf32
    products = torch.get_float32_matmul_precision()
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = convolutions
        torch.set_float32_matmul_precision(products)


def running(network: Any, call: Callable[[Any], Any]) -> Callable[[Any], np.ndarray]:
    """Wrap `call`, which uses `network`, to run in float32, and on a GPU if there is one."""
    import torch

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    network.to(device, torch.float32).eval()

    def forward(batch: Any) -> np.ndarray:
        with torch.inference_mode(), true_float32():
            return call(batch if isinstance(batch, list) else batch.to(device)).cpu().numpy()

    return forward


def pixels(transform: Callable[[Any], Any], paths: list[str]) -> Any:
    """Decode images, and stack what `transform` makes of each."""
    import torch

    return torch.stack([transform(open_image(path)) for path in paths])


def prefetched(prepare: Callable[[list[str]], Any], batches: list[list[str]]) -> Iterator[Any]:
    """Prepare batches in other processes, ahead of the network that waits for them."""
    import joblib

    torch = import_extra("torch", "torch")
    workers = min(_MOST_LOADERS, joblib.cpu_count(), len(batches) - 1)
    collate = partial(_result_or_fault, prepare)
    for prepared in torch.utils.data.DataLoader(batches, batch_size=None, collate_fn=collate, num_workers=workers):
        if isinstance(prepared, InputError):
            raise prepared
        yield prepared


def _result_or_fault(prepare: Callable[[list[str]], Any], batch: list[str]) -> Any:
    try:
        return prepare(batch)
    except InputError as fault:
        return fault  # raised here, it would reach the user inside the loader's traceback


def as_classifier(layer: Any, features: np.ndarray, logits: np.ndarray, names: Sequence[str] = ()) -> Classifier | None:
    """Return a layer's weights, if they do turn these features into the model's logits."""
    if getattr(layer, "weight", None) is None:
        return None
    weight = layer.weight.detach().flatten(1).cpu().numpy()  # some networks end in a 1 x 1 convolution
    bias = np.zeros(len(weight), np.float32) if layer.bias is None else layer.bias.detach().cpu().numpy()
    if features.shape[1:] != weight.shape[1:] or logits.shape[1:] != bias.shape:
        return None
    if not np.allclose(features @ weight.T + bias, logits, rtol=1e-3, atol=1e-3 * np.abs(logits).max()):
        return None
    return Classifier(weight, bias, names)
