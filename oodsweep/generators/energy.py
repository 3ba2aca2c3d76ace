"""How near each class lies to a line through the origin, which is what the `subspace` detector assumes."""

import numpy as np

__all__ = ["energy_shares"]


def energy_shares(rows: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Give each class's share of energy along its singular vectors, largest first. The rows are not centred.

    Parameters
    ----------
    rows : ndarray of shape (n, d)
    labels : ndarray of shape (n,)

    Returns
    -------
    dict
        The shares of each class. A class whose rows are all zero has no energy to share, and gets NaN.

    Examples
    --------
    >>> rows = np.array([[1, 1], [-2, -2], [3, 0], [0, 1]])
    >>> shares = energy_shares(rows, np.array(["line", "line", "cross", "cross"]))
    >>> shares["line"].round(6), shares["cross"].round(6)
    (array([1., 0.]), array([0.9, 0.1]))
    """
    shares = {}
    for label in np.unique(labels):
        energy = np.linalg.svdvals(rows[labels == label].astype(np.float64)) ** 2
        shares[str(label)] = energy / (energy.sum() or np.nan)
    return shares
