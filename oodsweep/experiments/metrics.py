"""How well scores tell unknown rows from known ones."""

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep.detectors.thresholds import TIE
from oodsweep.results.store.schema import Variable

VERSION = 1

RANKING = [
    Variable("auroc", "AUROC"),
    Variable("aupr_in", "Average precision (known is positive)"),
    Variable("aupr_out", "Average precision (unknown is positive)"),
    Variable("fpr95_in", "Unknown accepted at 95% of known accepted"),
    Variable("fpr95_out", "Known rejected at 95% of unknown rejected"),
    Variable("detection_error", "Detection error"),
    Variable("f1", "Best F1 (known is positive)"),
]
CALIBRATED = [
    Variable("threshold", "Threshold", ("calibration", "tpr")),
    Variable("sensitivity", "Sensitivity (known accepted)", ("calibration", "tpr")),
    Variable("specificity", "Specificity (unknown rejected)", ("calibration", "tpr")),
    Variable("accuracy", "Accuracy", ("calibration", "tpr")),
]


def evaluate(known: Floats, unknown: Floats, thresholds: Floats) -> Floats:
    """Return `RANKING`, then `CALIBRATED` at each threshold, for each row of `unknown`. All scores ascend.

    >>> evaluate(np.array([1.0, 2, 3, 4]), np.array([[3.0, 5]]), np.array([3.0])).round(3)[0, [0, 8, 9]]
    array([0.812, 0.75 , 0.5  ])
    """
    out = np.empty((len(unknown), len(RANKING) + len(CALIBRATED) * len(thresholds)))
    _fill(known, unknown, thresholds, TIE, out)
    return out


def by_variable(values: Floats) -> list[Floats]:
    """Cut the last dimension of `evaluate`'s results into the variables, each flattened."""
    ranking, calibrated = np.split(values, [len(RANKING)], axis=-1)
    parts = [*np.split(ranking, len(RANKING), axis=-1), *np.split(calibrated, len(CALIBRATED), axis=-1)]
    return [part.ravel() for part in parts]


@compiled("void(in(f8, 1), in(f8, 2), in(f8, 1), f8, f8[:, ::1])")
def _fill(known: Floats, unknowns: Floats, thresholds: Floats, tie: float, out: Floats) -> None:
    def accepted(scores: Floats, limit: float) -> int:
        low, high = 0, len(scores)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if scores[middle] <= limit else (low, middle)
        return low

    n_in, n_out, count = len(known), unknowns.shape[1], len(thresholds)
    # The known and the unknown rows accepted at each distinct threshold, from one that accepts none.
    ins, outs = np.zeros(n_in + n_out + 1), np.zeros(n_in + n_out + 1)
    for row in range(len(unknowns)):
        unknown = unknowns[row]
        i = j = steps = 0
        previous = -np.inf
        for _ in range(n_in + n_out):
            a = known[np.uint64(i)] if i < n_in else np.inf
            b = unknown[np.uint64(j)] if j < n_out else np.inf
            score = min(a, b)
            i, j = i + (a <= b), j + (a > b)
            steps += score - previous > tie * abs(score)
            ins[np.uint64(steps)], outs[np.uint64(steps)], previous = i, j, score
        area = precision_in = precision_out = 0.0
        for t in range(steps):
            new_in, new_out = ins[t + 1] - ins[t], outs[t + 1] - outs[t]
            area += new_out * (ins[t] + new_in / 2)
            precision_in += new_in * ins[t + 1] / (ins[t + 1] + outs[t + 1])
            precision_out += new_out * (n_out - outs[t]) / (n_in + n_out - ins[t] - outs[t])
        margin, best = 0.0, steps
        for t in range(steps + 1):
            margin = max(margin, ins[t] * n_out - outs[t] * n_in)
            if ins[t] * (n_in + ins[best] + outs[best]) > ins[best] * (n_in + ins[t] + outs[t]):
                best = t
        out[row, 0] = area / (n_in * n_out)
        out[row, 1], out[row, 2] = precision_in / n_in, precision_out / n_out
        out[row, 3] = outs[accepted(ins[: steps + 1], (95 * n_in - 1) // 100)] / n_out
        out[row, 4] = (n_in - ins[accepted(outs[: steps + 1], 5 * n_out // 100) - 1]) / n_in
        out[row, 5] = (n_in * n_out - margin) / (2 * n_in * n_out)
        out[row, 6] = 2 * ins[best] / (n_in + ins[best] + outs[best])
        for c in range(count):
            limit = thresholds[c] + tie * abs(thresholds[c])
            kept = accepted(known, limit) if limit == limit else np.nan
            rejected = n_out - accepted(unknown, limit) if limit == limit else np.nan
            out[row, 7 + c], out[row, 7 + count + c] = thresholds[c], kept / n_in
            out[row, 7 + 2 * count + c], out[row, 7 + 3 * count + c] = (
                rejected / n_out,
                (kept + rejected) / (n_in + n_out),
            )
