import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodsweep.detectors.thresholds import quantiles
from oodsweep.experiments.metrics import detection_metrics

scores = st.lists(st.integers(-12, 12).map(lambda x: x / 4), min_size=1, max_size=60).map(np.sort)


@settings(max_examples=150)
@given(scores, scores, st.integers(-13, 13))
def test_metrics_are_scikit_learns_ties_included(known, unknown, threshold):
    expected = oracles.ranking_metrics(known, unknown) | oracles.calibrated_metrics(known, unknown, threshold / 4)
    found = detection_metrics(known, unknown[None], np.array([threshold / 4]))
    assert {name: values.item() for name, values in found.items()} == pytest.approx(expected)


@given(scores, scores)
def test_scores_that_differ_by_rounding_are_tied(known, unknown):
    def jitter(values):
        return np.sort(values * (1 + 1e-13 * np.random.default_rng(len(values)).normal(size=len(values))))

    exact, rounded = (detection_metrics(f(known), f(unknown)[None], known[:1]) for f in (np.sort, jitter))
    np.testing.assert_equal(rounded, exact)


@given(scores, st.lists(st.floats(0, 1), min_size=1, max_size=5))
def test_quantiles_are_numpys(values, levels):
    np.testing.assert_allclose(quantiles(values[None], np.array(levels))[0], np.quantile(values, levels), atol=1e-14)


@settings(max_examples=60)
@given(st.integers(1, 200), st.integers(1, 200), st.floats(-6, 9), st.integers(0, 3))
def test_metrics_of_scores_that_hardly_overlap(n_known, n_unknown, shift, digits):
    rng = np.random.default_rng(n_known)
    known = np.sort(rng.normal(size=n_known).round(digits))
    unknown = np.sort(rng.normal([[shift], [0]], size=(2, n_unknown)).round(digits))
    found = detection_metrics(known, unknown, np.array([[np.nan]]))
    for row in range(2):
        expected = oracles.ranking_metrics(known, unknown[row])
        assert {name: found[name][row] for name in expected} == pytest.approx(expected)
    assert found["accuracy"].shape == (2, 1, 1)
    assert np.isnan(found["accuracy"]).all()
