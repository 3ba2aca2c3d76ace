"""A sweep without oodsweep: cell by cell, on every core. `baseline.py STUDY OUT.csv`"""

import itertools
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from peers import PLAIN
from sklearn.metrics import average_precision_score, roc_curve

from oodsweep._core.parsing import parse_label

GENERATORS = {
    "gaussian": lambda rng, size: rng.standard_normal(size),
    "triangular": lambda rng, size: rng.triangular(-1, 0, 1, size),
    "uniform": lambda rng, size: rng.uniform(-1, 1, size),
}


def draw(rng, n, d, generator="gaussian", f_corr=0, g_corr=0, f_var=0, g_var=1):
    rows, m = GENERATORS[generator](rng, (n, d)), int(f_corr * d + 1e-9)
    if m and g_corr:
        mean = rows[:, :m].mean(axis=1, keepdims=True)
        rows[:, :m] = np.sqrt(1 - g_corr) * (rows[:, :m] - mean) + np.sqrt(1 + (m - 1) * g_corr) * mean
    rows[:, : int(f_var * d + 1e-9)] *= np.sqrt(g_var)
    return rows


def evaluate(train, known, unknown):
    """Turn scores into metrics."""
    truth, scores = np.repeat([0, 1], [len(known), len(unknown)]), np.concatenate([known, unknown])
    false_alarms, hits, _ = roc_curve(truth, scores)
    threshold = np.quantile(train, 0.95)
    return {
        "auroc": np.trapezoid(hits, false_alarms),
        "aupr_in": average_precision_score(1 - truth, -scores),
        "aupr_out": average_precision_score(truth, scores),
        "detection_error": (1 - max(hits - false_alarms)) / 2,
        "sensitivity": np.mean(known <= threshold),
        "specificity": np.mean(unknown > threshold),
    }


def detection(n, d, h, seed, detector, generator="gaussian", **shape):
    name, params, _ = parse_label(detector)
    if name == "md" and n <= d:
        return {}
    rng = np.random.default_rng(seed)
    train, known = (draw(rng, rows, d, generator, **shape) for rows in (n, 1000))
    score = PLAIN[name](train, **params)
    return evaluate(score(train), score(known), score(draw(rng, 1000, d, generator) + h / d**0.5))


def overlap(n, d, seed, **shape):
    rng = np.random.default_rng(seed)
    (low, high), (other_low, other_high) = ((x.min(0), x.max(0)) for x in (draw(rng, n, d, **shape) for _ in range(2)))
    common = np.minimum(high, other_high) - np.maximum(low, other_low)
    return {"iou": 1 / (np.prod((high - low) / common) + np.prod((other_high - other_low) / common) - 1)}


def estimation(n, d, seed, f_corr, g_corr):
    rows, true, m = draw(np.random.default_rng(seed), n, d, "gaussian", f_corr, g_corr), np.eye(d), int(f_corr * d)
    true[:m, :m] = np.where(true[:m, :m], 1, g_corr)
    errors = np.square(np.cov(rows, rowvar=False) - true)
    return {"mse_means": np.mean(rows.mean(axis=0) ** 2), "mse_vars": errors.trace() / d, "mse_cov": errors.mean()}


if __name__ == "__main__":
    study = tomllib.loads(Path(sys.argv[1]).read_text())
    compute = {"overlap": overlap, "estimation": estimation}.get(study.get("experiment"), detection)
    cells = [dict(zip(study["grid"], values, strict=True)) for values in itertools.product(*study["grid"].values())]
    results = Parallel(n_jobs=-1)(delayed(compute)(**cell) for cell in cells)
    pd.DataFrame(cell | result for cell, result in zip(cells, results, strict=True)).to_csv(sys.argv[2], index=False)
