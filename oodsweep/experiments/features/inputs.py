"""The first step of a cell: its training rows, and the sets of rows to score."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Chosen, Floats, Ints
from oodsweep.detectors.heads import Head
from oodsweep.detectors.model import TrainingData
from oodsweep.detectors.rows import Queries, RowSource
from oodsweep.errors import InputError
from oodsweep.experiments.features.cells import FeaturesSettings, Setup
from oodsweep.experiments.features.samples import flatten_samples, sample_count
from oodsweep.experiments.features.transforms import FittedTransform


class Sets(NamedTuple):
    """Something for each set of rows that a cell scores."""

    known: Any
    unknown: list[Any]
    validation: Any
    """None if there is no such file; likewise the next."""
    validation_unknown: Any

    @property
    def tests(self) -> list[Any]:
        """The known set, and then the unknown ones."""
        return [self.known, *self.unknown]

    def listed(self) -> list[Any]:
        """Return those that exist, in this order."""
        everything = [*self.tests, self.validation, self.validation_unknown]
        return [one for one in everything if one is not None]

    def map(self, function: Callable[[Any], Any]) -> "Sets":
        """Apply a `function` to those that exist, in that order."""
        return Sets(
            function(self.known),
            [function(one) for one in self.unknown],
            None if self.validation is None else function(self.validation),
            None if self.validation_unknown is None else function(self.validation_unknown),
        )


class Inputs:
    """The rows of a group of cells. What is slow to make is made when it is first asked for.

    Parameters
    ----------
    setup : Setup

    Attributes
    ----------
    split : Split
        The rows as the files have them.
    classes : list of str
        The known classes. A class's number is its place here.
    sets : Sets
        The rows to score, as the files have them.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.stamps = setup.representation.stamps()
        split = setup.representation.split(setup.n, setup.seed, setup.contamination)
        self.split = split
        self.classes = list(split.classes)
        self.sets = Sets(split.known, list(split.unknown.values()), split.validation, split.validation_unknown)
        self._family: Hashable = None

    def turn_to(self, family: Hashable) -> None:
        """Free the facts of the last family of pooled detectors, unless this is another part of the same `family`."""
        if self._family not in (None, family):
            self.data.forget()
        self._family = family

    def serves(self, setup: Setup) -> bool:
        """Say whether these are still the inputs of a `setup`."""
        return self.setup == setup and self.stamps == setup.representation.stamps()

    def check_unchanged(self) -> None:
        """Raise `InputError` if a file, which may be memory-mapped, was written to while its rows were in use."""
        if not self.serves(self.setup):
            raise InputError("a data file has changed since the run began; run the study again")

    def class_numbers(self, names: Any) -> Ints:
        """Number the classes with these `names`; -1 stands for one that is not known."""
        number_of = {name: number for number, name in enumerate(self.classes)}
        return np.array([number_of.get(name, -1) for name in np.asarray(names).tolist()], np.int64)

    @cached_property
    def known_classes(self) -> Ints:
        """The class number of each known test row."""
        return self.class_numbers(self.split.known_labels)

    @cached_property
    def validation_classes(self) -> Ints | None:
        """The class number of each validation row, if there are such rows and they have labels."""
        labels = self.split.validation_labels
        return None if labels is None else self.class_numbers(labels)

    @cached_property
    def head(self) -> Head | Literal["probe", "identity"] | None:
        """The head, if it fits the transformed rows. If it knows the classes, its first rows are theirs, in order."""
        given = self.split.head
        if given != "probe" and not self.setup.transform.is_identity:
            return None
        if given is None or isinstance(given, str):
            return given
        if self.split.head_classes is None:
            return Head(given.weight, given.bias)
        numbers = self.class_numbers(self.split.head_classes)
        order = np.argsort(np.where(numbers < 0, len(self.classes), numbers), kind="stable")
        return Head(given.weight[order], given.bias[order])

    @cached_property
    def untransformed(self) -> TrainingData:
        """The training rows as the file has them."""
        head = self.head if self.setup.transform.is_identity else None
        return TrainingData(self.split.train, list(self.split.classes.values()), head=head)

    @cached_property
    def transform(self) -> FittedTransform:
        """The transform, fitted to the training rows alone."""
        return self.setup.transform.fit(self.untransformed, self.setup.seed)

    @cached_property
    def data(self) -> TrainingData:
        """What detectors are fitted to."""
        if self.setup.transform.is_identity:
            return self.untransformed
        rows = self.transform.apply(self.untransformed.source)
        return TrainingData(rows, self.untransformed.members, head=self.head)

    @cached_property
    def queries(self) -> list[Queries]:
        """Each of `sets`, transformed, with a row for each sample."""
        sources = [RowSource(flatten_samples(rows)) for rows in self.sets.listed()]
        if self.setup.transform.is_identity:
            return [Queries(source) for source in sources]
        return [Queries(self.transform.apply(source)) for source in sources]

    def calibration_rows(self, settings: FeaturesSettings) -> Chosen:
        """Draw the training rows that the overall threshold comes from, as many as the `settings` allow."""
        return self.data.calibration_rows(settings.calibration_rows, self.setup.seed)

    def by_set(self, values: NDArray[Any]) -> Sets:
        """Cut `values` for all `queries`, one after the other, into an array (rows, samples) for each set."""
        remaining = values

        def take(rows: NDArray[Any]) -> Floats:
            nonlocal remaining
            taken, remaining = np.split(remaining, [len(rows) * sample_count(rows)])
            return taken.reshape(len(rows), -1)

        return self.sets.map(take)


class _Last(threading.local):
    inputs: Inputs | None = None


_last = _Last()


def inputs_of(setup: Setup) -> Inputs:
    """Return the inputs of a `setup`.

    A worker keeps the last, so that it fits a transform or a pooled covariance once for all the parts that it gets.
    """
    if _last.inputs is None or not _last.inputs.serves(setup):
        _last.inputs = None  # frees the old rows before the new are read
        _last.inputs = Inputs(setup)
    return _last.inputs
