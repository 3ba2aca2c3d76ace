"""Text models that learn from the user's own texts."""

import re
import zlib

import numpy as np

from oodsweep.errors import import_extra
from oodsweep.generators._encoders.model import Model


def words(text: str) -> list[str]:
    """Split a text into words, in lower case."""
    return re.findall(r"\w+", text.lower())


def _tfidf(texts: list[str], dim: int | None, seed: int) -> Model:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer=words, max_features=dim or 2000, dtype=np.float32).fit(texts)
    return Model(lambda batch: vectorizer.transform(batch).toarray())


def _gensim_options(dim: int | None, seed: int) -> dict[str, int]:
    # A second worker would make the order of the updates, and so the result, differ from run to run.
    return {"vector_size": dim or 100, "seed": seed, "workers": 1, "min_count": 1, "epochs": 20}


def _doc2vec(texts: list[str], dim: int | None, seed: int) -> Model:
    doc2vec = import_extra("gensim.models.doc2vec", "gensim")
    documents = [doc2vec.TaggedDocument(words(text), [tag]) for tag, text in enumerate(texts)]
    model = doc2vec.Doc2Vec(documents, dm=0, dbow_words=1, **_gensim_options(dim, seed))
    frozen = {"learn_words": False, "learn_hidden": False, "doctags_lockf": np.ones(1, np.float32)}

    def infer(document: list[str]) -> np.ndarray:
        # Not infer_vector: it starts from Python's salted hash and draws from a stream that earlier texts have moved.
        model.random.seed([seed, zlib.crc32(" ".join(document).encode())])
        vector = np.zeros((1, model.vector_size), np.float32)
        for rate in np.linspace(model.alpha, model.min_alpha, model.epochs):
            doc2vec.train_document_dbow(model, document, [0], rate, doctag_vectors=vector, **frozen)
        return vector

    return Model(lambda batch: np.concatenate([infer(words(text)) for text in batch]))


def _fasttext(texts: list[str], dim: int | None, seed: int) -> Model:
    fasttext = import_extra("gensim.models.fasttext", "gensim")
    sentences = [words(text) for text in texts]
    vectors = fasttext.FastText(sentences, sg=1, bucket=200_000, **_gensim_options(dim, seed)).wv
    return Model(lambda batch: np.stack([vectors.get_sentence_vector(words(text) or [text]) for text in batch]))


LEARNED = {"tfidf": _tfidf, "doc2vec": _doc2vec, "fasttext": _fasttext}
