"""The union of 1-D subspaces on held-out classes: before training, and after it with 1, 10 and 50 samples.

    python examples/subspaces.py DATA OUT

DATA holds train.npz and test.npz, such as the folder resnet18 that fashion_mnist.py makes. Needs the extra torch.
Feature files that are already in OUT are reused.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import oodsweep
from oodsweep.generators.class_labels import is_known
from oodsweep.generators.energy import energy_shares
from oodsweep.generators.files import FeatureFile, read_features, write_features
from oodsweep.results.plots import energy
from oodsweep.results.tables import show

STAGES = ("before", "after")
STUDY = """experiment = "features"

[grid]
detector = "subspace"
sampling = ["min", "mean"]
samples = [1, 10, 50]

[[exclude]]  # these features are not sampled
representation = "before"
samples = [10, 50]
"""


def build_features(data: Path, out: Path, held_out: list[str]) -> None:
    """Copy the features to OUT/before, train on the known classes, and write the result to OUT/after."""
    from oodsweep.generators.subspaces import plain_features, sample_features, train_network

    train, test = (read_features(FeatureFile(data / name)) for name in ("train.npz", "test.npz"))
    write_features(out / "before/train.npz", train.rows, train.labels)
    write_features(out / "before/test.npz", test.rows, test.labels)
    known = is_known(train.labels, held_out)
    network = train_network(train.rows[known], train.labels[known])
    provenance = {"space": network.space, "fitted_classes": np.unique(train.labels[known])}
    write_features(out / "after/train.npz", plain_features(network, train.rows), train.labels, **provenance)
    write_features(out / "after/test.npz", sample_features(network, test.rows), test.labels, **provenance)


def prepare(data: Path, out: Path, held_out: list[str]) -> Path:
    """Build the feature files, print and plot their energy shares, and return the study that compares them."""
    if not (out / "after/test.npz").exists():
        build_features(data, out, held_out)
    study = STUDY
    spectra = {}
    for stage in STAGES:
        train = read_features(FeatureFile(out / stage / "train.npz"))
        known = is_known(train.labels, held_out)
        shares = energy_shares(train.rows[known], train.labels[known])
        spectra[f"{stage} training"] = shares
        first = [spectrum[0] for spectrum in shares.values()]
        print(f"Energy along a known class's first singular vector, {stage} training: {np.mean(first):.3f}")
        study += f"""
[data.{stage}]
train = "{stage}/train.npz"
known = "{stage}/test.npz"
unknown_labels = {json.dumps(held_out)}
"""
    energy(spectra).save(out / "energy.png")
    (out / "study.toml").write_text(study)
    return out / "study.toml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--hold-out", nargs="+", default=["bag", "coat", "sandal"], help="to change it, use a new OUT")
    args = parser.parse_args()
    results = oodsweep.run(prepare(args.data, args.out, args.hold_out), out=args.out / "run")
    print(show(results, "overall_auroc", rows=["representation", "samples"], columns="sampling"))
