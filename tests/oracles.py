"""Each detector as its definition reads: slow, in float64, and sharing no code with oodsweep."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.covariance import ledoit_wolf_shrinkage

from oodsweep._core.parsing import parse_label


class Undefined(Exception):
    pass


def unit(rows):
    length = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(length > 0, length, 1)


def centre(train):
    return train[0] + (train - train[0]).mean(axis=0)


def ed(train, rows):
    return cdist(rows, [centre(train)])[:, 0]


def manhattan(train, rows):
    return cdist(rows, [centre(train)], "cityblock")[:, 0]


def minkowski(train, rows, p=3):
    return cdist(rows, [centre(train)], "minkowski", p=p)[:, 0]


def cosine(train, rows):
    if not centre(train).any():
        raise Undefined
    a, b = unit(rows.astype(np.longdouble)), unit(centre(train).astype(np.longdouble))
    return np.where(rows.any(axis=1), ((a - b) ** 2).sum(axis=1) / 2, 1).astype(float)


def correlation(train, rows):
    mean = centre(train)
    if np.ptp(mean) <= 1e-14 * abs(mean).max():
        raise Undefined
    varying = np.ptp(rows, axis=1, keepdims=True) > 0
    return cosine((mean - mean.mean())[None], (rows - rows.mean(axis=1, keepdims=True)) * varying)


def deviations(train):
    spread = (train - train[0]).std(axis=0)
    varying = spread > 1e-14 * abs(centre(train))
    if not varying.any():
        raise Undefined
    return np.where(varying, spread, spread[varying].min())


def sed(train, rows):
    return cdist(rows - centre(train), [np.zeros(train.shape[1])], "seuclidean", V=deviations(train) ** 2)[:, 0]


def minmax_fraction(train, rows):
    return ((rows < train.min(axis=0)) | (rows > train.max(axis=0))).mean(axis=1)


def minmax_distance(train, rows):
    return np.linalg.norm((rows - rows.clip(train.min(axis=0), train.max(axis=0))) / deviations(train), axis=1)


def shrinking(centred, divisor, shrinkage):
    """Return the intensity and the target's variance."""
    if shrinkage == "ledoit-wolf":
        shrinkage = ledoit_wolf_shrinkage(centred / (abs(centred).max() or 1), assume_centered=True)
    return shrinkage, (centred**2).sum() / divisor / centred.shape[1]


def squared_mahalanobis(centred, divisor, offsets, intensity, target):
    covariance = (1 - intensity) * centred.T @ centred / divisor + intensity * target * np.eye(centred.shape[1])
    spread = np.sqrt(covariance.diagonal())
    if not spread.all() or np.linalg.cond(covariance / np.outer(spread, spread)) > 1e13:
        raise Undefined
    scaled = offsets / spread
    return (scaled * np.linalg.solve(covariance / np.outer(spread, spread), scaled.T).T).sum(axis=1)


def md(train, rows, shrinkage=0, ddof=1, fixed=None):
    centred = train - centre(train)
    if len(train) < 2:
        raise Undefined
    fixed = fixed or shrinking(centred, len(train) - ddof, shrinkage)
    return np.sqrt(squared_mahalanobis(centred, len(train) - ddof, rows - centre(train), *fixed))


def mdp(train, rows, **options):
    return md(train, rows, ddof=0, **options)


def rmd(train, rows, **options):
    raise Undefined  # there is only one class; see class_scores


def residual(train, rows, dim=None):
    dim = train.shape[1] // 2 if dim is None else dim
    _, values, directions = np.linalg.svd(train - centre(train))
    if dim >= train.shape[1] or dim > (values > 1e-13 * values[0]).sum():
        raise Undefined
    return np.linalg.norm((rows - centre(train)) @ directions[dim:].T, axis=1)


def subspace(train, rows):
    if not train.any():
        raise Undefined
    line = np.linalg.svd(train, full_matrices=False)[2][0]
    chord = np.minimum(*(np.linalg.norm(unit(rows) - sign * line, axis=1) for sign in (1, -1)))
    return np.where(rows.any(axis=1), 2 * np.arcsin(chord / 2), np.pi / 2)


def nearest(distances, k):
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, axis=1), order


