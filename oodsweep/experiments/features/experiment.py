"""The features experiment: detectors on real feature files, class by class."""

import threading
from collections.abc import Container, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats
from oodsweep._core.digests import digest
from oodsweep._core.parsing import fold, table
from oodsweep._core.threads import each
from oodsweep.detectors.measure import Fitted, Measure, Size
from oodsweep.detectors.plugin_measure import PluginMeasure
from oodsweep.detectors.rows import Classes, Queries
from oodsweep.errors import InputError, UndefinedError, unknown_name
from oodsweep.experiments import metrics
from oodsweep.experiments.features.characteristics import CHARACTERISTICS, characterise
from oodsweep.experiments.scoring import Detectors, read_settings, scoring_cost, seeded, thresholds
from oodsweep.experiments.simulated.simulation import Fraction, Rows, Seed
from oodsweep.generators.representations import Representation, Split
from oodsweep.results.store.schema import Schema, Variable
from oodsweep.sweep.axes import Axis, Choice, name_axis, number_axis
from oodsweep.sweep.experiment import Cost, Experiment, Outcome, Resolved

VERSION = 1
_SAMPLINGS = {"min": lambda s: s.min(axis=1), "mean": lambda s: s.mean(axis=1), "single": lambda s: s[:, 0]}
_CLASS_STATUSES = ("done", "undefined", "untested", "absent")


@dataclass(frozen=True)
class FeaturesSettings:
    tpr: tuple[Fraction, ...] = (0.95, 0.99)
    calibration: tuple[Literal["train", "loo"], ...] = ("train", "loo")


class Group(NamedTuple):
    representation: Representation
    n: int | None
    seed: int


class FeaturesMember(NamedTuple):
    measure: Measure
    sampling: str


class FeaturesExperiment(Experiment):
    """All detectors share each class's rows."""

    name = "features"
    member_axes = ("detector", "sampling")
    preload = ("oodsweep._core.jit", "scipy.linalg", "scipy.stats")
    tables = ("settings", "data")

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        self.settings: FeaturesSettings = read_settings(FeaturesSettings, study)
        self.detectors, self.base = Detectors(base), base
        self.data = table(study.get("data", {}), "[data]")
        self.spelling = {fold(name): name for name in study.get("data", {})}
        self.representations: dict[str, Representation] = {}
        measured = [*metrics.RANKING, *metrics.CALIBRATED]
        self.variables = [
            *(replace(v, dims=("unknown_set", "label", *v.dims)) for v in measured),
            *(
                Variable(f"overall_{v.name}", f"{v.long_name}, over all classes", ("unknown_set", *v.dims))
                for v in measured
            ),
            Variable("undefined_classes", "Classes for which the detector is undefined"),
            Variable("class_status", "Status of the class", ("label",), _CLASS_STATUSES),
            *CHARACTERISTICS,
        ]
        self.context = {"settings": digest(asdict(self.settings)), "the experiment": f"{VERSION}.{metrics.VERSION}"}

    def _representation(self, given: Any) -> Choice:
        if (name := fold(str(given))) not in self.data:
            raise unknown_name("representation, or [data.*] table,", given, self.spelling.values())
        if name not in self.representations:
            self.representations[name] = Representation.read(
                self.data[name], f"[data.{self.spelling[name]}]", self.base
            )
            self._labels = _label_coordinates({c for found in self.representations.values() for c in found.classes})
            self.coords = {
                "unknown_set": list(
                    dict.fromkeys(s for found in self.representations.values() for s in found.unknown_sets)
                ),
                "label": list(self._labels.values()),
                "calibration": list(self.settings.calibration),
                "tpr": list(self.settings.tpr),
            }
        return Choice(self.spelling[name], self.representations[name])

    def axes(self) -> dict[str, Axis]:
        return {
            "representation": Axis(self._representation, list(self.spelling.values()) or None),
            "n": number_axis("n", Rows, optional=True),
            "seed": number_axis("seed", Seed, optional=True),
            "detector": self.detectors.axis,
            "sampling": name_axis("sampling", _SAMPLINGS),
        }

    def group(self, point: dict[str, Any]) -> Resolved:
        found = point["representation"]
        group = Group(found, point.get("n"), point.get("seed", 0))
        params = [self.name, found.unknown_sets, found.held_out, *group[1:]]
        return Resolved(params, self.context | {"a data file": digest(found.digests)}, group, (found.digests, group.n))

    def member(self, point: dict[str, Any]) -> Resolved:
        detector, sampling = point["detector"], point.get("sampling", "min")
        return Resolved([detector.params, sampling], detector.context, FeaturesMember(detector.value, sampling))

    def own_coords(self, group: Group) -> dict[str, list[Any]]:
        found = group.representation
        return {"unknown_set": list(found.unknown_sets), "label": [self._labels[name] for name in found.classes]}

    def environment(self) -> dict[str, str | None]:
        return self.detectors.environment()

    def cost(self, group: Group, members: Sequence[FeaturesMember]) -> Cost:
        (rows, d, queries, stored), classes = group.representation.sizes, len(group.representation.classes)
        n, measures = min(rows // classes, group.n or rows), {member.measure for member in members}
        seconds, memory = scoring_cost(measures, Size(n, d, queries, queries, classes))
        seconds += 3e-3 + n * d * (5e-8 + d / 25e9) + len(members) * (3e-4 + 1e-8 * queries)
        return Cost(classes * seconds + stored / 1e9, 2 * memory + stored + 16 * d * queries + 80 * n * d)

    def compute(self, group: Group, members: Sequence[FeaturesMember]) -> Iterator[Outcome]:
        stamps = group.representation.stamps()
        split = group.representation.split(group.n, group.seed)
        tests = _Tests(split)
        classes = Classes(split.train, list(split.classes.values()))
        tallies = {member.measure: _Tally(self.settings, tests) for member in members}
        for member in members:
            tallies[member.measure].per_class[member.sampling] = {}
        names, characteristics = list(split.classes), {}

        def visit(number: int) -> None:
            train = classes[number]
            characteristics[names[number]] = characterise(train)
            fitted = [Fitted(seeded(measure, group.seed), train) for measure in tallies]
            for tally, detector in zip(tallies.values(), fitted, strict=True):
                tally.add(names[number], detector)

        visit(0)  # alone, since it makes what the classes share
        threadsafe = not any(isinstance(measure, PluginMeasure) for measure in tallies)
        each(visit, range(1, len(names)), work=tests.queries.rows.size * len(names) * threadsafe)
        if group.representation.stamps() != stamps:
            raise InputError("a data file has changed since the run began; run the study again")
        everyone = group.representation.classes
        blank = np.full(len(CHARACTERISTICS), np.nan)
        described = np.array([characteristics.get(name, blank) for name in everyone]).T.ravel()
        for position, (measure, sampling) in enumerate(members):
            tally = tallies[measure]
            if tally.error or len(tally.undefined) == len(names):
                yield Outcome([position], tally.error or tally.undefined[names[0]])
            else:
                schema = Schema.of(self.variables, self.coords | self.own_coords(group))
                yield Outcome([position], schema.unpack(np.concatenate([tally.values(sampling, everyone), described])))


def _label_coordinates(names: set[str]) -> dict[str, Any]:
    """Sort the classes; if all are whole numbers, they are numbers in the dataset."""
    if all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in names):
        return {name: int(name) for name in sorted(names, key=int)}
    return {name: name for name in sorted(names)}


