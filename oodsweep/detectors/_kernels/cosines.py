"""One minus the cosine between rows and means; for a correlation, after each is centred on its own level."""

import numpy as np

from oodsweep._core.arrays import Bools, Floats
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.centres import squared_to_centres
from oodsweep.detectors._kernels.columns import CONSTANT, moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training, fill_scores, lengths
from oodsweep.errors import UndefinedError


@fact
def directed_mean(train: Training, centred: bool) -> Floats:
    """Return the training mean, or raise `UndefinedError` if it is 0; with `centred`, if its entries are all equal."""
    mean = moments(train).mean
    level = mean.sum() / train.d if centred else 0.0
    if not (mean - level) @ (mean - level) > train.d * (CONSTANT * level) ** 2:
        name = "correlation" if centred else "cosine"
        raise UndefinedError(f"the training mean has no direction, so its {name} with a row is undefined")
    return mean


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), f8, b1, f8[:, :])", reorder=True)
def _fill_cosines(rows: Floats, offsets: Floats, mean: Floats, push: float, centred: bool, out: Floats) -> None:
    d = len(mean)
    mean_level = 0.0
    if centred:
        for j in range(d):
            mean_level += mean[j] / d
    for i in range(len(rows)):
        row = rows[i]
        level = 0.0
        if centred:
            for j in range(d):
                level += row[j]
            level /= d
        other_level = mean_level + push * (mean_level - level)
        for s in range(len(offsets)):
            own = 0.0
            other = 0.0
            product = 0.0
            for j in range(d):
                a = row[j] + (offsets[s, j] - level)
                b = mean[j] + push * (mean[j] - row[j]) - other_level
                own += a * a
                other += b * b
                product += a * b
            if own <= d * (CONSTANT * level) ** 2 or other <= d * (CONSTANT * other_level) ** 2:
                out[s, i] = 1  # a vector of zeros is at a right angle to all others
                continue
            own_length = np.sqrt(own)
            other_length = np.sqrt(other)
            out[s, i] = 1 - product / (own_length * other_length)
            if out[s, i] < 1e-2:  # that cancels, whereas half the squared gap between the unit vectors does not
                own_scale = 1 / own_length
                other_scale = 1 / other_length
                total = 0.0
                for j in range(d):
                    a = row[j] + (offsets[s, j] - level)
                    b = mean[j] + push * (mean[j] - row[j]) - other_level
                    total += (a * own_scale - b * other_scale) ** 2
                out[s, i] = total / 2


def cosine_distances(queries: Queries, mean: Floats, *, centred: bool, push: float = 0) -> Floats:
    """Return one minus each query's cosine with a mean, as (shifts, rows).

    Parameters
    ----------
    queries
        The rows x.
    mean
        The other vector is `mean + push * (mean - x)`.
    centred
        Whether both are first centred on their own level, which gives the correlation.
    push
        With 1 / (n - 1), the mean of n rows becomes that of the others.
    """
    direction = queries.direction - queries.direction.mean() if centred else queries.direction
    return fill_scores(_fill_cosines, queries, queries.shifts[:, None] * direction, mean, push, centred)


def _directions(rows: Floats, *, centred: bool) -> tuple[Floats, Bools]:
    """Return rows at unit length, `centred` on their own level or not, and whether each has a direction at all."""
    level = np.zeros(len(rows))
    if centred:
        level = rows.mean(axis=1)
        rows = rows - level[:, None]
    length = lengths(rows)
    has_direction = length > np.sqrt(rows.shape[1]) * CONSTANT * np.abs(level)
    return rows * (1 / np.where(has_direction, length, np.inf))[:, None], has_direction


def cosine_distances_to_all(queries: Queries, means: Floats, *, centred: bool) -> Floats:
    """Return one minus unshifted queries' cosines with several means that have a direction, as (means, rows)."""
    unit_means, _ = _directions(means, centred=centred)
    out = np.empty((len(means), queries.n))

    def fill(block: slice) -> None:
        unit, has_direction = _directions(queries.take(block), centred=centred)
        squared = squared_to_centres(Queries(unit), unit_means)
        squared[:, ~has_direction] = 2  # a right angle
        np.multiply(squared, 0.5, out=out[:, block])

    by_rows(fill, queries.n, width=queries.d * (4 + len(means) / 20), size=max(512, 2**18 // queries.d))
    return out
