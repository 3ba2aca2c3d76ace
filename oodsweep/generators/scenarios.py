"""Rows from users' own functions: generators, and whole scenarios."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import Label, build, parse_label
from oodsweep.errors import InputError, unknown_name
from oodsweep.generators.simulated import DISTRIBUTIONS, SPLITS, Distribution, Gaussian, Source
from oodsweep.plugins import Plugin, find_plugin

__all__ = ["find_generator", "find_scenario"]


class _PluginSource(Source):
    """A user's function. It equals another that has the same key."""

    streams = False

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.label == other.label and self.context == other.context

    def __hash__(self) -> int:
        return hash(self.label)

    @cached_property
    def label(self) -> str:
        return str(Label(self.plugin.name, self.plugin.params, "plug-in"))

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return (self.plugin,)

    def environment(self) -> dict[str, str | None]:
        return Gaussian().environment() | self.plugin.versions()


class _Generator(_PluginSource, Distribution):
    """A function `(rng, n, d, **params)` that returns n rows."""

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return _checked_rows(self.plugin.call(rng, n, d), n, d, self.plugin.name)

    def draw_sets(self, rng: np.random.Generator, sizes: Sequence[int], d: int) -> Iterator[Floats]:
        """Deal the rows of one call at random: it may take centres from `rng`, and return its rows in any order."""
        rows = self.draw(rng, sum(sizes), d)
        order = rng.permutation(len(rows))
        return (rows[dealt] for dealt in np.split(order, np.cumsum(sizes)[:-1]))

    @cached_property
    def context(self) -> dict[str, str]:
        return Gaussian().context | self.plugin.context | {"the version of the dealing of rows": "1"}


class _Scenario(_PluginSource):
    """A function `(rng, n, d, n_test, **params)` that returns each split's rows."""

    def draw_splits(
        self, rng: np.random.Generator, n: int, d: int, n_test: int, *, validation: bool
    ) -> dict[str, Floats]:
        name = self.plugin.name
        returned = self.plugin.call(rng, n, d, n_test)
        if not isinstance(returned, Mapping):
            raise ValueError(f"{name} has to return a dict of train, known and unknown rows")
        for split in returned:
            if split not in SPLITS:
                raise unknown_name(f"split from {name}", split, SPLITS)
        splits = {}
        for split in SPLITS if validation else SPLITS[:-1]:
            if returned.get(split) is None:
                use = ", which the calibration of that name needs" if split == "validation" else ""
                raise ValueError(f"{name} returned no {split} rows{use}")
            splits[split] = _checked_rows(returned[split], n if split == "train" else None, d, f"{name}, as {split},")
        return splits

    @cached_property
    def context(self) -> dict[str, str]:
        return Gaussian().context | self.plugin.context | {"the version of scenarios": "1"}


def _checked_rows(returned: Any, n: int | None, d: int, source: str) -> Floats:
    """Copy the rows that a function has returned, if there are `n` of them, or at least one for None."""
    rows = np.array(returned, np.float64, order="C")
    if rows.ndim != 2 or rows.shape != (n or max(1, len(rows)), d):
        raise ValueError(f"{source} returned the shape {rows.shape}, not ({n or 'rows'}, {d})")
    finite = np.isfinite(rows).all(axis=1)
    if not finite.all():
        raise ValueError(f"{source} returned NaN or infinity in row {finite.argmin()}")
    return rows


def find_generator(given: Any, base: Path) -> tuple[str, Distribution]:
    """Turn a study's `generator` into its label in the dataset and a distribution.

    Parameters
    ----------
    given : str or callable
        A built-in's label, or a user's function or its label.
    base : Path
        The folder that a file's path is relative to.
    """
    if not (isinstance(given, str) or callable(given)):
        raise InputError(f'a generator is a name in quotes, such as "gaussian", not {given!r:.60}')
    label = parse_label(given) if isinstance(given, str) else given
    if isinstance(label, Label) and not label.source:
        if label.name not in DISTRIBUTIONS:
            raise unknown_name("generator", label.name, DISTRIBUTIONS)
        return str(label), build(DISTRIBUTIONS[label.name], label.params, label.name)
    text, plugin = find_plugin(label, base)
    return text, _Generator(plugin)


def find_scenario(given: Any, base: Path) -> tuple[str, Source]:
    """Turn a study's `scenario` into its label in the dataset and a source of rows.

    Parameters
    ----------
    given : str or callable
        A user's function, or its label.
    base : Path
        The folder that a file's path is relative to.
    """
    label = parse_label(given) if isinstance(given, str) else given
    if not (callable(label) or (isinstance(label, Label) and label.source)):
        raise InputError(f'a scenario is a function of your own, such as "mylab.py:rings", not {given!r:.60}')
    text, plugin = find_plugin(label, base)
    return text, _Scenario(plugin)
