import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodsweep.detectors import ED, KNN
from oodsweep.detectors.thresholds import quantile_thresholds

METHODS = {"train": "linear", "loo": "weibull", "validation": "weibull"}


@pytest.mark.parametrize("calibration", METHODS)
@given(n=st.integers(1, 200), tpr=st.floats(0, 1) | st.sampled_from([0.95, 0.99]))
def test_thresholds_are_numpys_quantiles(calibration, n, tpr):
    scores = np.sort(np.random.default_rng(n).normal(size=n))
    expected = np.quantile(scores, [tpr], method=METHODS[calibration])
    np.testing.assert_allclose(quantile_thresholds(scores, np.array([tpr]), calibration), expected, atol=1e-13)


@pytest.mark.parametrize("scores", [[], [1, 2, 3, np.nan]])
def test_there_is_no_threshold_without_scores(scores):
    assert np.isnan(quantile_thresholds(np.array(scores, float), np.array([0.1]), "loo")).all()


@pytest.mark.parametrize(("n", "tpr"), [(25, 0.95), (100, 0.99)])
def test_few_validation_rows_accept_the_target_share(n, tpr):
    """A uniform score's threshold is the share that it accepts. The linear quantile gives 0.916 and 0.980."""
    draws = np.sort(np.random.default_rng(0).uniform(size=(3000, n)))
    accepted = [quantile_thresholds(scores, np.array([tpr]), "validation") for scores in draws]
    assert np.mean(accepted) == pytest.approx(tpr, abs=0.003)


@pytest.mark.parametrize("detector", [ED(), KNN(k=3)])
def test_few_training_rows_accept_the_target_share(detector):
    draws = np.random.default_rng(0).normal(size=(400, 125, 10))
    accepted = [detector.fit(rows[:25]).predict(rows[25:]) == 1 for rows in draws]
    assert np.mean(accepted) == pytest.approx(0.95, abs=0.012)
