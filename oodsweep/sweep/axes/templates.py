"""Labels that refer to other axes, such as `knn(k=$k)`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from oodsweep._core.expressions import REFERENCE, Expression, inexact
from oodsweep._core.parsing import UNNAMED, Label, parse_label, spelt_as
from oodsweep.errors import InputError, unknown_name


def find_axes(names: Collection[str], referable: Collection[str], where: str) -> dict[str, str]:
    """Return the axis that each of some names refers to.

    Parameters
    ----------
    names : collection of str
        As they are written after a `$`.
    referable : collection of str
        The axes that they may refer to.
    where : str
        What an error calls their place.
    """
    axes = {}
    for name in names:
        axis = spelt_as(name, referable)
        if axis is None:
            raise InputError(f"{where}: {unknown_name('axis', f'${name}', [f'${known}' for known in referable])}")
        axes[name] = axis
    return axes


@dataclass(frozen=True)
class Template:
    """A label with gaps.

    Parameters
    ----------
    label : Label
    axes : dict
        The axis behind each `$name`.
    """

    label: Label
    axes: dict[str, str]

    def __str__(self) -> str:
        return str(self.label)

    @classmethod
    def find(cls, written: Any, referable: Collection[str]) -> Self | None:
        """Read an entry as it is `written`; return None unless it is a label that uses the `referable` axes."""
        if not isinstance(written, str) or not REFERENCE.search(written.partition("(")[2]):
            return None
        label = parse_label(written, UNNAMED)
        names = [name for value in label.params.values() if isinstance(value, Expression) for name in value.names]
        names += [name for name in REFERENCE.findall(written) if spelt_as(name, referable)]  # those in quotes too
        return cls(label, find_axes(names, referable, written)) if names else None

    def fill(self, values: Mapping[str, Any]) -> str:
        """Return the label for these `values` of its names."""
        params = {name: self._filled(value, values) for name, value in self.label.params.items()}
        return str(self.label._replace(params=params))

    def _filled(self, value: Any, values: Mapping[str, Any]) -> Any:
        def as_text(reference: re.Match[str]) -> str:
            name = spelt_as(reference[1], values)
            return str(values[name]) if name else reference[0]

        if isinstance(value, Expression):
            value = inexact(value.evaluate(values))
        elif isinstance(value, str):
            value = REFERENCE.sub(as_text, value)
        elif isinstance(value, list | tuple):
            value = type(value)(self._filled(item, values) for item in value)
        elif isinstance(value, dict):
            value = {key: self._filled(item, values) for key, item in value.items()}
        return value
