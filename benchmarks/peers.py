"""The detectors as one writes them with other libraries: each fits, and returns its scoring function."""

import inspect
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
    mean = train.mean(axis=0)
    root = cholesky(np.atleast_2d(np.cov(train, rowvar=False)), lower=True)
    return lambda rows: np.sqrt(np.square(solve_triangular(root, (rows - mean).T, lower=True)).sum(axis=0))


def knn(train, k=10):
    search = NearestNeighbors(n_neighbors=k).fit(train).kneighbors
    return lambda rows: search(rows)[0].mean(axis=1)


def lof(train, k=10):
    normality = LocalOutlierFactor(k, novelty=True).fit(train).score_samples
    return lambda rows: -normality(rows)


def irwd(train, n_proj=1000, seed=1_000_003):
    directions = np.random.default_rng(seed).standard_normal((n_proj, train.shape[1]))
    lines = np.sort(directions @ train.T)

    def score(rows):
        ranks = map(partial(np.searchsorted, side="right"), lines, directions @ rows.T)
        return -sum(np.minimum(rank, len(train) - rank) for rank in ranks) / lines.size

    return score


def minmax_fraction(train):
    scaler = MinMaxScaler().fit(train)
    return lambda rows: np.mean((rows < scaler.data_min_) | (rows > scaler.data_max_), axis=1)


def minmax_distance(train):
    scaler = MinMaxScaler().fit(train)
    precision = 1 / train.var(axis=0)
    return lambda rows: np.sqrt(np.square(rows - np.clip(rows, scaler.data_min_, scaler.data_max_)) @ precision)


PLAIN = {function.__name__: function for function in (sed, md, knn, lof, irwd, minmax_fraction, minmax_distance)} | {
    "ed": partial(to_mean, metric="euclidean"),
    "manhattan": partial(to_mean, metric="cityblock"),
    "minkowski": partial(to_mean, metric="minkowski", p=3),
    "cosine": partial(to_mean, metric="cosine"),
    "correlation": partial(to_mean, metric="correlation"),
}

# Our name: pytorch-ood's class, what it scores, and the parameters that are our defaults.
PYTORCH_OOD = {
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
    "vim": ("ViM", "features", {}),
    "she": ("SHE", "features", {}),
    "nnguide": ("NNGuide", "features", {"k": 10}),
    "fdbd": ("fDBD", "features", {}),
    "nci": ("NCI", "features", {"alpha": 0.001}),
    "deep_knn": ("KNN", "features", {"k": 50}),
    "mdp": ("Mahalanobis", "features", {}),
    "rmd": ("RMD", "features", {}),
}


def pytorch_ood(name, train, classes, head, **params):
    """Fit pytorch-ood's detector to float32 rows and a head (weight, bias); it scores batches of 1,000 rows."""
    import torch
    from pytorch_ood import detector

    their_name, kind, defaults = PYTORCH_OOD[name]
    weight, bias = map(torch.from_numpy, head)
    layer = torch.nn.Linear(weight.shape[1], len(weight)).requires_grad_(False)
    layer.weight[:] = weight
    layer.bias[:] = bias
    inputs = {"logits": layer, "features": torch.nn.Identity(), "feature_maps": lambda rows: rows[:, :, None, None]}
    offered = {"model": None, "encoder": None, "backbone": None, "w": weight, "b": bias, "d": train.shape[1] // 2}
    offered["head"] = torch.nn.Sequential(torch.nn.Flatten(), layer) if kind == "feature_maps" else layer
    cls = getattr(detector, their_name)
    taken = {key: offered[key] for key in inspect.signature(cls).parameters if key in offered}
    peer = cls(**(taken | defaults | params))
    if peer.requires_fit:
        getattr(peer, f"fit_{kind}")(inputs[kind](torch.from_numpy(train)), torch.from_numpy(classes))
    predict = getattr(peer, f"predict_{kind}")

    def score(rows):
        batches = torch.from_numpy(rows).split(1000)
        return torch.cat([predict(inputs[kind](batch)) for batch in batches]).numpy()

    return score
