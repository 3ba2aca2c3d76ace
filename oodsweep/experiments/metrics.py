"""How well scores tell unknown rows from known ones."""

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled, inlined
from oodsweep.detectors.thresholds import TIE
from oodsweep.results.store.schema import Variable

VERSION = 2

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
_NAMES = [variable.name for variable in RANKING + CALIBRATED]


def detection_metrics(known: Floats, unknown: Floats, thresholds: Floats) -> dict[str, Floats]:
    """Compare the scores of known rows with those of several sets of unknown rows.

    Parameters
    ----------
    known : ndarray of shape (rows,)
        Ascending scores.
    unknown : ndarray of shape (sets, rows)
        Each set's ascending scores.
    thresholds : ndarray
        Of any shape. Where one is NaN, so are its metrics.

    Returns
    -------
    dict
        Each of `RANKING` in the shape (sets,), and each of `CALIBRATED` in the shape (sets, *thresholds.shape).

    Examples
    --------
    >>> found = detection_metrics(np.array([1.0, 2, 3, 4]), np.array([[3.0, 5]]), np.array([3.0]))
    >>> found["auroc"], found["sensitivity"]
    (array([0.8125]), array([[0.75]]))
    """
    ranking = np.empty((len(RANKING), len(unknown)))
    _fill_ranking(known, unknown, TIE, ranking)
    calibrated = np.empty((len(CALIBRATED), len(unknown), thresholds.size))
    _fill_calibrated(known, unknown, thresholds.ravel(), TIE, calibrated)
    calibrated = calibrated.reshape(len(CALIBRATED), len(unknown), *thresholds.shape)
    return dict(zip(_NAMES, (*ranking, *calibrated), strict=True))


@inlined
def _can_cut(ascending: Floats, place: int, tie: float) -> bool:
    """Say whether a threshold can pass just below the score at a place."""
    return 0 < place < len(ascending) and ascending[place] - ascending[place - 1] > tie * abs(ascending[place])


@inlined
def _trace_curve(known: Floats, unknown: Floats, tie: float, ins: Floats, outs: Floats) -> int:
    """Count the known and the unknown rows that each distinct threshold accepts; return the number of thresholds.

    The first accepts none. Known rows below all unknown ones make one step, and so do unknown rows above all known
    ones: no metric tells the thresholds within such a run apart.
    """
    first_in = np.searchsorted(known, unknown[0]) - 1
    last_out = np.searchsorted(unknown, known[-1], "right") + 1
    taken_in = first_in if _can_cut(known, first_in, tie) else 0
    stop_out = last_out if _can_cut(unknown, last_out, tie) else len(unknown)
    taken_out = 0
    step = int(taken_in > 0)
    ins[step] = taken_in
    outs[step] = 0
    previous = -np.inf
    # Which score comes next cannot be predicted, so the loop adds truth values and does not branch on them. Unsigned
    # indices spare Numba's test for negative ones.
    for _ in range(len(known) - taken_in + stop_out):
        next_in = known[np.uint64(taken_in)] if taken_in < len(known) else np.inf
        next_out = unknown[np.uint64(taken_out)] if taken_out < len(unknown) else np.inf
        score = min(next_in, next_out)
        taken_in += next_in <= next_out
        taken_out += next_in > next_out
        step += score - previous > tie * abs(score)
        ins[np.uint64(step)] = taken_in
        outs[np.uint64(step)] = taken_out
        previous = score
    step += stop_out < len(unknown)
    ins[step] = len(known)
    outs[step] = len(unknown)
    return step + 1


@compiled("void(in(f8, 1), in(f8, 2), f8, f8[:, ::1])")
def _fill_ranking(known: Floats, unknown: Floats, tie: float, ranking: Floats) -> None:
    auroc, aupr_in, aupr_out, fpr95_in, fpr95_out, detection_error, f1 = ranking
    n_in = len(known)
    n_out = unknown.shape[1]
    ins = np.zeros(n_in + n_out + 1)
    outs = np.zeros(n_in + n_out + 1)
    for row in range(len(unknown)):
        points = _trace_curve(known, unknown[row], tie, ins, outs)

        area = precision_in = precision_out = 0.0
        for t in range(points - 1):
            new_in = ins[t + 1] - ins[t]
            new_out = outs[t + 1] - outs[t]
            area += new_out * (ins[t] + new_in / 2)
            precision_in += new_in * ins[t + 1] / (ins[t + 1] + outs[t + 1])
            precision_out += new_out * (n_out - outs[t]) / (n_in + n_out - ins[t] - outs[t])
        auroc[row] = area / (n_in * n_out)
        aupr_in[row] = precision_in / n_in
        aupr_out[row] = precision_out / n_out

        first_to_accept_95 = np.searchsorted(ins[:points], (95 * n_in - 1) // 100, "right")
        last_to_reject_95 = np.searchsorted(outs[:points], 5 * n_out // 100, "right") - 1
        fpr95_in[row] = outs[first_to_accept_95] / n_out
        fpr95_out[row] = (n_in - ins[last_to_reject_95]) / n_in

        # Both optima are found in whole numbers: the rates are multiplied out.
        margin = 0.0
        best = points - 1
        for t in range(points):
            margin = max(margin, ins[t] * n_out - outs[t] * n_in)
            if ins[t] * (n_in + ins[best] + outs[best]) > ins[best] * (n_in + ins[t] + outs[t]):
                best = t
        detection_error[row] = (n_in * n_out - margin) / (2 * n_in * n_out)
        f1[row] = 2 * ins[best] / (n_in + ins[best] + outs[best])


@compiled("void(in(f8, 1), in(f8, 2), in(f8, 1), f8, f8[:, :, ::1])")
def _fill_calibrated(known: Floats, unknown: Floats, thresholds: Floats, tie: float, calibrated: Floats) -> None:
    threshold, sensitivity, specificity, accuracy = calibrated
    n_in = len(known)
    n_out = unknown.shape[1]
    for column in range(len(thresholds)):
        limit = thresholds[column] + tie * abs(thresholds[column])
        accepted = np.nan if np.isnan(limit) else np.searchsorted(known, limit, "right")
        for row in range(len(unknown)):
            rejected = np.nan if np.isnan(limit) else n_out - np.searchsorted(unknown[row], limit, "right")
            threshold[row, column] = thresholds[column]
            sensitivity[row, column] = accepted / n_in
            specificity[row, column] = rejected / n_out
            accuracy[row, column] = (accepted + rejected) / (n_in + n_out)