def knn(train, rows, k=10, reduce="mean"):
    return getattr(np, reduce)(nearest(cdist(rows, train), k)[0], axis=1)


def deep_knn(train, rows, k=50):
    return knn(unit(train), unit(rows), k, "max")


def lof(train, rows, k=10):
    """With `rows=None`, the classic factor of each training row among the others."""
    k, within = min(k, len(train) - 1), cdist(train, train)
    if not within.any():
        raise Undefined
    own = nearest(within + np.diag(np.full(len(train), np.inf)), k)
    radius = np.maximum(own[0][:, -1], np.where(within > 0, within, np.inf).min(axis=1))

    def density(distances, order):
        return 1 / np.maximum(distances, radius[order]).mean(axis=1)

    found = own if rows is None else nearest(cdist(rows, train), k)
    return density(*own)[found[1]].mean(axis=1) / density(*found)


def irwd(train, rows, n_proj=1000, seed=1_000_003):
    if (train == train[0]).all():
        raise Undefined
    directions = np.random.default_rng(seed).standard_normal((n_proj, train.shape[1]))
    below = np.array([((train - row) @ directions.T <= 0).sum(axis=0) for row in rows])
    return -np.minimum(below, len(train) - below).mean(axis=1) / len(train)


def abof(train, rows, weighted=True, k=None, spread="variance"):
    if len(np.unique(train, axis=0)) < 3:
        raise Undefined
    scores = []
    for row, order in zip(rows, nearest(cdist(rows, train), k)[1], strict=True):
        arms = (train[order] - row).astype(np.longdouble)
        arms = arms[arms.any(axis=1)]
        arms = arms / (arms**2).sum(axis=1, keepdims=True) if weighted else unit(arms)
        terms = (arms @ arms.T)[np.triu_indices(len(arms), 1)]
        if not len(terms):
            scores.append(0)
        else:
            scores.append(-terms.var() if spread == "variance" else -np.ptp(np.quantile(terms, [0.25, 0.75])))
    return np.array(scores, float)


def _prepare(label, *arrays):
    name, params, _ = parse_label(label)
    params.pop("per_class", None)
    arrays = [np.asarray(rows, float) for rows in arrays]
    return name, params, [unit(rows) for rows in arrays] if params.pop("normalize", False) else arrays


def score(label, train, rows):
    name, params, (train, rows) = _prepare(label, train, rows)
    return globals()[name](train, rows, **params)


def loo(label, train):
    """Refit without each row; or without each of five folds, for the two detectors that have no closed form."""
    name, params, (train,) = _prepare(label, train)
    if name == "lof":
        return lof(train, None, **params)
    if params.get("shrinkage"):
        params["fixed"] = shrinking(train - centre(train), len(train) - (name == "md"), params["shrinkage"])
    folds = np.arange(len(train)) % (5 if name in ("residual", "subspace") else len(train))
    scores = np.empty(len(train))
    for fold in np.unique(folds):
        scores[folds == fold] = globals()[name](train[folds != fold], train[folds == fold], **params)
    return scores


def _gaussians(name, train, classes):
    """Yield the centred rows, and the mean of each class: within the classes, and for rmd of all rows too."""
    means = {one: centre(train[classes == one]) for one in np.unique(classes)}
    yield train - [means[one] for one in classes], means
    if name == "rmd":
        yield train - centre(train), dict.fromkeys(means, centre(train))


def _targets(name, train, classes, shrinkage=0):
    return [shrinking(centred, len(train), shrinkage) for centred, _ in _gaussians(name, train, classes)]


def _shared_covariance(name, train, classes, rows, one, targets):
    gaussians = zip(_gaussians(name, train, classes), targets, strict=True)
    squared = [squared_mahalanobis(centred, len(train), rows - means[one], *t) for (centred, means), t in gaussians]
    return squared[0] - squared[1] if name == "rmd" else np.sqrt(squared[0])


def class_scores(label, train, classes, rows):
    """Score rows against each of several classes, as (classes, rows)."""
    if not label.startswith(("mdp", "rmd")):
        return np.array([score(label, train[classes == one], rows) for one in np.unique(classes)])
    name, params, (train, rows) = _prepare(label, train, rows)
    targets = _targets(name, train, classes, **params)
    return np.array([_shared_covariance(name, train, classes, rows, one, targets) for one in np.unique(classes)])


