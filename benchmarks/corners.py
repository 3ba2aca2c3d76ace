"""The cases beside the common ones: large k, copies, few rows, many classes, k as an axis, and on request a GPU.

Each is timed against its yardstick in the same run. Unless it says otherwise, a time is that of fit, threshold and
scoring. The comparison with faiss is made if that is installed.
"""

import argparse
import importlib.util
import tempfile
from pathlib import Path

import numpy as np
from measuring import best_time, header, oodsweep, row

from oodsweep.detectors import make_detector


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def compare(case, ours, yardstick, theirs):
    row(case, f"{ours:.3g} s", yardstick, f"{theirs:.3g} s", f"{ours / theirs:.2f}")


def whole(label, train, queries, classes=None, **options):
    return best_time(lambda: make_detector(label, **options).fit(train, classes).predict(queries))


def large_k(shrink):
    train = normal(30_000 // shrink, 512)
    queries = normal(5000 // shrink, 512, seed=1)
    seconds = {}
    for k in (10, 100, 1000):
        detector = make_detector(f"knn(k={k})")
        seconds[k] = best_time(lambda detector=detector: detector.fit(train))
        scoring = best_time(lambda detector=detector: detector.predict(queries))
        seconds[k] += scoring
        if importlib.util.find_spec("faiss"):
            compare(f"`knn(k={k})`, scoring alone", scoring, "faiss", faiss_time(train, queries, k))
    compare(f"`knn(k=1000)`, {len(train):,} x 512", seconds[1000], "k = 10", seconds[10])


def faiss_time(train, queries, k):
    import faiss

    index = faiss.IndexFlatL2(train.shape[1])
    index.add(train.astype(np.float32))
    return best_time(lambda: np.sqrt(index.search(queries.astype(np.float32), k)[0]).mean(axis=1))


def copies(shrink):
    train = normal(15_000 // shrink, 512)
    queries = normal(5000 // shrink, 512, seed=1)
    repeated = np.repeat(train[: len(train) // 100], 100, axis=0)
    compare("`knn`, each row 100 times", whole("knn", repeated, queries), "distinct rows", whole("knn", train, queries))


def thin_svd(train, queries, shrinkage):
    """Score queries, and the training rows for a threshold, in the rows' span."""
    n, d = train.shape
    mean = train.mean(axis=0)
    _, values, axes = np.linalg.svd(train - mean, full_matrices=False)
    variances = values**2 / (n - 1)
    target = shrinkage * variances.sum() / d

    def score(rows):
        centred = rows - mean
        along = (centred @ axes.T) ** 2
        outside = np.einsum("ij,ij->i", centred, centred) - along.sum(axis=1)
        return np.sqrt(along @ (1 / ((1 - shrinkage) * variances + target)) + outside / target)

    return score(queries), np.quantile(score(train), 0.95)


def few_rows(shrink):
    train = normal(200, 5000 // shrink)
    queries = normal(2000, 5000 // shrink, seed=1)
    found = make_detector("md(shrinkage=0.1)").fit(train).outlierness(queries)
    np.testing.assert_allclose(found, thin_svd(train, queries, 0.1)[0], rtol=1e-8)
    theirs = best_time(lambda: thin_svd(train, queries, 0.1))
    compare(f"`md(shrinkage=0.1)`, 200 x {train.shape[1]:,}", whole("md(shrinkage=0.1)", train, queries), "SVD", theirs)


def one_product(name, train, classes, queries):
    """Score queries, and the training rows for a threshold, against all classes with one product."""
    groups = [train[classes == number] for number in range(classes.max() + 1)]
    means = np.array([group.mean(axis=0) for group in groups])

    def whitener(centred):
        return np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(centred))).T

    def squared(rows, centres):
        return np.einsum("ij,ij->i", rows, rows)[:, None] + (centres**2).sum(axis=1) - 2 * rows @ centres.T

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    within = whitener(train - means[classes]) if name in ("mdp", "rmd") else None
    total = whitener(train - train.mean(axis=0)) if name == "rmd" else None
    weights = 1 / np.array([group.var(axis=0) for group in groups]) if name == "sed" else None

    def score(rows):
        if name == "ed":
            return np.sqrt(squared(rows, means).min(axis=1))
        if name == "sed":
            table = rows**2 @ weights.T - 2 * rows @ (weights * means).T + (weights * means**2).sum(axis=1)
            return np.sqrt(table.min(axis=1))
        if name == "cosine":
            return 1 - (unit(rows) @ unit(means).T).max(axis=1)
        nearest = squared(rows @ within, means @ within).min(axis=1)
        return np.sqrt(nearest) if name == "mdp" else nearest - (((rows - train.mean(axis=0)) @ total) ** 2).sum(axis=1)

    return score(queries), np.quantile(score(train), 0.95)


def many_classes(shrink):
    count = 500 // shrink
    classes = np.arange(100 * count) % count
    train = normal(len(classes), 512) + normal(count, 512, seed=2)[classes]
    queries = normal(10_000 // shrink, 512, seed=1)
    for name in ("mdp", "rmd", "ed", "sed", "cosine"):
        found = make_detector(name).fit(train, classes).outlierness(queries)
        np.testing.assert_allclose(found, one_product(name, train, classes, queries)[0], rtol=1e-7)
        theirs = best_time(lambda name=name: one_product(name, train, classes, queries))
        compare(f"`{name}`, {count} classes", whole(name, train, queries, classes), "one product", theirs)


def k_axis(shrink):
    def command(ks):
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, "study.toml")
            study.write_text(
                f"[grid]\nn = 2500\nd = 750\nh = 8\nseed = {list(range(10 // shrink))}\nk = {ks}\n"
                'detector = ["knn(k=$k)", "lof(k=$k)"]\n'
            )
            return oodsweep("run", study, "--out", Path(folder, "run")).seconds

    compare("the command for k = 1 to 100", command(list(range(1, 101))), "k = 100", command([100]))


def gpu(shrink):
    train = np.random.default_rng(0).standard_normal((200_000 // shrink, 2048), np.float32)
    queries = normal(10_000 // shrink, 2048, seed=1)
    compare("`knn` on a GPU", whole("knn", train, queries, device="cuda"), "the cores", whole("knn", train, queries))


CASES = {case.__name__: case for case in (large_k, copies, few_rows, many_classes, k_axis, gpu)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all but gpu")
    parser.add_argument("--small", action="store_true", help="a fifth of each size")
    arguments = parser.parse_args()
    for warming in ("knn", "mdp", "sed", "cosine"):
        make_detector(warming).fit(normal(1500, 20), np.arange(1500) % 5)
    header("case", "time", "against", "time", "ratio")
    for name in arguments.cases or [name for name in CASES if name != "gpu"]:
        CASES[name](5 if arguments.small else 1)
