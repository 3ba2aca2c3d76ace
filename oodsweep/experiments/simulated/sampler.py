"""Makes the rows of detection cells, and keeps from one draw what the next can use. That changes no digit.

For one generator, d and seed, a smaller n's rows are the first of a larger n's, every shape is a linear map of the same
base rows, and the training rows do not depend on how the unknown rows are made.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.mixtures import MOST_PRODUCT_BYTES, Mixture, Pieces
from oodsweep.detectors.rows import Ladder, RowSource
from oodsweep.experiments.simulated.draws import Draw, Inliers, Sample, Splits
from oodsweep.generators.shapes import Shape
from oodsweep.generators.simulated import SPLITS, Distribution

T = TypeVar("T")

KEPT_NUMBERS = 2**24  # a larger base draw is shaped in place, to spare the memory
MIXED_COLUMNS = 128  # with fewer, a product costs less than mixing those of its pieces


class Savings(NamedTuple):
    """What a draw shares with others."""

    training: bool
    """Whether the facts of all its detectors are kept, for draws that differ only in their unknown rows."""
    piece_bytes: int
    """The memory of its pieces' products, which other shapes share; 0 if it is multiplied as it is."""


class _Last(Generic[T]):
    """The last thing that was made, which is freed before another is."""

    def __init__(self) -> None:
        self._kept: tuple[Hashable, T] | None = None

    def get(self, key: Hashable, make: Callable[[], T], suffices: Callable[[T], bool] = lambda _: True) -> T:
        kept = self._kept  # read once, since a worker may have several threads
        if kept is None or kept[0] != key or not suffices(kept[1]):
            kept = self._kept = None
            kept = self._kept = (key, make())
        return kept[1]

    def clear(self) -> None:
        self._kept = None


class _Base:
    """A draw's rows before they are shaped, and what its shapes share."""

    def __init__(self, rows: dict[str, Floats]) -> None:
        self.rows = rows
        self.inliers = Inliers({name: RowSource(split) for name, split in rows.items()})
        self.last_shape: _Last[Inliers] = _Last()
        self._pieces: _Last[dict[str, Pieces]] = _Last()

    def shaped(self, draw: Draw, name: str, *, mixed: bool) -> RowSource:
        """Return a split's rows; if `mixed`, with the mixture of their pieces that they are."""
        rows = _shaped(self.rows[name], draw, name, copy=True)
        if not mixed:
            return RowSource(rows)
        cuts = _cuts(draw)
        pieces = self._pieces.get(cuts, lambda: {split: Pieces(base, cuts) for split, base in self.rows.items()})
        is_shaped = name != "unknown" or draw.shape_unknown
        return RowSource(rows, mixture=_mixture(pieces[name], draw.shape if is_shaped else Shape()))

    def unshaped(self, draw: Draw) -> Splits | None:
        """Return the rows with the shape undone, if that can be done."""
        shape = draw.shape
        if draw.contaminated or not shape.is_well_conditioned():
            return None
        unknown = self.rows["unknown"]
        heading = draw.heading()
        if shape != Shape():
            unknown = unknown if draw.shape_unknown else shape.undo(unknown)
            heading = shape.undo(heading[None])[0]
        return Splits(self.inliers, RowSource(unknown), heading)


