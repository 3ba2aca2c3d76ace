"""The features experiment as the engine sees it: its axes, its keys and its parts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from oodsweep._core.digests import digest
from oodsweep._core.parsing import fold, table
from oodsweep.detectors.measure import Measure
from oodsweep.errors import InputError, unknown_name
from oodsweep.experiments import metrics
from oodsweep.experiments.features import steps
from oodsweep.experiments.features.cells import FeaturesSettings, Method, Setup
from oodsweep.experiments.features.inputs import inputs_of
from oodsweep.experiments.features.merging import merge_parts
from oodsweep.experiments.features.parts import Part, Workload
from oodsweep.experiments.features.samples import RULES, Sampling
from oodsweep.experiments.features.transforms import Transform, parse_transform
from oodsweep.experiments.features.variables import VARIABLES, label_coordinates
from oodsweep.experiments.scoring import Detectors, read_settings
from oodsweep.generators.representations import Representation, random_stream
from oodsweep.plugins import Plugin
from oodsweep.results.store.layout import Coordinate
from oodsweep.sweep.axes import Axis, Choice, Rows, Seed, name_axis, number_axis, share_axis
from oodsweep.sweep.experiment import Arrays, Cost, Experiment, Outcome, Resolved

VERSION = 2


class FeaturesExperiment(Experiment):
    """Detectors on real feature files. Parameters as for any `Experiment`."""

    name = "features"
    member_axes = ("detector", "sampling", "samples")
    common_axes = ("seed",)  # it is in the key of whichever half it can change, and else in neither
    preload = ("oodsweep._core.jit", "scipy.linalg")
    tables = ("settings", "data")

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        self.settings: FeaturesSettings = read_settings(FeaturesSettings, study)
        self.variables = VARIABLES
        self._base = base
        self._detectors = Detectors(base)
        self._seeded: dict[tuple[Measure, int], Measure] = {}
        self._transformers: set[Plugin] = set()
        self._data = table(study.get("data", {}), "[data]")
        self._spelling = {fold(name): name for name in study.get("data", {})}
        self._representations: dict[str, Representation] = {}
        self._context = {"the experiment": f"{VERSION}.{metrics.VERSION}", "the random stream": random_stream()}

    def axes(self) -> dict[str, Axis]:
        return {
            "representation": Axis(self._parse_representation, list(self._spelling.values()) or None),
            "transform": Axis(partial(parse_transform, base=self._base), optional=True),
            "n": number_axis("n", Rows, optional=True),
            "contamination": share_axis("contamination", optional=True),
            "seed": number_axis("seed", Seed, optional=True),
            "detector": self._detectors.axis,
            "sampling": name_axis("sampling", RULES),
            "samples": number_axis("samples", Rows, optional=True),
        }

    def _parse_representation(self, given: Any) -> Choice:
        name = fold(str(given))
        if name not in self._data:
            raise unknown_name("representation, or [data.*] table,", given, self._spelling.values())
        if name not in self._representations:
            where = f"[data.{self._spelling[name]}]"
            found = Representation.read(self._data[name], where, self._base)
            if "validation" in self.settings.calibration and not found.has_validation:
                raise InputError(f'calibration = "validation" needs a file of known rows in {where}: validation = ...')
            self._representations[name] = found
            self._update_coords()
        return Choice(self._spelling[name], self._representations[name])

    def _update_coords(self) -> None:
        read = self._representations.values()
        self._labels = label_coordinates({name for found in read for name in found.classes})
        self.coords = {
            "unknown_set": list(dict.fromkeys(name for found in read for name in found.unknown_sets)),
            "label": list(self._labels.values()),
            "calibration": list(self.settings.calibration),
            "tpr": list(self.settings.tpr),
        }

    def own_coords(self, group: Setup) -> dict[str, list[Any]]:
        found = group.representation
        return {"unknown_set": list(found.unknown_sets), "label": [self._labels[name] for name in found.classes]}

    def derived_coords(self) -> dict[str, Coordinate]:
        groups: dict[str, str] = {}
        for found in self._representations.values():
            for name, group in found.groups.items():
                if groups.setdefault(name, group) != group:
                    raise InputError(f"the unknown set {name!r} is in both {groups[name]!r} and {group!r}; choose one")
        if not groups:
            return {}
        labels = [groups.get(name, "") for name in self.coords["unknown_set"]]
        return {"unknown_group": Coordinate(["unknown_set"], labels)}

    def describe(self) -> list[str]:
        return list(dict.fromkeys(line for found in self._representations.values() for line in found.descriptions))

    def environment(self) -> dict[str, str | None]:
        libraries = {name: version for plugin in self._transformers for name, version in plugin.versions().items()}
        return self._detectors.environment() | libraries | {"random stream": random_stream()}

    def group(self, point: dict[str, Any]) -> Resolved:
        found: Representation = point["representation"]
        transform: Transform = point.get("transform", Transform())
        n = point["n"] if point.get("n", found.largest_class) < found.largest_class else None
        setup = Setup(found, transform, n, point.get("contamination", 0.0), point.get("seed", 0))
        draws_calibration_rows = setup.training_rows > self.settings.calibration_rows
        if not (draws_calibration_rows or transform.is_random or found.draws(n, setup.contamination)):
            setup = setup._replace(seed=0)

        params = [self.name, found.params, transform.params, n, setup.contamination, setup.seed]
        context = self._context | {"a data file": digest(found.digests)}
        context["settings"] = str(self.settings.calibration_rows if draws_calibration_rows else None)
        plugins: tuple[Plugin, ...] = ()
        if transform.plugin:
            plugins = (transform.plugin,)
            context |= transform.plugin.context
            self._transformers.add(transform.plugin)
        size = (found.digests, found.held_out, transform, n)
        return Resolved(params, context, setup, size, plugins=plugins)

    def member(self, point: dict[str, Any]) -> Resolved:
        detector = point["detector"]
        seed = point.get("seed", 0)
        # One object for all samplings, so that they share its fit.
        measure = self._seeded.setdefault((detector.value, seed), detector.value.for_cell(seed))
        sampling = Sampling.of(point.get("sampling", "min"), point.get("samples"))
        params = [detector.params, sampling, None if measure is detector.value else seed]
        method = Method(measure, sampling)
        return Resolved(params, detector.context, method, kin=steps.kin(measure), plugins=detector.plugins)

    def cost(self, group: Setup, members: Sequence[Method]) -> Cost:
        costs = [self.part_cost(group, Part(step).name, members) for step in ("characteristics", "head", "scores")]
        return Cost(sum(cost.seconds for cost in costs), max(cost.bytes for cost in costs))

    def compute(self, group: Setup, members: Sequence[Method]) -> Iterator[Outcome]:
        return steps.compute_whole(inputs_of(group), members, self.settings)

    def parts(self, group: Setup, member: Method) -> Sequence[str]:
        workload = Workload(group, self.settings)
        return [] if workload.stays_whole(member.measure) else [part.name for part in workload.parts(member.measure)]

    def part_cost(self, group: Setup, part: str, members: Sequence[Method]) -> Cost:
        return Workload(group, self.settings).cost(Part.named(part), [member.measure for member in members])

    def compute_part(self, group: Setup, part: str, members: Sequence[Method]) -> Iterator[Outcome]:
        return steps.compute_part(inputs_of(group), Part.named(part), members, self.settings)

    def merge(self, group: Setup, member: Method, parts: Mapping[str, Arrays]) -> Outcome:
        by_part = {Part.named(name): arrays for name, arrays in parts.items()}
        return merge_parts(inputs_of(group), member, by_part, self.settings)
