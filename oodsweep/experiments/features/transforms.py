"""The `transform` axis: a map of the features that is fitted to the training rows, and applied to all."""

import inspect
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import ALL, Floats, blocks
from oodsweep._core.parsing import check_value, parse_label, table
from oodsweep.detectors.model import TrainingData
from oodsweep.detectors.plugin_models import build_model
from oodsweep.detectors.plugin_probe import Probe
from oodsweep.detectors.rows import RowSource
from oodsweep.errors import InputError, UndefinedError, unknown_name
from oodsweep.plugins import Plugin, find_plugin
from oodsweep.sweep.axes import Choice

_TAKES_DIM = {"none": False, "standardize": False, "l2": False, "pca": True, "random_projection": True}
_Dim = Annotated[int, Interval(ge=1, le=100_000)]
_BLOCK_NUMBERS = 2**22
_PROBED_ROWS = 1000


@dataclass(frozen=True)
class Transform:
    """A value of the axis.

    Parameters
    ----------
    name : str
    dim : int, optional
        The width that a built-in maps to.
    plugin : Plugin, optional
        The user's transformer.
    """

    name: str = "none"
    dim: int | None = None
    plugin: Plugin | None = None

    @property
    def is_identity(self) -> bool:
        """Whether it leaves the rows as they are."""
        return self == Transform()

    @property
    def is_random(self) -> bool:
        """Whether it may depend on the seed."""
        return self.plugin is not None or self.name == "random_projection"

    @property
    def params(self) -> list[Any]:
        """What a cell's key holds of it."""
        return [self.name, repr(sorted(self.plugin.params.items())) if self.plugin else self.dim]

    def fit(self, data: TrainingData, seed: int) -> "FittedTransform":
        """Fit it to the training `data`. The `seed` goes to a `random_state` that the user has left open."""
        rows = np.array(data.source.take(ALL))  # a copy, which the transformer may write to
        if self.plugin is None:
            return FittedTransform(self._built_in(data, seed).fit(rows), None)
        with self.plugin.observed() as target:
            transformer = build_model(target, self.plugin.params, seed)
            if data.labels is not None and len(inspect.signature(transformer.fit).parameters) > 1:
                transformer.fit(rows, data.labels.copy())
            else:
                transformer.fit(rows)
            _require_independence(transformer, data.source.take(slice(_PROBED_ROWS)))
        return FittedTransform(transformer, self.plugin)

    def _built_in(self, data: TrainingData, seed: int) -> Any:
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import Normalizer, StandardScaler
        from sklearn.random_projection import GaussianRandomProjection

        if self.dim is None:
            return StandardScaler() if self.name == "standardize" else Normalizer()
        most = min(data.n - 1, data.d) if self.name == "pca" else data.d
        if self.dim > most:
            raise UndefinedError(f"{self.name} cannot give {self.dim} dimensions: these rows have at most {most}")
        if self.name == "random_projection":
            return GaussianRandomProjection(self.dim, random_state=seed % 2**32)
        # Both solvers are exact, which the default is not. The faster loses digits unless the rows are centred.
        solver = "covariance_eigh" if data.n > data.d else "full"
        return make_pipeline(StandardScaler(with_std=False), PCA(self.dim, svd_solver=solver))


def _require_independence(transformer: Any, rows: Floats) -> None:
    """Refuse a transformer that learns from the rows that it is given together, as by standardising each batch."""

    def project(queries: Floats) -> Floats:
        mapped = _dense(transformer.transform(queries))
        return mapped @ np.cos(np.arange(mapped.shape[1]))  # any direction that is not special

    probe = Probe()
    probe.examine(project, rows, 0)
    if probe.is_dependent:
        raise ValueError("the transform of a row depends on the other rows of the call; it may learn only in fit")


def _dense(result: Any) -> Floats:
    return np.asarray(result.toarray() if hasattr(result, "toarray") else result, np.float64)


class FittedTransform(NamedTuple):
    """A fitted scikit-learn `transformer`, and the `plugin` that it came from, if it is the user's."""

    transformer: Any
    plugin: Plugin | None

    def apply(self, source: RowSource) -> Floats:
        """Transform the rows of a `source`, a block at a time."""
        rows = np.empty((0, 0))
        for block in blocks(source.n, _BLOCK_NUMBERS // source.d):
            mapped = self._apply_block(np.array(source.take(block)))
            if block.start == 0:
                rows = np.empty((source.n, mapped.shape[1]))
            rows[block] = mapped
        return rows

    def _apply_block(self, rows: Floats) -> Floats:
        with self.plugin.watching() if self.plugin else nullcontext():
            mapped = _dense(self.transformer.transform(rows))
        if mapped.ndim != 2 or len(mapped) != len(rows) or not mapped.size:
            raise ValueError(f"the transform returned the shape {mapped.shape} for {len(rows)} rows")
        if not np.isfinite(mapped).all():
            raise ValueError("the transform gave a value that is NaN or infinite")
        return mapped


def parse_transform(given: Any, base: Path) -> Choice:
    """Read a value of the axis: a label, or a transformer. `given` files are relative to `base`."""
    if isinstance(given, str):
        if ":" not in given:
            return _parse_built_in(given)
        given = parse_label(given)
    elif not hasattr(given, "fit"):
        raise InputError(f'a transform is a label in quotes, such as "pca(64)", or a transformer, not {given!r:.60}')
    label, plugin = find_plugin(given, base)
    target = plugin.load()
    if not all(hasattr(target, method) for method in ("fit", "transform")):
        raise InputError(f"{plugin.name} is not a transformer; give it fit(X) and transform(X)")
    return Choice(label, Transform(plugin.name, plugin=plugin))


def _parse_built_in(text: str) -> Choice:
    label = parse_label(text, positional=("dim",))
    if label.name not in _TAKES_DIM:
        raise unknown_name("transform", label.name, _TAKES_DIM)
    params = table(label.params, label.name, ["dim"] if _TAKES_DIM[label.name] else [])
    if not _TAKES_DIM[label.name]:
        return Choice(label.name, Transform(label.name))
    if not params:
        raise InputError(f"{label.name} needs a width, as in {label.name}(64)")
    dim = check_value(f"{label.name}: dim", params["dim"], _Dim)
    return Choice(f"{label.name}(dim={dim})" if "=" in text else f"{label.name}({dim})", Transform(label.name, dim))
