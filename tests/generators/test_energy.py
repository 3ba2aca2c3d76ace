import numpy as np

from oodsweep.generators.energy import energy_shares


def test_shares_are_the_eigenvalues_of_the_uncentred_scatter():
    rows = (np.random.default_rng(0).standard_normal((60, 4)) + 300).astype(np.float16)
    labels = np.repeat(["a", "b"], 30)
    shares = energy_shares(rows, labels)
    for label in "ab":
        own = rows[labels == label].astype(float)
        np.testing.assert_allclose(shares[label], np.linalg.eigvalsh(own.T @ own)[::-1] / (own**2).sum(), rtol=1e-6)


def test_a_class_of_zeros_has_no_shares():
    assert np.isnan(energy_shares(np.zeros((2, 2)), np.array(["a", "a"]))["a"]).all()
