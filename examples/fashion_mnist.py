"""Two image models on a sample of Fashion-MNIST, with seven known classes and three held out.

    python examples/fashion_mnist.py DATA OUT

DATA holds the four .gz files of Fashion-MNIST (Xiao et al. 2017); Debian's dataset-fashion-mnist puts them in
/usr/share/datasets/fashion-mnist. Needs the extra timm. Feature files that are already in OUT are reused.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from PIL import Image

import oodsweep
from oodsweep.generators.corpora import Corpus, read_corpus
from oodsweep.generators.encoders import embed, make_encoder
from oodsweep.generators.files import write_features
from oodsweep.results.tables import show

CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot"]
HELD_OUT = ["bag", "coat", "sandal"]
SPLITS = {"train": ("train", 150), "test": ("t10k", 50)}  # prefix of the files, images per class
MODELS = {"resnet18": "timm/resnet18.a1_in1k", "mobilenetv2": "timm/mobilenetv2_100.ra_in1k"}


def sample_images(data: Path, folder: Path, prefix: str, per_class: int) -> Corpus:
    """Save the first images of each class in a folder of its own, as `oodsweep embed` reads them."""
    pixels = gzip.decompress((data / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((data / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    codes = np.frombuffer(labels, np.uint8, offset=8)
    for code, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for at in np.flatnonzero(codes == code)[:per_class]:
            Image.fromarray(images[at]).save(folder / name / f"{at:05}.png")
    return read_corpus(folder)


def prepare(data: Path, out: Path) -> Path:
    """Build the feature files, and return the study that compares them."""
    study = f"""experiment = "features"

[grid]
representation = {json.dumps(list(MODELS))}
detector = ["knn", "lof", "md(shrinkage=0.1)", "mdp(shrinkage=0.1)", "sed"]  # there are fewer rows than features
"""
    for name, model in MODELS.items():
        for split, sample in SPLITS.items():
            path = out / name / f"{split}.npz"
            if not path.exists():
                print(f"Embedding {split} with {model}")
                corpus = sample_images(data, out / "images" / split, *sample)
                encoder = make_encoder(model, corpus)
                write_features(path, embed(encoder, corpus, batch_size=8), corpus.labels, space=encoder.space)
        study += f"""
[data.{name}]
train = "{name}/train.npz"
known = "{name}/test.npz"
unknown_labels = {json.dumps(HELD_OUT)}
"""
    (out / "study.toml").write_text(study)
    return out / "study.toml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    print(show(oodsweep.run(prepare(args.data, args.out), out=args.out / "run")))
