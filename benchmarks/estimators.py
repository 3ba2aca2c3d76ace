"""Race each estimator against its peers: fit, find the threshold, score 2,000 queries. `estimators.py [LABEL ...]`"""

import sys
from functools import partial

import faiss
import numpy as np
from measuring import best_time, header, row
from peers import PLAIN
from pyod.models.abod import ABOD
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from scipy.spatial import KDTree
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import KFold
from sklearn.neighbors import LocalOutlierFactor

from oodsweep.detectors import make_detector

SIZES = [(500, 10), (50_000, 3), (2500, 750), (20_000, 1000)]


def scored(fit):
    """Take the threshold from the training rows' own scores."""

    def job(train, queries):
        score = fit(train)
        return score(queries) > np.quantile(score(train), 0.95)

    return job


def predicted(make):
    return lambda train, queries: make().fit(train).predict(queries)


def pairwise(metric):
    return scored(lambda train: partial(pairwise_distances, Y=train.mean(axis=0, keepdims=True), metric=metric))


def covariance(kind):
    return scored(lambda train: kind().fit(train).mahalanobis)


def cross_fitted(fit):
    """Take it from five folds, as our detectors do that have no closed form."""

    def job(train, queries):
        held_out = [fit(train[kept])(train[held]) for kept, held in KFold().split(train)]
        return fit(train)(queries) > np.quantile(np.concatenate(held_out), 0.95)

    return job


def tree(train, queries):
    search = partial(KDTree(train).query, workers=-1)
    return search(queries, 10)[0].mean(axis=1) > np.quantile(search(train, 11)[0][:, 1:].mean(axis=1), 0.95)


@scored
def flat_index(train):
    (index := faiss.IndexFlatL2(train.shape[1])).add(train.astype(np.float32))
    return lambda rows: np.sqrt(index.search(rows.astype(np.float32), 10)[0]).mean(axis=1)


def outside(model):
    return lambda rows: np.linalg.norm(rows - model.inverse_transform(model.transform(rows)), axis=1)


@cross_fitted
def angle(train):
    line = TruncatedSVD(1, algorithm="arpack").fit(train).components_[0]
    return lambda rows: np.arccos(abs(rows @ line) / np.linalg.norm(rows, axis=1))


def peers(d):
    found = {name: {"SciPy": scored(fit)} for name, fit in PLAIN.items()}
    for name in ("irwd", "minmax_fraction", "minmax_distance"):
        found[name] = {"NumPy": found[name]["SciPy"]}
    for name, metric in {"ed": "euclidean", "manhattan": "manhattan", "cosine": "cosine"}.items():
        found[name]["scikit-learn"] = pairwise(metric)
    found["md"]["scikit-learn"] = covariance(EmpiricalCovariance)
    found["knn"] = {"scikit-learn": found["knn"]["SciPy"], "PyOD": predicted(partial(KNN, n_neighbors=10, n_jobs=-1))}
    found["knn"] |= {"SciPy": tree} if d <= 10 else {}
    return found | {
        "lof": {
            "scikit-learn": predicted(partial(LocalOutlierFactor, 10, novelty=True, contamination=0.05, n_jobs=-1)),
            "PyOD": predicted(partial(LOF, 10)),
        },
        "mdp": found["md"],
        "rmd": found["md"],
        "md(shrinkage='ledoit-wolf')": {"scikit-learn": covariance(LedoitWolf)},
        "residual": {"scikit-learn": cross_fitted(lambda train: outside(PCA(d // 2).fit(train)))},
        "subspace": {"scikit-learn": angle},
        "abof(k=10)": {"PyOD": predicted(partial(ABOD, n_neighbors=10))},
    }


def data(n, d, queries=2000):
    rows = np.random.default_rng(0).standard_normal((n + queries, d))
    return rows[:n], rows[n:]


def compare(label, jobs, rows):
    """Return our time, the fastest peer's over it, and that peer."""
    detector = make_detector(label)
    ours = best_time(lambda: detector.fit(rows[0]).predict(rows[1]))
    theirs, name = min((best_time(partial(job, *rows)), name) for name, job in jobs.items())
    return f"{ours * 1e3:,.1f} ms, {theirs / ours:.1f}x {name}"


if __name__ == "__main__":
    header("detector", *(f"n = {n:,}, d = {d:,}" for n, d in SIZES))
    for label in sys.argv[1:] or peers(1):
        predicted(partial(make_detector, label))(*data(50, 3))  # load the kernels
        row(label, *(compare(label, peers(d)[label], data(n, d)) for n, d in SIZES))
    if not sys.argv[1:]:
        row("knn", *(compare("knn", {"faiss": flat_index}, data(n, d)) for n, d in SIZES))
        exact = {"PyOD": predicted(partial(ABOD, method="default"))}
        print("\nExact abof at n = 100, d = 10:", compare("abof", exact, data(100, 10)))
