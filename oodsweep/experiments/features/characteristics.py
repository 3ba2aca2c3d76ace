"""What a class's features are like: each figure is a mean over the features that are not constant."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import ALL, Floats, Ints, blocks
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.rows import RowSource, Training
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
_CACHED_NUMBERS = 2**15
_HELD_NUMBERS = 2**24  # at a time, so that a class of any size takes little memory


def characterise(rows: RowSource) -> dict[str, float]:
    """Return `CHARACTERISTICS` by name; those that the class has too few rows or features for are NaN.

    Parameters
    ----------
    rows : RowSource
        The class's training rows.
    """
    train = Training(rows)
    variance = moments(train).variance
    varying = np.flatnonzero(variance)
    found = {variable.name: np.nan for variable in CHARACTERISTICS} | {"class_rows": train.n}
    if not len(varying):
        return found
    skewness, kurtosis = _higher_moments(train, varying)
    found["class_variance"] = variance[varying].mean()
    found["class_skewness"] = skewness.mean()
    found["class_kurtosis"] = kurtosis.mean()
    found["class_outliers"] = _count_outliers(rows)[varying].mean()
    if train.n >= _NORMALITY_ROWS:
        found["class_normality"] = _normality(skewness, kurtosis, train.n).mean()
    if len(varying) > 1:
        pairs = len(varying) * (len(varying) - 1)
        found["class_correlation"] = (_sum_correlations(train, varying) - len(varying)) / pairs
    return found


def _standardised(train: Training, varying: Ints, size: int | None = None) -> Iterator[Floats]:
    """Yield the varying features with a mean of 0 and a variance of 1, `size` rows at a time."""
    mean = moments(train).mean[varying]
    scale = 1 / np.sqrt(moments(train).variance[varying])
    for _, block in train.blocks(size):
        standard = block.take(varying, axis=1)
        standard -= mean
        standard *= scale
        yield standard


def _higher_moments(train: Training, varying: Ints) -> tuple[Floats, Floats]:
    """Return each varying feature's skewness and kurtosis."""
    cubes = np.zeros(len(varying))
    fourths = np.zeros(len(varying))
    for standard in _standardised(train, varying, max(1, _CACHED_NUMBERS // len(varying))):
        squares = standard * standard
        cubes += np.einsum("ij,ij->j", squares, standard)
        fourths += np.einsum("ij,ij->j", squares, squares)
    return cubes / train.n, fourths / train.n


def _sum_correlations(train: Training, varying: Ints) -> float:
    """Sum the absolute values of the correlation matrix, a stripe of it at a time."""
    total = 0.0
    for stripe in blocks(len(varying), _HELD_NUMBERS // len(varying)):
        products = reduce(iadd, (standard[:, stripe].T @ standard for standard in _standardised(train, varying)))
        total += np.abs(products, out=products).sum() / train.n
    return total


def _count_outliers(rows: RowSource) -> Ints:
    """Count, for each feature, the rows outside Tukey's fences."""
    counts = np.empty(rows.d, np.int64)
    for stripe in blocks(rows.d, _HELD_NUMBERS // rows.n):
        stored = rows.array[ALL if rows.indices is None else rows.indices, stripe]
        # float32 holds narrower numbers exactly, and sorts fastest.
        columns = np.array(stored.T, np.result_type(stored.dtype, np.float32), order="C")
        columns.sort(axis=1)
        first = _quantile(columns, 0.25)
        third = _quantile(columns, 0.75)
        reach = 1.5 * (third - first)
        counts[stripe] = np.count_nonzero((columns < first - reach) | (columns > third + reach), axis=1)
    return counts


def _quantile(ascending: NDArray[Any], level: float) -> Floats:
    """Return `numpy.quantile` of each sorted row, as a column."""
    place = level * (ascending.shape[1] - 1)
    neighbours = ascending[:, [int(place), int(np.ceil(place))]].astype(np.float64)
    return np.quantile(neighbours, place % 1, axis=1, keepdims=True)


def _normality(skewness: Floats, kurtosis: Floats, count: int) -> Floats:
    """Return the p-values of D'Agostino and Pearson's test. SciPy's takes only the rows, and all at once."""
    n = float(count)
    # The skewness as a standard normal, by D'Agostino (1970).
    scaled = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w_squared = np.sqrt(2 * (beta - 1)) - 1
    skewness_z = np.arcsinh(scaled * np.sqrt((w_squared - 1) / 2)) / np.sqrt(np.log(w_squared) / 2)

    # The kurtosis likewise, by Anscombe and Glynn (1983).
    expected = 3 * (n - 1) / (n + 1)
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skew = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    freedom = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    standard = (kurtosis - expected) / np.sqrt(variance)
    root = np.cbrt((1 - 2 / freedom) / (1 + standard * np.sqrt(2 / (freedom - 4))))
    kurtosis_z = (1 - 2 / (9 * freedom) - root) / np.sqrt(2 / (9 * freedom))

    return np.exp(-(skewness_z**2 + kurtosis_z**2) / 2)  # the tail of chi-squared with two degrees of freedom
