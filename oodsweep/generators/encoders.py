"""Turn texts or images into features."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oodsweep._core.arrays import blocks
from oodsweep.errors import InputError
from oodsweep.generators._encoders.hugging_face import load_hugging_face
from oodsweep.generators._encoders.learned import LEARNED, words
from oodsweep.generators._encoders.model import Model
from oodsweep.generators._encoders.networks import prefetched
from oodsweep.generators._encoders.vision import load_open_clip, load_timm
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators.class_labels import is_known
from oodsweep.generators.corpora import Corpus, Kind

__all__ = ["LEARNED", "Encoder", "embed", "make_encoder"]

_LOADERS = {"timm": load_timm, "open_clip": load_open_clip}
_SAMPLE_ITEMS = 3
_LEAST_FILL = 0.8  # of the longest text in its batch
_MEASURED_TEXTS = 4096  # at a time, since their tokens take far more memory than they do


@dataclass(frozen=True)
class Encoder:
    """A model that is ready to embed; `make_encoder` makes one.

    Attributes
    ----------
    model : Model
        Its `classifier` is the last linear layer, whose input the features are, or None.
    kind : {"texts", "images"}
    space : str
        Equal for two encoders whose features can be compared.
    fitted_classes : tuple of str
        The classes whose texts it learnt from. Testing with one of them held out would be a leak.
    """

    model: Model
    kind: Kind
    space: str
    fitted_classes: tuple[str, ...] = ()


def make_encoder(
    model: str, train: Corpus, *, hold_out: Sequence[object] = (), dim: int | None = None, seed: int = 0
) -> Encoder:
    """Fit an encoder or load a pretrained one, and check it on a first batch.

    Parameters
    ----------
    model : str
        "tfidf", "doc2vec", "fasttext", "timm/NAME", "open_clip/ARCHITECTURE/WEIGHTS", or the name or folder of a
        transformers or sentence-transformers model.
    train : Corpus
        What the first three learn from. The others are loaded for its kind of items.
    hold_out : sequence
        Classes not to learn from.
    dim : int, optional
        The width of a model that learns.
    seed : int
        Seeds the learning.
    """
    sample = replace(train, items=train.items[:_SAMPLE_ITEMS], labels=None)
    if model.lower() in LEARNED:
        encoder = _learn(model.lower(), train, hold_out, dim, seed)
    elif hold_out or dim:
        raise InputError(f"{model} is pretrained; a width and held-out classes apply to {', '.join(LEARNED)} only")
    else:
        encoder = _load(model, sample, seed)
    _check(encoder, sample.items)
    return encoder


def embed(
    encoder: Encoder, corpus: Corpus, *, batch_size: int = 32, progress: Callable[[range], Iterable[int]] = iter
) -> np.ndarray:
    """Return one float32 row for each item, in the corpus's order.

    Parameters
    ----------
    encoder : Encoder
    corpus : Corpus
    batch_size : int
        The most items at a time.
    progress : callable
        Wraps the loop over the batches, as `rich.progress.track` does.
    """
    if corpus.kind != encoder.kind:
        raise InputError(f"{corpus.path}: holds {corpus.kind}, but the encoder was made for {encoder.kind}")
    model = encoder.model
    count = len(corpus.items)
    places = _like_lengths(_lengths(model, corpus.items) if corpus.kind == "texts" else np.ones(count), batch_size)
    batches = [[corpus.items[place] for place in batch] for batch in places]
    inputs = map(model.prepare, batches) if corpus.kind == "texts" else prefetched(model.prepare, batches)
    rows = np.empty((0, 0), np.float32)
    for number, prepared in zip(progress(range(len(batches))), inputs, strict=True):
        features = model.forward(prepared)
        if number == 0:
            rows = np.empty((count, features.shape[1]), np.float32)
        rows[places[number]] = features
    return rows


def _lengths(model: Model, texts: list[str]) -> np.ndarray:
    return np.concatenate([model.lengths(texts[block]) for block in blocks(len(texts), _MEASURED_TEXTS)])


def _like_lengths(lengths: np.ndarray, batch_size: int) -> list[list[int]]:
    """Deal items into batches that need little padding. The longest come first, so a lack of memory shows at once."""
    batches: list[list[int]] = []
    for place in np.argsort(-lengths, kind="stable").tolist():
        if not batches or len(batches[-1]) == batch_size or lengths[place] < _LEAST_FILL * lengths[batches[-1][0]]:
            batches.append([])
        batches[-1].append(place)
    return batches


def _learn(name: str, train: Corpus, hold_out: Sequence[object], dim: int | None, seed: int) -> Encoder:
    with naming_file(train.path):
        if train.kind != "texts":
            raise InputError(f"holds images, but {name} embeds texts")
        known = is_known(train.labels, hold_out) if hold_out else np.ones(len(train.items), bool)
        texts = [train.items[place] for place in np.flatnonzero(known)]
        if not any(map(words, texts)):
            raise InputError("has no words to learn from")
    digest = hashlib.sha256(repr((texts, dim, seed)).encode()).hexdigest()[:8]
    classes = () if train.labels is None else tuple(np.unique(train.labels[known]).tolist())
    return Encoder(LEARNED[name](texts, dim, seed), "texts", f"{name} fitted on {len(texts)} texts ({digest})", classes)


def _load(name: str, sample: Corpus, seed: int) -> Encoder:
    load = _LOADERS.get(name.partition("/")[0], load_hugging_face)
    try:
        model = load(name, sample, seed)
    except InputError:
        raise
    except Exception as error:  # the libraries and the hub's client share no error type
        raise InputError(
            f"cannot load the model {name!r} for {sample.kind}: {_first_line(error)}\nA model is {', '.join(LEARNED)},"
            " timm/NAME, open_clip/ARCHITECTURE/WEIGHTS, or the name or folder of a transformers model."
        ) from error
    return Encoder(model, sample.kind, f"{name} ({model.variant})" if model.variant else name)


def _check(encoder: Encoder, items: list[str]) -> None:
    """Refuse a model that does not give each item one row, the same whatever else is in its batch."""
    model = encoder.model
    try:
        together = model.forward(model.prepare(items))
        alone = model.forward(model.prepare(items[-1:]))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{encoder.space} cannot embed {encoder.kind}: {_first_line(error)}") from error
    if together.ndim != 2 or len(together) != len(items) or alone.shape != (1, together.shape[1]):
        raise InputError(
            f"{encoder.space} gives {len(items)} {encoder.kind} the shape {together.shape}, not a row each"
        )
    if not np.isfinite(together).all():
        raise InputError(f"{encoder.space} gives NaN or infinity; its checkpoint may lack some of its weights")
    if np.linalg.norm(together[-1] - alone[0]) > 1e-3 * np.linalg.norm(alone[0]):
        raise InputError(f"{encoder.space} is not repeatable: it gave the same input two different rows")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
