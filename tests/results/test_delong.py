import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oodsweep.results._delong import auroc_error, difference_error, placements

scores = st.lists(st.integers(0, 5), min_size=2, max_size=12).map(np.array)


def auroc(known, unknown):
    return (
        stats.mannwhitneyu(unknown, known, axis=-1, method="asymptotic").statistic / known.shape[-1] / unknown.shape[-1]
    )


def two_detectors(rng, *shape):
    """Scores with a correlation of 0.8, as (detector, ..., row)."""
    return rng.normal(size=shape) * 0.8**0.5 + rng.normal(size=(2, *shape)) * 0.2**0.5


@given(scores, scores)
def test_placements_are_the_means_of_the_table_of_all_pairs(known, unknown):
    pairs = (np.sign(unknown[:, None] - known) + 1) / 2
    found = placements(known, unknown)
    np.testing.assert_allclose(found.known, pairs.mean(axis=0), atol=1e-15)
    np.testing.assert_allclose(found.unknown, pairs.mean(axis=1), atol=1e-15)


def test_errors_agree_with_a_bootstrap():
    rng = np.random.default_rng(0)
    known = two_detectors(rng, 300).round(1)
    unknown = two_detectors(rng, 150).round(1) + np.array([[1.5], [1.2]])
    first, second = auroc(
        known[:, rng.integers(300, size=(2000, 300))], unknown[:, rng.integers(150, size=(2000, 150))]
    )
    assert auroc_error(known[0], unknown[0]) == pytest.approx(first.std(), rel=0.05)
    assert difference_error(known[0], unknown[0], known[1], unknown[1]) == pytest.approx(
        (first - second).std(), rel=0.05
    )


def test_the_interval_of_a_difference_covers_the_truth():
    rng = np.random.default_rng(1)
    shifts = np.array([1.5, 1.2])
    known = two_detectors(rng, 2000, 150)
    unknown = two_detectors(rng, 2000, 150) + shifts[:, None, None]
    truth = np.subtract(*stats.norm.cdf(shifts / 2**0.5))
    misses = np.abs(np.subtract(*auroc(known, unknown)) - truth)
    errors = np.array(list(map(difference_error, known[0], unknown[0], known[1], unknown[1])))
    assert (misses < 1.96 * errors).mean() == pytest.approx(0.95, abs=0.015)


def test_one_row_has_no_error():
    assert np.isnan(auroc_error([1.0], [0.0, 2.0]))
