"""Race a whole run of the detectors that use a head, deep_knn, mdp and rmd against pytorch-ood's fitting and scoring.

Ours also reads the files, calibrates, and evaluates each class. Needs the extra peers.
"""

import argparse
import inspect
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import header, oodsweep, row
from sklearn.metrics import roc_auc_score

from oodsweep import open_results

D, CLASSES = 512, 200
PEERS = {  # our label: their class, what it scores, and its parameters besides the head
    "msp": ("MaxSoftmax", "logits", {}),
    "max_logit": ("MaxLogit", "logits", {}),
    "entropy": ("Entropy", "logits", {}),
    "energy": ("EnergyBased", "logits", {}),
    "gen": ("GEN", "logits", {"M": 100}),
    "kl_matching": ("KLMatching", "logits", {}),
    "react": ("ReAct", "feature_maps", {"percentile": 0.9}),
    "ash": ("ASH", "feature_maps", {"variant": "ash-b", "percentile": 0.9}),
    "scale": ("SCALE", "feature_maps", {"percentile": 0.85}),
    "dice": ("DICE", "features", {"p": 0.9}),
    "vim": ("ViM", "features", {"d": D // 2}),
    "she": ("SHE", "features", {}),
    "nnguide": ("NNGuide", "features", {"k": 10}),
    "fdbd": ("fDBD", "features", {}),
    "nci": ("NCI", "features", {"alpha": 0.001}),
    "deep_knn": ("KNN", "features", {"k": 50}),
    "mdp": ("Mahalanobis", "features", {}),
    "rmd": ("RMD", "features", {}),
}
STUDY = f"""experiment = "features"
grid.detector = {json.dumps(list(PEERS))}
data.random = {{ train = "train.npz", known = "known.npz", unknown = "unknown.npz", head = "head.npz" }}
"""


def draw(rng, centres, count):
    """Return rows like a network's after its last ReLU, and their classes."""
    classes = np.arange(count) % len(centres)
    return np.maximum(centres[classes] + rng.standard_normal((count, D), np.float32), 0), classes


def race_theirs(train, classes, weight, bias, test):
    """Yield each detector's label, the seconds of its fitting and scoring, and its scores."""
    import torch
    from pytorch_ood import detector

    layer = torch.nn.Linear(D, CLASSES).requires_grad_(False)
    layer.weight[:] = torch.from_numpy(weight)
    layer.bias[:] = torch.from_numpy(bias)
    inputs = {"logits": layer, "features": torch.nn.Identity(), "feature_maps": lambda rows: rows[:, :, None, None]}
    for label, (name, kind, params) in PEERS.items():
        offered = dict.fromkeys(["model", "encoder", "backbone"]) | {"w": layer.weight, "b": layer.bias}
        offered["head"] = torch.nn.Sequential(torch.nn.Flatten(), layer) if kind == "feature_maps" else layer
        accepted = inspect.signature(getattr(detector, name)).parameters
        start = time.perf_counter()
        peer = getattr(detector, name)(**{key: offered[key] for key in accepted if key in offered}, **params)
        if peer.requires_fit:
            getattr(peer, f"fit_{kind}")(inputs[kind](torch.from_numpy(train)), torch.from_numpy(classes))
        predict = getattr(peer, f"predict_{kind}")
        scores = torch.cat([predict(inputs[kind](batch)) for batch in torch.from_numpy(test).split(1000)])
        yield label, time.perf_counter() - start, scores.numpy()


def write_study(folder, rows):
    """Write the study and its files, and return the arguments of `race_theirs`."""
    rng = np.random.default_rng(0)
    centres = 0.25 * rng.standard_normal((2 * CLASSES, D), np.float32)
    train, classes = draw(rng, centres[:CLASSES], rows)
    known, known_classes = draw(rng, centres[:CLASSES], rows // 5)
    unknown, _ = draw(rng, centres[CLASSES:], rows // 5)
    weight = centres[:CLASSES] / 2
    bias = -weight @ train.mean(axis=0)
    np.savez(folder / "train", train, classes)
    np.savez(folder / "known", known, known_classes)
    np.savez(folder / "unknown", unknown)
    np.savez(folder / "head", weight=weight, bias=bias)
    (folder / "study.toml").write_text(STUDY)
    return train, classes, weight, bias, np.concatenate([known, unknown])


def main(folder, rows):
    arrays = write_study(folder, rows)
    ours = oodsweep("run", folder / "study.toml", "--out", folder / "run")
    results = open_results(folder / "run").squeeze()
    is_unknown = np.repeat([False, True], rows // 5)
    total = 0
    header("detector", "ours, on one core", "pytorch-ood", "AUROC", "gap")
    for label, seconds, scores in race_theirs(*arrays):
        total += seconds
        cell = results.sel(detector=label)
        auroc = cell.overall_auroc.item()
        gap = abs(auroc - roc_auc_score(is_unknown, scores))
        row(label, f"{cell.seconds.item():.2f} s", f"{seconds:.2f} s", f"{auroc:.4f}", f"{gap:.0e}")
    header("training rows", "our whole command", "pytorch-ood", "ratio")
    row(f"{rows:,}", f"{ours.seconds:.1f} s", f"{total:.1f} s", f"{total / ours.seconds:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="training rows; the test rows are two fifths as many")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().rows)