def class_loo(label, train, classes):
    """Score each row against its own class, in a fit without it."""
    scores = np.empty(len(train))
    if not label.startswith(("mdp", "rmd")):
        for one in np.unique(classes):
            scores[classes == one] = loo(label, train[classes == one])
        return scores
    name, params, (train,) = _prepare(label, train)
    targets = _targets(name, train, classes, **params)
    for row, one in enumerate(classes):
        others = np.arange(len(train)) != row
        (scores[row],) = _shared_covariance(name, train[others], classes[others], train[[row]], one, targets)
    return scores


def nearest_loo(label, train, classes):
    """Score each row against the nearest class, its own being fitted without it."""
    is_own = np.unique(classes)[:, None] == classes
    return np.where(is_own, class_loo(label, train, classes), class_scores(label, train, classes, train)).min(axis=0)


def threshold(scores, tpr, calibration):
    return np.quantile(scores, tpr, method="linear" if calibration == "train" else "weibull")


def draw(rng, generator, n, d, f_corr=0, g_corr=0, f_var=0, g_var=1):
    """Shape rows by the symmetric root of their covariance matrix."""
    rows = {
        "gaussian": rng.standard_normal,
        "triangular": lambda size: rng.triangular(-1, 0, 1, size),
        "uniform": lambda size: rng.uniform(-1, 1, size),
        "laplace": lambda size: rng.laplace(size=size),
        "student_t(df=7)": lambda size: rng.standard_t(7, size),
    }[generator]((n, d))
    return rows @ shaping(d, f_corr, g_corr, f_var, g_var)


def shaping(d, f_corr, g_corr, f_var, g_var):
    m, correlation = int(f_corr * d + 1e-9), np.eye(d)
    correlation[:m, :m] = g_corr + (1 - g_corr) * np.eye(m)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.where(values > 1e-12, values, 0)) @ vectors.T
    return root * np.where(np.arange(d) < int(f_var * d + 1e-9), np.sqrt(g_var), 1)


def ranking_metrics(known, unknown):
    is_out, scores = np.r_[np.zeros(len(known)), np.ones(len(unknown))], np.r_[known, unknown]
    rejected_in, rejected_out, _ = metrics.roc_curve(is_out, scores, drop_intermediate=False)
    accepted_out, accepted_in, _ = metrics.roc_curve(1 - is_out, -scores, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(1 - is_out, -scores)
    return {
        "auroc": metrics.roc_auc_score(is_out, scores),
        "aupr_in": metrics.average_precision_score(1 - is_out, -scores),
        "aupr_out": metrics.average_precision_score(is_out, scores),
        "fpr95_in": accepted_out[np.argmax(accepted_in >= 0.95)],
        "fpr95_out": rejected_in[np.argmax(rejected_out >= 0.95)],
        "detection_error": np.min(rejected_in + 1 - rejected_out) / 2,
        "f1": np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)),
    }


def calibrated_metrics(known, unknown, threshold):
    return {
        "threshold": threshold,
        "sensitivity": np.mean(known <= threshold),
        "specificity": np.mean(unknown > threshold),
        "accuracy": np.mean(np.r_[known <= threshold, unknown > threshold]),
    }


def assert_metrics(cell, known, unknown, calibrations, prefix=""):
    """Check one cell of a dataset against its scores."""
    rounded = np.vectorize(lambda score: float(f"{score:.11g}"))  # so that scores equal in theory are tied
    for name, value in ranking_metrics(rounded(known), rounded(unknown)).items():
        np.testing.assert_allclose(cell[prefix + name], value, atol=1e-9, err_msg=name)
    for calibration, scores in calibrations.items():
        for tpr in cell.tpr.values:
            found = cell.sel(calibration=calibration, tpr=tpr)
            for name, value in calibrated_metrics(known, unknown, threshold(scores, tpr, calibration)).items():
                np.testing.assert_allclose(found[prefix + name], value, rtol=1e-6, err_msg=f"{calibration} {name}")