class Sampler:
    """Makes samples.

    Parameters
    ----------
    n_test : int
        The rows in each split but train.
    validation : bool
        Whether to draw that split.
    """

    def __init__(self, n_test: int, *, validation: bool) -> None:
        self._n_test = n_test
        self._validation = validation
        self._test_rows = (3 if validation else 2) * n_test
        # What the grid holds, which says what is worth keeping.
        self._sizes: dict[int, set[int]] = defaultdict(set)
        self._shapes: dict[Hashable, set[Shape]] = defaultdict(set)
        self._unknowns: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._stream: _Last[Floats] = _Last()
        self._base: _Last[_Base] = _Last()
        self._ladder: _Last[Ladder] = _Last()

    def expect(self, draw: Draw) -> None:
        """Note a `draw` of the grid."""
        self._sizes[draw.d].add(draw.n)
        self._shapes[_cuts(draw)].add(draw.shape)
        self._unknowns[draw.d, draw.shape].add((draw.shape_unknown, draw.direction))

    def kin(self, draw: Draw) -> Hashable:
        """Return what is equal among the draws that gain from following this `draw` on its worker; 0 if none do."""
        if not (self.keeps(draw) or self._is_rung(draw)):
            return 0
        return (draw.source.label, draw.d, draw.seed, None if draw.source.streams else draw.n)

    def keeps(self, draw: Draw) -> bool:
        """Say whether the base rows of a `draw` are small enough to keep."""
        return (draw.n + self._test_rows) * draw.d <= KEPT_NUMBERS

    def savings(self, draw: Draw) -> Savings:
        """Say what a `draw` shares with others of the grid, beyond its base rows."""
        if draw.contaminated or not self.keeps(draw):
            return Savings(training=False, piece_bytes=0)
        cuts = _cuts(draw)
        piece_bytes = 0
        if draw.source.streams and draw.d >= MIXED_COLUMNS and len(self._shapes[cuts]) > 1:
            sizes = [draw.n] + [self._n_test] * (self._test_rows // self._n_test)
            row_bytes = (4 * draw.n, 8 * 1000)  # for the search, and for irwd's usual directions
            products = [(len(cuts) - 1) * rows * each for rows in sizes for each in row_bytes]
            piece_bytes = sum(size for size in products if size <= MOST_PRODUCT_BYTES)
        return Savings(training=len(self._unknowns[draw.d, draw.shape]) > 1, piece_bytes=piece_bytes)

    def sample(self, draw: Draw) -> Sample:
        """Make the rows of a `draw`; raise `UndefinedError` if its shape is impossible."""
        draw.shape.mixing()
        ladder = self._ladder_of(draw)
        if not self.keeps(draw):
            self._base.clear()
            self._stream.clear()
            drawn = self._draw(draw)
            rows = {name: RowSource(_shaped(split, draw, name, copy=False)) for name, split in drawn.items()}
            return Sample(draw, Inliers(rows, ladder), rows["unknown"])

        key = (draw.source, draw.source.plugins, draw.n, draw.d, draw.seed)
        base = self._base.get(key, lambda: _Base(self._cut_from_stream(draw)))
        savings = self.savings(draw)
        mixed = savings.piece_bytes > 0

        def make_inliers() -> Inliers:
            names = [name for name in base.rows if name != "unknown"]
            return Inliers({name: base.shaped(draw, name, mixed=mixed) for name in names}, ladder)

        inliers = base.last_shape.get(draw.shape, make_inliers) if savings.training else make_inliers()
        return Sample(draw, inliers, base.shaped(draw, "unknown", mixed=mixed), base.unshaped(draw), savings.training)

    def _is_rung(self, draw: Draw) -> bool:
        return len(self._sizes[draw.d]) > 1 and _is_prefix(draw)

    def _ladder_of(self, draw: Draw) -> Ladder | None:
        if not self._is_rung(draw):
            return None
        return self._ladder.get((draw.source, draw.d, draw.seed, draw.shape), lambda: Ladder(self._sizes[draw.d]))

    def _draw(self, draw: Draw) -> dict[str, Floats]:
        rng = np.random.default_rng(draw.seed)
        return draw.source.draw_splits(rng, draw.n, draw.d, self._n_test, validation=self._validation)

    def _cut_from_stream(self, draw: Draw) -> dict[str, Floats]:
        """Return the base rows, from those of a larger n if that came before."""
        source = draw.source
        if not (isinstance(source, Distribution) and source.streams):
            self._stream.clear()
            return self._draw(draw)
        total = draw.n + self._test_rows
        stream = self._stream.get(
            (source, draw.d, draw.seed),
            lambda: source.draw(np.random.default_rng(draw.seed), total, draw.d),
            suffices=lambda rows: len(rows) >= total,
        )
        return dict(zip(SPLITS, np.split(stream[:total], range(draw.n, total, self._n_test)), strict=False))


def _is_prefix(draw: Draw) -> bool:
    """Say whether the training rows are the first of a built-in generator's stream, all shaped alike."""
    return draw.source.streams and not draw.contaminated


def _shaped(rows: Floats, draw: Draw, name: str, *, copy: bool) -> Floats:
    """Shape the rows of the split with this name. Outliers, which come first, may be left as they are."""
    outliers = {"train": draw.contaminated, "unknown": len(rows)}.get(name, 0)
    first = 0 if draw.shape_unknown else outliers
    if first == len(rows) or draw.shape == Shape():
        return rows
    rows = np.array(rows, copy=copy)
    draw.shape.apply(rows[first:])
    return rows


def _cuts(draw: Draw) -> tuple[int, ...]:
    """Return the columns between which the shape treats all alike."""
    return tuple(sorted({0, draw.shape.correlated, draw.shape.scaled, draw.d}))


def _mixture(pieces: Pieces, shape: Shape) -> Mixture:
    """Describe what `shape.apply` makes of base rows."""
    a, b = shape.mixing()
    starts = np.array(pieces.cuts[:-1])
    is_correlated = starts < shape.correlated
    deviations = np.where(starts < shape.scaled, math.sqrt(shape.g_var), 1)
    return Mixture(
        pieces,
        gains=np.where(is_correlated, a, 1) * deviations,
        common=pieces.sums[:, is_correlated].sum(axis=1),
        loadings=np.where(is_correlated, b, 0) * deviations,
    )
