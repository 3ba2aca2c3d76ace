"""Race `embed` against sentence-transformers' own `encode`, on texts of mixed length. Needs the extra transformers."""

import argparse
from pathlib import Path

import numpy as np
from measuring import best_time, header, row
from sentence_transformers import SentenceTransformer

from oodsweep.generators.corpora import Corpus
from oodsweep.generators.encoders import embed, make_encoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def mixed_texts(vocabulary, count):
    """Draw texts of the model's own words: most are a sentence long, and a few a page."""
    rng = np.random.default_rng(0)
    words = sorted(word for word in vocabulary if word.isascii() and word.isalpha())
    lengths = np.ceil(rng.lognormal(3, 1, count)).astype(int)
    return [" ".join(words[number] for number in rng.integers(len(words), size=length)) for length in lengths]


def main(count):
    library = SentenceTransformer(MODEL)
    corpus = Corpus(Path("texts"), "texts", mixed_texts(library.tokenizer.get_vocab(), count), None)
    encoder = make_encoder(MODEL, corpus)
    gap = np.abs(embed(encoder, corpus) - library.encode(corpus.items)).max()
    ours = best_time(lambda: embed(encoder, corpus), budget=count / 100)
    theirs = best_time(lambda: library.encode(corpus.items), budget=count / 100)
    header("texts", "ours", "sentence-transformers", "ratio", "largest gap")
    row(count, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.2f}x", f"{gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=1000)
    main(parser.parse_args().texts)
