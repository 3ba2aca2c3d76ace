"""Reading what users write: names, tables of options, and labels such as `knn(k=10)`."""

import ast
import dataclasses
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, get_origin, get_type_hints

import numpy as np

from oodsweep.errors import InputError, unknown_name

MAX_LENGTH = 1000
_SHAPE = re.compile(r"(?:(?P<source>[^=]+?)\s*:\s*)?(?P<name>[^\W\d][\w.\s-]*?)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}


def fold(name: str) -> str:
    """Reduce a name to what matters in it.

    >>> fold(" MinMax  Distance"), fold("N-test")
    ('minmax_distance', 'n_test')
    """
    return re.sub(r"[\s_-]+", "_", name.strip()).lower()


def table(given: Any, where: str, known: Iterable[str] | None = None) -> dict[str, Any]:
    """Check a table's keys, without regard to letter case or spacing, and spell them as `known` does."""
    if not isinstance(given, Mapping):
        raise InputError(f"{where} should be a table of names and values, not {given!r:.60}")
    spelling = None if known is None else {fold(name): name for name in known}
    found = {}
    for written, value in given.items():
        name = fold(str(written))
        if spelling is not None:
            if name not in spelling:
                raise unknown_name(f"key in {where}", written, spelling.values())
            name = spelling[name]
        if name in found:
            raise InputError(f"{where} gives {name} twice")
        found[name] = value
    return found


def listed(given: Any) -> list[Any]:
    """Read "a value or a list of values"; arrays, tuples and ranges are lists too."""
    if isinstance(given, list | tuple | range):
        return list(given)
    return np.ravel(given).tolist() if hasattr(given, "__array__") else [given]


class Label(NamedTuple):
    """A name with the parameters that the user wrote; `source` is the file or module of a plug-in."""

    name: str
    params: dict[str, Any]
    source: str | None = None

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in sorted(self.params.items()))
        return (f"{self.source}:" if self.source else "") + self.name + (f"({arguments})" if arguments else "")


def parse_label(text: str, positional: tuple[str, ...] = ()) -> Label:
    """Read a label. Its values are parsed as literals, never evaluated.

    >>> print(parse_label(" IRWD( Seed = 42,n_proj=1000 )"))
    irwd(n_proj=1000, seed=42)
    """
    shape = _SHAPE.fullmatch(text.strip()) if len(text) <= MAX_LENGTH else None
    if shape is None:
        raise InputError(f"cannot read {text[:80]!r}; write a name such as knn, knn(k=10) or mylab.py:MyScore")
    source, params = shape["source"], {}
    try:
        call = ast.parse(f"f{shape['arguments'] or '()'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or len(call.args) > len(positional):
            raise ValueError
        for keyword in [*map(ast.keyword, positional, call.args), *call.keywords]:
            name = keyword.arg if source else fold(keyword.arg or "")
            if not name or name in params:
                raise ValueError
            params[name] = _literal(keyword.value, builtin=source is None)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the parameters of {text!r}; name each once, with a plain value: knn(k=10, reduce='max')"
        ) from None
    return Label(shape["name"] if source else fold(shape["name"]), params, source)


def _literal(node: ast.expr, *, builtin: bool) -> Any:
    if isinstance(node, ast.Name) and (builtin or node.id.lower() in _WORDS):
        return _WORDS.get(node.id.lower(), node.id.lower())
    if any(isinstance(part, ast.Set) for part in ast.walk(node)):
        raise ValueError  # a set has no stable text to serve as a key
    value = ast.literal_eval(node)
    return value.strip().lower() if builtin and isinstance(value, str) else value


def check_value(name: str, value: Any, kind: Any) -> Any:
    """Validate a value against a type with constraints, such as `Annotated[int, Ge(1)]`."""
    from pydantic import ValidationError

    value = value.item() if isinstance(value, np.generic) else value
    try:
        checked = _validator(kind).validate_python(value)
    except ValidationError as error:
        causes = dict.fromkeys(re.sub("^(Input|Value error,) ", "", problem["msg"]) for problem in error.errors())
        raise InputError(f"{name} = {value!r:.80} {' or '.join(causes)}") from None
    except OverflowError:
        raise InputError(f"{name} is far too large") from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise InputError(f"{name} = {value!r} should be a number")
    return checked


@cache
def _validator(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))


@cache
def parameters(cls: Any) -> dict[str, Any]:
    """Return the annotated type of each field of a dataclass."""
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def build(cls: type, params: Mapping[str, Any], owner: str) -> Any:
    """Make a dataclass from parameters, checked against its annotations."""
    kinds, checked = parameters(cls), {}
    for name, value in table(params, owner, kinds).items():
        many = get_origin(kinds[name]) is tuple
        checked[name] = check_value(f"{owner}: {name}", listed(value) if many else value, kinds[name])
    return cls(**checked)
