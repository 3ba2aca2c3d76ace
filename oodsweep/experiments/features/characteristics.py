"""What a class's features are like: each figure is a mean over the features that are not constant."""

import numpy as np

from oodsweep._core.arrays import Floats, blocks
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.rows import Training
from oodsweep.results.store.schema import Variable

CHARACTERISTICS = [
    Variable("class_rows", "Training rows", ("label",)),
    Variable("class_variance", "Mean variance of the features", ("label",)),
    Variable("class_correlation", "Mean absolute correlation between features", ("label",)),
    Variable("class_kurtosis", "Mean kurtosis (3 for a normal)", ("label",)),
    Variable("class_skewness", "Mean skewness", ("label",)),
    Variable("class_normality", "Mean D'Agostino-Pearson p-value", ("label",)),
    Variable("class_outliers", "Mean count of rows outside the 1.5 IQR fences", ("label",)),
]
_NORMALITY_ROWS = 8  # the fewest that the test accepts


def characterise(train: Training) -> Floats:
    """Return `CHARACTERISTICS`."""
    from scipy import stats

    mean, variance = moments(train)
    varying = variance > 0
    if not (d := int(varying.sum())):
        return np.array([train.n, *[np.nan] * (len(CHARACTERISTICS) - 1)])
    columns = train.rows.T[varying]
    columns.sort(axis=1)
    first, third = np.quantile(columns, [0.25, 0.75], axis=1, keepdims=True)
    outside = (columns < first - 1.5 * (third - first)) | (columns > third + 1.5 * (third - first))
    z = (train.rows.T[varying] - mean[varying, None]) / np.sqrt(variance[varying, None])
    summed = sum(np.abs(z[block] @ z.T).sum() for block in blocks(d, 2**22 // d)) / train.n
    squares = z * z
    return np.array(
        [
            train.n,
            variance[varying].mean(),
            (summed - d) / (d * (d - 1)) if d > 1 else np.nan,
            np.einsum("ij,ij", squares, squares) / z.size,
            np.einsum("ij,ij", squares, z) / z.size,
            stats.normaltest(z, axis=1).pvalue.mean() if train.n >= _NORMALITY_ROWS else np.nan,
            outside.sum() / d,
        ]
    )
