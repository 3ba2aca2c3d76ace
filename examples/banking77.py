"""Which detector suits which text representation? Banking77, with 62 known intents and 15 held out.

    python examples/banking77.py DATA OUT

DATA holds train.csv and test.csv of Banking77 (Casanueva et al. 2020, CC BY 4.0). Needs the extras gensim and
transformers. Feature files that are already in OUT are reused.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import oodsweep
from oodsweep.generators.corpora import read_corpus
from oodsweep.generators.encoders import LEARNED, embed, make_encoder
from oodsweep.generators.files import write_features
from oodsweep.results.tables import show

MODELS = {  # representation: model, width
    "tfidf": ("tfidf", 500),
    "doc2vec": ("doc2vec", 100),
    "fasttext": ("fasttext", 100),
    "bert": ("google/bert_uncased_L-2_H-128_A-2", None),
}


def prepare(data: Path, out: Path) -> Path:
    """Build the feature files, and return the study that compares them."""
    corpora = {split: read_corpus(data / f"{split}.csv", label="category") for split in ("train", "test")}
    held_out = sorted(np.random.default_rng(0).choice(np.unique(corpora["train"].labels), 15, replace=False).tolist())
    study = f"""experiment = "features"

[grid]
representation = {json.dumps(list(MODELS))}
detector = ["knn", "lof", "sed", "md", "mdp", "md(shrinkage=0.1)", "mdp(shrinkage=0.1)"]
"""
    for name, (model, dim) in MODELS.items():
        missing = [split for split in corpora if not (out / name / f"{split}.npz").exists()]
        if missing:
            print(f"Embedding with {model}")
            encoder = make_encoder(model, corpora["train"], hold_out=held_out if model in LEARNED else (), dim=dim)
            for split in missing:
                rows = embed(encoder, corpora[split])
                provenance = {"space": encoder.space, "fitted_classes": encoder.fitted_classes}
                write_features(out / name / f"{split}.npz", rows, corpora[split].labels, **provenance)
        study += f"""
[data.{name}]
train = "{name}/train.npz"
known = "{name}/test.npz"
unknown_labels = {json.dumps(held_out)}
"""
    (out / "study.toml").write_text(study)
    return out / "study.toml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    print(show(oodsweep.run(prepare(args.data, args.out), out=args.out / "run")))
