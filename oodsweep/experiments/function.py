"""A user's own function, swept over its own axes."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodsweep._core.parsing import check_value, listed, parse_label, spelt_as, table
from oodsweep.errors import InputError
from oodsweep.plugins import find_plugin
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.axes import Axis, value_axis
from oodsweep.sweep.experiment import Cost, Experiment, Outcome, Resolved

_NO_CONTEXT: dict[str, str] = {}


class Function(Experiment):
    """Calls `experiment(**cell)` for each cell. The function is the one group, and each call is a member.

    Parameters
    ----------
    study, base
        As for `Experiment`.
    """

    name = "function"
    shares_work = False

    def __init__(self, study: dict[str, Any], base: Path) -> None:
        given = study["experiment"]
        _, self.plugin = find_plugin(parse_label(given) if isinstance(given, str) else given, base)
        settings = table(study.get("settings", {}), "[settings]", ["variables"])
        self.variables, self.coords = _read_variables(settings.get("variables", "value"))
        self._lists_variables = "variables" in settings
        self._shapes = {each.name: tuple(len(self.coords[dim]) for dim in each.dims) for each in self.variables}

        function = self.plugin.load()
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot find the parameters of {self.plugin.name}: {error}") from None
        written = [str(name) for name in study["grid"]] if isinstance(study["grid"], Mapping) else []
        self._parameters = _named_parameters(signature)
        self.member_axes = self._arguments_among(written, signature)
        self._key_order = sorted([*self.member_axes, *self.plugin.params])
        # A wrapper shows the signature of what it wraps, but may pass other values.
        self._defaults = {} if hasattr(function, "__wrapped__") else _plain_defaults(signature)

    def _arguments_among(self, written: list[str], signature: inspect.Signature) -> tuple[str, ...]:
        """Return the axes that the function takes. Any others are the user's own, for tied axes to use."""
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        found = [spelt_as(name, self._parameters) or (takes_any and name) for name in written]
        arguments = tuple(dict.fromkeys(name for name in found if name))
        if not written:
            raise InputError("a function's study needs at least one axis in [grid]")
        for name in arguments:
            _check_name(name)
        try:
            signature.bind(**self.plugin.params, **dict.fromkeys(arguments))
        except TypeError as error:
            raise InputError(f"the axes of [grid] do not match the parameters of {self.plugin.name}: {error}") from None
        return arguments

    def axes(self) -> dict[str, Axis]:
        return {name: value_axis(name) for name in (*self.member_axes, *self._parameters)}

    def group(self, point: dict[str, Any]) -> Resolved:
        return Resolved([self.name, self.plugin.name], self.plugin.context, None, plugins=(self.plugin,))

    def member(self, point: dict[str, Any]) -> Resolved:
        """Key a call on its arguments, but for those at their defaults: these are part of the function's code."""
        arguments = self.plugin.params | point
        call = []
        for name in self._key_order:
            text = repr(arguments[name])
            if text != self._defaults.get(name):
                call.append(f"{name}={text}")
        return Resolved(",".join(call), _NO_CONTEXT, point)

    def environment(self) -> dict[str, str | None]:
        return self.plugin.versions()

    def cost(self, group: None, members: Sequence[Any]) -> Cost:
        return Cost(1.0 * len(members), 0)  # a first guess, which measured times replace

    def compute(self, group: None, members: Sequence[dict[str, Any]]) -> Iterator[Outcome]:
        for position, arguments in enumerate(members):
            values: dict[str, Any] | BaseException
            try:
                values = self._values(self.plugin.call_cell(arguments))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                values = error
            yield Outcome([position], values)

    def _values(self, returned: Any) -> dict[str, Any]:
        """Pick the variables from what the function has returned. Those that it leaves out are NaN."""
        if returned is None:
            return {}
        if type(returned) is float or not isinstance(returned, Mapping):
            if len(self.variables) > 1:
                raise ValueError(f"{self.plugin.name} has to return a dict of {', '.join(self._shapes)}")
            returned = {self.variables[0].name: returned}
        elif returned and not self._lists_variables and "value" not in returned:
            names = list(returned)
            raise ValueError(f"{self.plugin.name} returned {names}; set [settings] variables = {names}")
        return {name: self._numbers(name, returned[name]) for name in self._shapes if returned.get(name) is not None}

    def _numbers(self, name: str, value: Any) -> Any:
        shape = self._shapes[name]
        if not shape and hasattr(value, "__float__") and not isinstance(value, np.ndarray | np.complexfloating):
            return float(value)
        array = np.asanyarray(value)
        if array.dtype.kind not in "biufO":
            raise ValueError(f"{self.plugin.name} returned {value!r:.60} for {name}, which has to be real numbers")
        if array.shape != shape and (shape or array.size != 1):
            raise ValueError(
                f"{self.plugin.name} returned the shape {array.shape} for {name}, not {shape}; list the labels of its"
                f" dimensions in [settings], as in variables = {{ {name} = {{ rank = [1, 2, 3] }} }}"
            )
        return np.ma.filled(array.astype(np.float64), np.nan)


def _named_parameters(signature: inspect.Signature) -> list[str]:
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [name for name, parameter in signature.parameters.items() if parameter.kind in by_name]


def _plain_defaults(signature: inspect.Signature) -> dict[str, str]:
    """Return the text of each default that an axis could hold. Unlike the values, the texts tell 1 from 1.0."""
    plain = (bool, int, float, str, type(None))
    return {name: repr(each.default) for name, each in signature.parameters.items() if type(each.default) in plain}


def _check_name(name: Any) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or name in ("status", "seconds"):
        raise InputError(f"{name!r} cannot name an axis or a variable: it is taken, or is not a Python name")


def _read_variables(given: Any) -> tuple[list[Variable], dict[str, list[Any]]]:
    """Read a list of names, or a table of each name's dimensions; return the variables and the dimensions' labels."""
    if not isinstance(given, Mapping):
        given = {check_value("[settings] variables", name, str): {} for name in listed(given)}
    if not given:
        raise InputError("[settings] variables needs at least one name")
    variables = []
    coords: dict[str, list[Any]] = {}
    for name, dims in given.items():
        _check_name(name)
        if not isinstance(dims, Mapping):
            raise InputError(f"[settings] variables: {name} takes {{}}, or a table such as {{ rank = [1, 2, 3] }}")
        for dim, written in dims.items():
            _check_name(dim)
            labels = _read_labels(f"[settings] variables: {dim}", written)
            if dim in given or coords.setdefault(dim, labels) != labels:
                raise InputError(f"[settings] variables: {dim} names two different things")
        variables.append(Variable(name, name, tuple(dims), positional=bool(dims)))
    return variables, coords


def _read_labels(where: str, written: Any) -> list[Any]:
    labels = [check_value(where, label, int | float | str) for label in listed(written)]
    if any(isinstance(label, str) or (isinstance(label, int) and abs(label) >= 2**63) for label in labels):
        labels = list(map(str, labels))
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"{where} needs at least one label, and each of them once")
    return labels
