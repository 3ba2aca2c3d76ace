"""Simulated rows: the base distributions, all on one random stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Gt, Interval

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep._core.parsing import Label
from oodsweep.plugins import Plugin

__all__ = ["DISTRIBUTIONS", "Distribution", "Gaussian", "Source"]

SPLITS = ("train", "known", "unknown", "validation")


class Source(ABC):
    """Where the rows of a detection cell come from.

    Attributes
    ----------
    seconds : float
        The time that it takes to draw one number.
    streams : bool
        Whether it draws row after row, so that two draws are the same as one of their joint length.
    """

    seconds: ClassVar[float] = 1.3e-8
    streams: ClassVar[bool] = True

    @abstractmethod
    def draw_splits(
        self, rng: np.random.Generator, n: int, d: int, n_test: int, *, validation: bool
    ) -> dict[str, Floats]:
        """Draw a cell's rows, by the names in `SPLITS`.

        Parameters
        ----------
        rng : Generator
        n, d : int
            The shape of the training rows.
        n_test : int
            The number of rows in each other split.
        validation : bool
            Whether that split is wanted. The others are the same either way.
        """

    @cached_property
    @abstractmethod
    def label(self) -> str:
        """The name with all parameters."""

    @cached_property
    @abstractmethod
    def context(self) -> dict[str, str]:
        """What its rows depend on, besides its label."""

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        """The users' code that it runs."""
        return ()

    @abstractmethod
    def environment(self) -> dict[str, str | None]:
        """Return what has to be the same in each process that draws from it."""


@dataclass(frozen=True)
class Distribution(Source):
    """A generator of rows. A subclass's fields are the parameters of its label.

    Attributes
    ----------
    name : str
    """

    name: ClassVar[str]

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        """Draw `n` rows of `d` features from `rng`."""
        raise NotImplementedError

    def draw_sets(self, rng: np.random.Generator, sizes: Sequence[int], d: int) -> Iterator[Floats]:
        """Draw sets of rows of these `sizes`, with `d` features, from `rng`; each when it is asked for."""
        return (self.draw(rng, n, d) for n in sizes)

    def draw_splits(
        self, rng: np.random.Generator, n: int, d: int, n_test: int, *, validation: bool
    ) -> dict[str, Floats]:
        wanted = SPLITS if validation else SPLITS[:-1]
        return dict(zip(wanted, self.draw_sets(rng, [n, n_test, n_test, n_test], d), strict=False))

    @property
    def variance(self) -> float:
        """The mean variance of the columns, whose mean is 0; NaN if there is none, or it is not known."""
        return np.nan

    def subtract_covariance(self, rows: Floats, strip: slice) -> None:
        """Subtract that `strip` of the true covariance matrix from some `rows`, in place."""
        rows[:, strip][np.diag_indices(len(rows))] -= self.variance

    @cached_property
    def label(self) -> str:
        return str(Label(self.name, asdict(self)))

    @cached_property
    def context(self) -> dict[str, str]:
        return {"the random stream": self._fingerprint()}

    def environment(self) -> dict[str, str | None]:
        return {f"random stream of {self.label}": self._fingerprint()}

    def _fingerprint(self) -> str:
        """Identify the stream by its first draws, since NumPy does not promise to keep it."""
        first = self.draw(np.random.default_rng(0), 8, 8).astype(np.float32)  # libm's last bit may differ by machine
        return f"{first.astype(float).sum():.9f}"


class Gaussian(Distribution):
    """Independent standard normal features."""

    name = "gaussian"
    variance = 1.0

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.standard_normal((n, d))

    def _fingerprint(self) -> str:
        return Distribution._fingerprint(Gaussian())  # subclasses only map these draws


class Triangular(Distribution):
    """Independent triangular features on [-1, 1]."""

    name = "triangular"
    variance = 1 / 6

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.triangular(-1, 0, 1, (n, d))


class Uniform(Distribution):
    """Independent uniform features on [-1, 1]."""

    name = "uniform"
    variance = 1 / 3
    seconds = 6e-9

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.uniform(-1, 1, (n, d))


class Laplace(Distribution):
    """Independent Laplace features of unit scale."""

    name = "laplace"
    variance = 2.0
    seconds = 2e-8

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.laplace(size=(n, d))


@dataclass(frozen=True)
class StudentT(Distribution):
    """Independent features with Student's t distribution.

    Parameters
    ----------
    df : float
        The degrees of freedom.
    """

    name = "student_t"
    seconds = 4e-8
    df: Annotated[float, Gt(0)] = 5.0

    @property
    def variance(self) -> float:
        return self.df / (self.df - 2) if self.df > 2 else np.nan

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        return rng.standard_t(self.df, (n, d))


@compiled("void(f8[:, ::1], f8)")
def _autoregress(rows: Floats, rho: float) -> None:
    innovation = np.sqrt(1 - rho * rho)
    for i in range(len(rows)):
        for j in range(1, rows.shape[1]):
            rows[i, j] = rho * rows[i, j - 1] + innovation * rows[i, j]


@dataclass(frozen=True)
class Autoregressive(Gaussian):
    """Standard normal features, of which i and j have the correlation rho ** |i - j|.

    Parameters
    ----------
    rho : float
        The correlation of neighbours.
    """

    name = "ar1"
    rho: Annotated[float, Interval(ge=-1, le=1)] = 0.5

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        rows = super().draw(rng, n, d)
        _autoregress(rows, self.rho)
        return rows

    def subtract_covariance(self, rows: Floats, strip: slice) -> None:
        d = rows.shape[1]
        by_lag = self.rho ** np.abs(np.arange(1 - d, d))
        rows -= np.lib.stride_tricks.sliding_window_view(by_lag, d)[::-1][strip]


@dataclass(frozen=True)
class PowerLaw(Gaussian):
    """Independent normal features whose variances go as j ** -alpha, and have a mean of 1.

    Parameters
    ----------
    alpha : float
        How fast they fall.
    """

    name = "power_law"
    alpha: Annotated[float, Interval(ge=-50, le=50)] = 1.0

    def _variances(self, d: int) -> Floats:
        variances = np.arange(1.0, d + 1) ** -self.alpha
        return variances / variances.mean()

    def draw(self, rng: np.random.Generator, n: int, d: int) -> Floats:
        rows = super().draw(rng, n, d)
        rows *= np.sqrt(self._variances(d))
        return rows

    def subtract_covariance(self, rows: Floats, strip: slice) -> None:
        rows[:, strip][np.diag_indices(len(rows))] -= self._variances(rows.shape[1])[strip]


DISTRIBUTIONS = {
    kind.name: kind for kind in (Gaussian, Triangular, Uniform, Laplace, StudentT, Autoregressive, PowerLaw)
}
DISTRIBUTIONS["mvn"] = Gaussian
