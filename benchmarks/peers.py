"""The detectors as one writes them with NumPy, SciPy and scikit-learn: each fits, and returns its scoring function."""

from functools import partial

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import MinMaxScaler


def to_mean(train, metric, **options):
    mean = [train.mean(axis=0)]
    return lambda rows: cdist(mean, rows, metric, **options)[0]


def sed(train):
    return to_mean(train, "seuclidean", V=train.var(axis=0))


def md(train):
    mean, root = train.mean(axis=0), cholesky(np.atleast_2d(np.cov(train, rowvar=False)), lower=True)
    return lambda rows: np.sqrt(np.square(solve_triangular(root, (rows - mean).T, lower=True)).sum(axis=0))


def knn(train, k=10):
    search = NearestNeighbors(n_neighbors=k).fit(train).kneighbors
    return lambda rows: search(rows)[0].mean(axis=1)


def lof(train, k=10):
    normality = LocalOutlierFactor(k, novelty=True).fit(train).score_samples
    return lambda rows: -normality(rows)


def irwd(train, n_proj=1000):
    directions = np.random.default_rng(1_000_003).standard_normal((n_proj, train.shape[1]))
    lines = np.sort(directions @ train.T)

    def score(rows):
        ranks = map(partial(np.searchsorted, side="right"), lines, directions @ rows.T)
        return -sum(np.minimum(rank, len(train) - rank) for rank in ranks) / lines.size

    return score


def minmax_fraction(train):
    scaler = MinMaxScaler().fit(train)
    return lambda rows: np.mean((rows < scaler.data_min_) | (rows > scaler.data_max_), axis=1)


def minmax_distance(train):
    scaler, precision = MinMaxScaler().fit(train), 1 / train.var(axis=0)
    return lambda rows: np.sqrt(np.square(rows - np.clip(rows, scaler.data_min_, scaler.data_max_)) @ precision)


PLAIN = {function.__name__: function for function in (sed, md, knn, lof, irwd, minmax_fraction, minmax_distance)} | {
    "ed": partial(to_mean, metric="euclidean"),
    "manhattan": partial(to_mean, metric="cityblock"),
    "minkowski": partial(to_mean, metric="minkowski", p=3),
    "cosine": partial(to_mean, metric="cosine"),
    "correlation": partial(to_mean, metric="correlation"),
}
