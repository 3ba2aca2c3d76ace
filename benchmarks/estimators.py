"""Race each estimator against its peers: fit, find the threshold, score 2,000 queries."""

import argparse
from functools import partial

import faiss
import numpy as np
from measuring import best_time, header, row
from peers import PLAIN, PYTORCH_OOD, pytorch_ood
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
from oodsweep.detectors.registry import HEAD_MEASURES

SIZES = [(500, 10), (50_000, 3), (2500, 750), (20_000, 1000)]
LABELLED_SIZES = [(500, 20, 5), (20_000, 512, 100)]
QUERIES = 2000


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
    index = faiss.IndexFlatL2(train.shape[1])
    index.add(train.astype(np.float32))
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
        "md(shrinkage='ledoit-wolf')": {"scikit-learn": covariance(LedoitWolf)},
        "residual": {"scikit-learn": cross_fitted(lambda train: outside(PCA(d // 2).fit(train)))},
        "subspace": {"scikit-learn": angle},
        "abof(k=10)": {"PyOD": predicted(partial(ABOD, n_neighbors=10))},
    }


def data(n, d):
    rows = np.random.default_rng(0).standard_normal((n + QUERIES, d))
    return rows[:n], rows[n:]


def verdict(ours, theirs, name):
    return f"{ours * 1e3:,.1f} ms, {theirs / ours:.1f}x {name}"


def compare(label, jobs, rows):
    """Return our time, the fastest peer's over it, and that peer."""
    train, queries = rows
    detector = make_detector(label)
    ours = best_time(lambda: detector.fit(train).predict(queries))
    return verdict(ours, *min((best_time(partial(job, train, queries)), name) for name, job in jobs.items()))


def compare_labelled(name, n, d, class_count):
    """Return the same against pytorch-ood, on a ReLU's output. Both take the threshold from validation rows."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((class_count, d), np.float32)
    classes = np.arange(n + 2 * QUERIES) % class_count
    rows = np.maximum(centres[classes] + rng.standard_normal((len(classes), d), np.float32), 0)
    train, validation, queries = np.split(rows, [n, n + QUERIES])
    head = (centres / d**0.5, np.zeros(class_count, np.float32))
    options = {"head": head} if name in HEAD_MEASURES else {"calibration_rows": 1}
    detector = make_detector(name, **options)

    def theirs():
        score = pytorch_ood(name, train, classes[:n], head)
        return score(queries) > np.quantile(score(validation), 0.95)

    ours = best_time(lambda: detector.fit(train, classes[:n]).calibrate(validation).predict(queries), budget=0.3)
    return verdict(ours, best_time(theirs, budget=0.3), "pytorch-ood")


def race_unlabelled(labels, sizes):
    header("detector", *(f"n = {n:,}, d = {d:,}" for n, d in sizes))
    for label in labels:
        make_detector(label).fit(data(50, 3)[0])  # load the kernels
        row(label, *(compare(label, peers(d)[label], data(n, d)) for n, d in sizes))
        if label == "knn":
            row(label, *(compare(label, {"faiss": flat_index}, data(n, d)) for n, d in sizes))


def race_labelled(names, sizes):
    header("detector", *(f"n = {n:,}, d = {d:,}, {classes} classes" for n, d, classes in sizes))
    for name in names:
        compare_labelled(name, 200, 20, 2)  # load the kernels, and torch
        row(name, *(compare_labelled(name, *size) for size in sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="*", help="by default, all")
    parser.add_argument("--small", action="store_true", help="only the smallest size")
    arguments = parser.parse_args()
    wanted = arguments.labels or [*peers(1), *PYTORCH_OOD]
    sizes = slice(1 if arguments.small else None)
    race_unlabelled([label for label in peers(1) if label in wanted], SIZES[sizes])
    race_labelled([name for name in PYTORCH_OOD if name in wanted], LABELLED_SIZES[sizes])
    if not arguments.labels:
        exact = {"PyOD": predicted(partial(ABOD, method="default"))}
        print("\nExact abof at n = 100, d = 10:", compare("abof", exact, data(100, 10)))
