"""Thin adapters that turn texts or images into features. Each imports its library when it is first used."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from oodsweep.errors import InputError, import_extra
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators.class_labels import is_known
from oodsweep.generators.corpora import Corpus, Kind, open_image

Encode = Callable[[list[str]], np.ndarray]
"""Maps a batch of texts, or of the paths of images, to one row each."""


@dataclass(frozen=True)
class Encoder:
    """A model that is ready to embed."""

    encode: Encode
    kind: Kind
    space: str
    """Equal for two encoders whose features can be compared."""


def make_encoder(
    model: str, train: Corpus, *, hold_out: Sequence[object] = (), dim: int | None = None, seed: int = 0
) -> Encoder:
    """Fit an encoder on `train` less the classes held out, or load a pretrained one for that kind of input."""
    if learn := LEARNED.get(model.lower()):
        with naming_file(train.path):
            if train.kind != "texts":
                raise InputError(f"holds images, but {model} embeds texts")
            texts = train.items
            if hold_out:
                texts = [text for text, known in zip(texts, is_known(train.labels, hold_out), strict=True) if known]
            if not any(map(_words, texts)):
                raise InputError("has no words to learn from")
        digest = hashlib.sha256(repr((texts, dim, seed)).encode()).hexdigest()[:8]
        return Encoder(learn(texts, dim, seed), "texts", f"{model.lower()} fitted on {len(texts)} texts ({digest})")
    if hold_out or dim:
        raise InputError(f"{model} is pretrained; a width and held-out classes apply to {', '.join(LEARNED)} only")
    load = {"timm": _timm, "open_clip": _open_clip}.get(model.partition("/")[0], _transformers)
    try:
        return Encoder(load(model, train.kind, seed), train.kind, model)
    except InputError:
        raise
    except Exception as error:  # the three libraries and the hub's client share no error type
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load the model {model!r} for {train.kind}: {cause}\nA model is {', '.join(LEARNED)},"
            " timm/NAME, open_clip/ARCHITECTURE/WEIGHTS, or the name or folder of a transformers model."
        ) from error


def embed(
    encoder: Encoder, corpus: Corpus, *, batch_size: int = 32, progress: Callable[[range], Iterable[int]] = iter
) -> np.ndarray:
    """Return one float32 row per item. `progress` wraps the loop over the batches, as `rich.progress.track` does."""
    if corpus.kind != encoder.kind:
        raise InputError(f"{corpus.path}: holds {corpus.kind}, but the encoder was made for {encoder.kind}")
    starts = progress(range(0, len(corpus.items), batch_size))
    return np.concatenate([encoder.encode(corpus.items[at : at + batch_size]) for at in starts], dtype=np.float32)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _tfidf(texts: list[str], dim: int | None, seed: int) -> Encode:
    vectorizer = TfidfVectorizer(analyzer=_words, max_features=dim or 2000, dtype=np.float32).fit(texts)
    return lambda batch: vectorizer.transform(batch).toarray()


def _gensim_options(dim: int | None, seed: int) -> dict[str, int]:
    # A second worker would make the order of the updates, and so the result, differ from run to run.
    return {"vector_size": dim or 100, "seed": seed, "workers": 1, "min_count": 1, "epochs": 20}


def _doc2vec(texts: list[str], dim: int | None, seed: int) -> Encode:
    doc2vec = import_extra("gensim.models.doc2vec", "gensim")
    documents = [doc2vec.TaggedDocument(_words(text), [tag]) for tag, text in enumerate(texts)]
    model = doc2vec.Doc2Vec(documents, dm=0, dbow_words=1, **_gensim_options(dim, seed))
    frozen = {"learn_words": False, "learn_hidden": False, "doctags_lockf": np.ones(1, np.float32)}

    def infer(words: list[str]) -> np.ndarray:
        # Not infer_vector: it starts from Python's salted hash and draws from a stream that earlier texts have moved.
        model.random.seed([seed, zlib.crc32(" ".join(words).encode())])
        vector = np.zeros((1, model.vector_size), np.float32)
        for rate in np.linspace(model.alpha, model.min_alpha, model.epochs):
            doc2vec.train_document_dbow(model, words, [0], rate, doctag_vectors=vector, **frozen)
        return vector

    return lambda batch: np.concatenate([infer(_words(text)) for text in batch])


def _fasttext(texts: list[str], dim: int | None, seed: int) -> Encode:
    fasttext = import_extra("gensim.models.fasttext", "gensim")
    sentences = [_words(text) for text in texts]
    vectors = fasttext.FastText(sentences, sg=1, bucket=200_000, **_gensim_options(dim, seed)).wv
    return lambda batch: np.stack([vectors.get_sentence_vector(_words(text) or [text]) for text in batch])


LEARNED = {"tfidf": _tfidf, "doc2vec": _doc2vec, "fasttext": _fasttext}


def _transformers(name: str, kind: Kind, seed: int) -> Encode:
    transformers = import_extra("transformers", "transformers")
    model, loading = transformers.AutoModel.from_pretrained(name, trust_remote_code=False, output_loading_info=True)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    if model.main_input_name != {"texts": "input_ids", "images": "pixel_values"}[kind] or hasattr(model, "text_model"):
        raise InputError(f"{name} is not an encoder of {kind} alone; for CLIP, use open_clip/ARCHITECTURE/WEIGHTS")
    if kind == "images":
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        # A checkpoint saved from a classifier has no pooler, and transformers fills that layer with random numbers.
        random_pooler = any("pooler" in key for key in loading["missing_keys"])

        def pool(pixels: Any) -> Any:
            output = model(pixels)
            if random_pooler or output.get("pooler_output") is None:
                return output.last_hidden_state[:, 0]
            return output.pooler_output.flatten(1)

        return _network(model, _pixels(lambda image: processor(image, return_tensors="pt").pixel_values[0]), pool)

    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    longest = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512))

    def tokenize(batch: list[str]) -> Any:
        return tokenizer(batch, padding=True, truncation=True, max_length=longest, return_tensors="pt")

    def mean_token(tokens: Any) -> Any:
        mask = tokens.attention_mask.unsqueeze(-1)
        return (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

    return _network(model, tokenize, mean_token)


def _timm(name: str, kind: Kind, seed: int) -> Encode:
    if kind != "images":
        raise InputError(f"{name} embeds images, not {kind}")
    timm = import_extra("timm", "timm")
    model = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return _network(model, _pixels(transform), model)


def _open_clip(name: str, kind: Kind, seed: int) -> Encode:
    architecture, _, weights = name.removeprefix("open_clip/").partition("/")
    if not weights:
        raise InputError(f"{name} names no weights; write, for example, open_clip/ViT-B-32/laion2b_s34b_b79k")
    open_clip, torch = import_extra("open_clip", "clip"), import_extra("torch", "clip")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        pretrained = None if weights == "untrained" else weights
        model, _, transform = open_clip.create_model_and_transforms(architecture, pretrained=pretrained)
    # CLIP and CoCa differ in whether they normalise by default. Detectors have `normalize=True` for it.
    if kind == "images":
        return _network(model, _pixels(transform), lambda pixels: model.encode_image(pixels, normalize=False))
    tokenize = open_clip.get_tokenizer(architecture)
    return _network(model, tokenize, lambda tokens: model.encode_text(tokens, normalize=False))


def _pixels(transform: Callable[[Any], Any]) -> Callable[[list[str]], Any]:
    torch = import_extra("torch", "torch")
    return lambda batch: torch.stack([transform(open_image(name)) for name in batch])


def _network(model: Any, prepare: Callable[[list[str]], Any], forward: Callable[[Any], Any]) -> Encode:
    """Run `forward`, which calls `model`, on prepared batches: in float32, and on a GPU if there is one."""
    torch = import_extra("torch", "torch")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model.to(device, torch.float32).eval()
    return torch.inference_mode()(lambda batch: forward(prepare(batch).to(device)).cpu().numpy())
