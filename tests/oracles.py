"""Each detector as its definition reads: slow, in float64, and sharing no code with oodsweep."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf_shrinkage

from oodsweep.labels import parse_label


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
    return mdp(train, rows, **options) ** 2 - mdp(train, rows, **options) ** 2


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
    directions = np.random.default_rng(seed).standard_normal((n_proj, train.shape[1]))
    below = np.array([((train - row) @ directions.T <= 0).sum(axis=0) for row in rows])
    return -np.minimum(below, len(train) - below).mean(axis=1) / len(train)


def abof(train, rows, weighted=True, k=None, spread="variance"):
    if len(train) < 3:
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
