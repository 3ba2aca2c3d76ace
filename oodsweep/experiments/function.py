"""A user's own function, swept over its own axes."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oodsweep._core.digests import digest
from oodsweep._core.parsing import build, check_value, parse_label
from oodsweep.errors import InputError
from oodsweep.plugins.loading import find_plugin
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.axes import Axis, Choice
from oodsweep.sweep.experiment import Cost, Experiment, Outcome, Resolved


@dataclass(frozen=True)
class FunctionSettings:
    variables: tuple[str, ...] = ("value",)
    """The keys of the dict that the function returns; with one, it may return a number."""


class Function(Experiment):
    """Calls `experiment(**cell)` for each cell."""

    name = "function"

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        given = study["experiment"]
        _, self.plugin = find_plugin(parse_label(given) if isinstance(given, str) else given, base)
        names = list(dict.fromkeys(build(FunctionSettings, study.get("settings", {}), "[settings]").variables))
        self.named = list(study["grid"]) if isinstance(study["grid"], Mapping) else []
        if not names or not self.named:
            raise InputError("a function's study needs at least one axis in [grid], and one of [settings] variables")
        taken = ["status", "seconds", *names, *self.named]
        for name in taken:
            if not str(name).isidentifier() or taken.count(name) > 1:
                raise InputError(f"{name!r} cannot name an axis or a variable: it is taken, or is not a Python name")
        try:
            inspect.signature(self.plugin.load()).bind(**self.plugin.params, **dict.fromkeys(self.named))
        except TypeError as error:
            raise InputError(f"the axes of [grid] do not match the parameters of {self.plugin.name}: {error}") from None
        self.variables, self.coords = [Variable(name, name) for name in names], {}
        self.context = {
            f"the code of {self.plugin.name}": digest([self.plugin.fingerprint, self.plugin.params]),
            "settings": json.dumps(names),
        }

    def axes(self) -> dict[str, Axis]:
        def axis(name: str) -> Axis:
            return Axis(lambda given: Choice(value := check_value(name, given, bool | int | float | str), value))

        return {name: axis(name) for name in self.named}

    def group(self, point: dict[str, Any]) -> Resolved:
        return Resolved(point, self.context, point)

    def environment(self) -> dict[str, str | None]:
        return self.plugin.versions()

    def cost(self, group: Any, members: Sequence[Any]) -> Cost:
        return Cost(1.0, 0)  # unknown; the runner learns the pace

    def compute(self, group: dict[str, Any], members: Sequence[None]) -> Iterator[Outcome]:
        names = [variable.name for variable in self.variables]
        returned = self.plugin.load()(**self.plugin.params, **group)
        values = returned if isinstance(returned, Mapping) else {names[0]: returned}
        if set(values) != set(names):
            raise ValueError(f"{self.plugin.name} returned {list(values)}; set [settings] variables = {list(values)}")
        yield Outcome([0], {name: float(values[name]) for name in names})
