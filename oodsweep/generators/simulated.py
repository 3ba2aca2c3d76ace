"""Simulated rows: the base distributions, all on one random stream."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Gt

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import Label, build, parse_label
from oodsweep.errors import InputError, unknown_name
from oodsweep.plugins.loading import Plugin, find_plugin


@dataclass(frozen=True)
class Distribution:
    """Draws rows one after the other, so that two draws are the same as one of their joint length."""

    name: ClassVar[str]
    seconds: ClassVar[float] = 1.3e-8
    """For one number."""
    streams: ClassVar[bool] = True

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        raise NotImplementedError

    @property
    def variance(self) -> float:
        """The variance of each column, whose mean is 0; NaN if there is none, or it is not known."""
        return np.nan

    @cached_property
    def label(self) -> str:
        """The name with all parameters."""
        return str(Label(self.name, asdict(self)))

    @cached_property
    def context(self) -> dict[str, str]:
        """Fingerprint the stream by its first draws, since NumPy does not promise to keep it."""
        first = self.draw(np.random.default_rng(0), 8, 8).astype(np.float32)  # libm's last bit may differ by machine
        return {"the random stream": f"{first.astype(float).sum():.9f}"}

    def environment(self) -> dict[str, str | None]:
        return {f"random stream of {self.label}": type(self)(**asdict(self)).context["the random stream"]}


class Gaussian(Distribution):
    name, variance = "gaussian", 1.0

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.standard_normal((n, d))


class Triangular(Distribution):
    name, variance = "triangular", 1 / 6

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.triangular(-1, 0, 1, (n, d))


class Uniform(Distribution):
    name, variance, seconds = "uniform", 1 / 3, 6e-9

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.uniform(-1, 1, (n, d))


class Laplace(Distribution):
    name, variance, seconds = "laplace", 2.0, 2e-8

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.laplace(size=(n, d))


@dataclass(frozen=True)
class StudentT(Distribution):
    name, seconds = "student_t", 4e-8
    df: Annotated[float, Gt(0)] = 5.0

    @property
    def variance(self) -> float:
        return self.df / (self.df - 2) if self.df > 2 else np.nan

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.standard_t(self.df, (n, d))


@dataclass(frozen=True)
class Custom(Distribution):
    """A user's function `(rng, n, d, **params)`."""

    plugin: Plugin
    streams = False

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        rows = np.array(self.plugin.load()(rng, n, d, **self.plugin.params), np.float64, order="C")
        if rows.shape != (n, d):
            raise ValueError(f"{self.plugin.name} returned the shape {rows.shape}, not {(n, d)}")
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise ValueError(f"{self.plugin.name} returned NaN or infinity in row {finite.argmin()}")
        return rows

    @cached_property
    def label(self) -> str:
        return str(Label(self.plugin.name, self.plugin.params, "plug-in"))

    @cached_property
    def context(self) -> dict[str, str]:
        return Gaussian().context | {f"the code of {self.plugin.name}": self.plugin.fingerprint}

    def environment(self) -> dict[str, str | None]:
        return Gaussian().environment() | self.plugin.versions()


DISTRIBUTIONS = {kind.name: kind for kind in (Gaussian, Triangular, Uniform, Laplace, StudentT)} | {"mvn": Gaussian}


def resolve(given: str | Callable[..., Any], base: Path) -> tuple[str, Distribution]:
    """Turn a study's entry, a label or a function, into its label in the dataset and a distribution."""
    if not (isinstance(given, str) or callable(given)):
        raise InputError(f'a generator is a name in quotes, such as "gaussian", not {given!r:.60}')
    label = parse_label(given) if isinstance(given, str) else given
    if isinstance(label, Label) and not label.source:
        if label.name not in DISTRIBUTIONS:
            raise unknown_name("generator", label.name, DISTRIBUTIONS)
        return str(label), build(DISTRIBUTIONS[label.name], label.params, label.name)
    text, plugin = find_plugin(label, base)
    return text, Custom(plugin)