class _Tests:
    """The known rows and every unknown set, with all their samples, as one block of queries."""

    def __init__(self, split: Split) -> None:
        sets = [np.atleast_3d(rows).transpose(0, 2, 1) for rows in (split.known, *split.unknown.values())]
        self.shapes = [rows.shape[:2] for rows in sets]
        self.ends = np.cumsum([0, *(n * samples for n, samples in self.shapes)])
        self.queries = Queries(np.empty((self.ends[-1], split.train.shape[1])))
        for rows, block in zip(sets, np.split(self.queries.rows, self.ends[1:-1]), strict=True):
            block.reshape(rows.shape)[:] = rows
        self.known_labels = split.known_labels

    def reduce(self, scores: Floats, sampling: str) -> list[Floats]:
        """Return one score for each row of the known set, and of each unknown set."""
        parts = zip(np.split(scores, self.ends[1:-1]), self.shapes, strict=True)
        return [_SAMPLINGS[sampling](part.reshape(shape)) for part, shape in parts]


class _Tally:
    """One detector's results, gathered class by class."""

    def __init__(self, settings: FeaturesSettings, tests: _Tests) -> None:
        self.settings, self.tests = settings, tests
        self.per_class: dict[str, dict[str, Floats]] = {}
        self.calibration: dict[str, dict[str, Floats]] = {}
        self.undefined: dict[str, UndefinedError] = {}
        self.error: BaseException | None = None
        self.nearest, self.lock = np.full(len(tests.queries.rows), np.inf), threading.Lock()

    def add(self, label: str, detector: Fitted) -> None:
        if self.error:
            return
        try:
            scores = detector.score(self.tests.queries)[0]
            calibration: dict[str, Floats] = {
                name: detector.own() if name == "train" else detector.loo() for name in self.settings.calibration
            }
        except UndefinedError as error:
            self.undefined[label] = UndefinedError(str(error))  # without the traceback, which holds the class's rows
            return
        except (Exception, SystemExit) as error:
            self.error = error
            return
        self.calibration[label] = calibration
        with self.lock:
            np.minimum(self.nearest, scores, out=self.nearest)
        if (ours := self.tests.known_labels == label).any():
            for sampling, found in self.per_class.items():
                found[label] = self._evaluate(scores, sampling, ours, calibration)

    def _evaluate(
        self, scores: Floats, sampling: str, rows: NDArray[np.bool_] | slice, calibration: dict[str, Floats]
    ) -> Floats:
        known, *unknown = self.tests.reduce(scores, sampling)
        limits = thresholds({name: np.sort(found) for name, found in calibration.items()}, self.settings).ravel()
        return np.vstack([metrics.evaluate(np.sort(known[rows]), np.sort(one)[None], limits) for one in unknown])

    def values(self, sampling: str, labels: Sequence[str]) -> Floats:
        """Lay the results out as the experiment's variables, up to the characteristics."""
        pooled: dict[str, Floats] = {}
        for name in self.settings.calibration:  # each row against its own class; NaN only if no class has scores
            scores = np.concatenate([found[name] for found in self.calibration.values()])
            pooled[name] = scores if np.isnan(scores).all() else scores[~np.isnan(scores)]
        overall, found = self._evaluate(self.nearest, sampling, slice(None), pooled), self.per_class[sampling]
        blank = np.full_like(overall, np.nan)
        per_class = np.stack([found.get(label, blank) for label in labels], axis=1)
        states: tuple[Container[str], ...] = (found, self.undefined, self.calibration, labels)
        return np.concatenate(
            [
                *metrics.by_variable(per_class),
                *metrics.by_variable(blank if self.undefined else overall),
                [len(self.undefined)],
                [next(code for code, state in enumerate(states) if label in state) for label in labels],
            ]
        )
