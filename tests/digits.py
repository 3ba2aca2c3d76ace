"""scikit-learn's digits as the files of a features study, with 8 and 9 held out."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

PIXELS, LABELS = load_digits(return_X_y=True)
ROWS = PCA(12, random_state=0).fit_transform(PIXELS)
TRAIN, TEST = slice(0, None, 2), slice(1, None, 2)
KNOWN = np.arange(8)
_rng = np.random.default_rng(0)
NOISE = 9 * _rng.normal(size=(70, 12))
VALIDATION = (ROWS + _rng.normal(size=ROWS.shape))[::5][LABELS[::5] < 8]
VALIDATION_LABELS = LABELS[::5][LABELS[::5] < 8]
VALIDATION_UNKNOWN = 7 * _rng.normal(size=(40, 12))
SAMPLED = ROWS[TEST, :, None] + 5 * _rng.normal(size=(*ROWS[TEST].shape, 4))


def write_files():
    for name, rows in {"pca": ROWS, "pixels": PIXELS}.items():
        np.savez(f"{name}-train.npz", x=rows[TRAIN], y=LABELS[TRAIN])
        np.savez(f"{name}-test.npz", x=rows[TEST], y=LABELS[TEST])
    np.save("noise.npy", NOISE)
    np.savez("validation.npz", VALIDATION, VALIDATION_LABELS)
    np.save("validation-unknown.npy", VALIDATION_UNKNOWN)
    np.savez("sampled.npz", SAMPLED, LABELS[TEST])


def write_head():
    """Train a classifier of the known classes, and save it as head.npz."""
    classifier = LogisticRegression(C=1e-4).fit(*known_rows(TRAIN))
    np.savez("head.npz", weight=classifier.coef_, bias=classifier.intercept_)
    return classifier


def tables(name="pca", **entries):
    files = {"train": f"{name}-train.npz", "known": f"{name}-test.npz", "unknown_labels": [8, 9]}
    return {"experiment": "features", "data": {name: files | entries}}


def of_class(label, split, rows=ROWS):
    return rows[split][np.isin(LABELS[split], label)]


def known_rows(split, rows=ROWS):
    """Return the rows of the known classes, and their labels."""
    return of_class(KNOWN, split, rows), of_class(KNOWN, split, LABELS)
