"""Rows that are mixtures of a base draw's pieces score as the same rows do by themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from oodsweep.detectors import make_detector
from oodsweep.detectors._kernels import bounds, products
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.mixtures import Mixture, Pieces
from oodsweep.detectors.rows import Queries, RowSource, Training

CUTS = (0, 7, 20, 30)


def mixed(base, gains, loadings):
    common = base[:, :20].sum(axis=1)
    widths = np.diff(CUTS)
    rows = base * np.repeat(gains, widths) + np.outer(common, np.repeat(loadings, widths))
    return RowSource(
        rows, mixture=Mixture(Pieces(base, CUTS), np.array(gains, float), common, np.array(loadings, float))
    )


@given(
    gains=st.lists(st.sampled_from([0, 1e-3, 0.5, 1, 300]), min_size=3, max_size=3),
    loading=st.sampled_from([-0.05, 0.01, 1, 100]),
    unmixed_queries=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_bounds_are_below_the_distances_and_close_to_them(gains, loading, unmixed_queries, seed):
    rng = np.random.default_rng(seed)
    train = Training(mixed(rng.normal(size=(60, 30)), gains, [loading, loading, 0]))
    mixing = ([1, 1, 1], [0, 0, 0]) if unmixed_queries else (gains, [loading, loading, 0])
    queries = Queries(mixed(rng.normal(size=(40, 30)), *mixing))
    source = products.cheapest_products(train, queries)
    assert type(source) is not products.Products
    left = source.left(slice(10, 40))
    right = source.right(slice(5, 60))
    terms = bounds.ByDistance(1).terms(train, queries, left, right)
    found = terms.columns - 2 * source.multiply(left, right) + terms.rows.T
    squared = cdist(queries.rows[10:], train.rows[5:], "sqeuclidean") * products.scale(train) ** 2
    assert (found <= squared).all()
    np.testing.assert_allclose(found, squared, atol=1e-4 * squared.max())


@pytest.mark.parametrize("label", ["knn", "lof", "irwd(n_proj=50)"])
@pytest.mark.parametrize(("gains", "size"), [([2, 0.5, 1], 1), ([0, 0, 0], 1), ([1, 1, 1], 1e25), ([1, 1, 1], 1e-25)])
def test_scores_do_not_change(label, gains, size):
    rng = np.random.default_rng(0)
    train = mixed(size * rng.normal(size=(1100, 30)), gains, [0.3, 0.1, 0])
    queries = mixed(size * rng.normal(size=(50, 30)), gains, [0.3, 0.1, 0])

    def scores(train, queries):
        fitted = Fitted(make_detector(label).measure(), Training(train))
        return np.concatenate([fitted.own(), fitted.loo(), *fitted.score(Queries(queries, [0, size]))])

    np.testing.assert_array_equal(scores(train, queries), scores(train.array, queries.array))
