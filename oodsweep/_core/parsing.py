"""Reading what users write: names, tables of options, and labels such as `knn(k=10)`."""

import ast
import dataclasses
import math
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, get_origin, get_type_hints

import numpy as np

from oodsweep._core.expressions import MAX_LENGTH, Expression, parse_syntax, references
from oodsweep.errors import InputError, unknown_name

UNNAMED = tuple("0123456789")
_SHAPE = re.compile(r"(?:(?P<source>[^=]+?)\s*:\s*)?(?P<name>[^\W\d][\w.\s-]*?)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf}


def fold(name: str) -> str:
    """Reduce a `name` to what matters in it.

    >>> fold(" MinMax  Distance"), fold("N-test")
    ('minmax_distance', 'n_test')
    """
    return re.sub(r"[\s_-]+", "_", name.strip()).lower()


def spelt_as(written: str, known: Collection[str]) -> str | None:
    """Return the one of the `known` names that is `written`, or else the first that folds alike, or else None."""
    if written in known:
        return written
    return next((name for name in known if fold(name) == fold(written)), None)


def table(given: Any, where: str, known: Iterable[str] | None = None) -> dict[str, Any]:
    """Check a table's keys, without regard to letter case or spacing.

    Parameters
    ----------
    given : dict
    where : str
        What an error calls the table.
    known : iterable of str, optional
        The keys that it may have, as the result spells them. By default any will do, and they are folded.
    """
    if not isinstance(given, Mapping):
        raise InputError(f"{where} should be a table of names and values, not {given!r:.60}")
    names = None if known is None else list(known)
    found = {}
    for written, value in given.items():
        name = fold(str(written)) if names is None else spelt_as(str(written), names)
        if name is None:
            raise unknown_name(f"key in {where}", written, names or ())
        if name in found:
            raise InputError(f"{where} gives {name} twice")
        found[name] = value
    return found


def listed(given: Any) -> list[Any]:
    """Read what is `given` as "a value or a list of values"; arrays, tuples and ranges are lists too."""
    if isinstance(given, list | tuple | range):
        return list(given)
    return np.ravel(given).tolist() if hasattr(given, "__array__") else [given]


class Label(NamedTuple):
    """A name with the parameters that the user wrote.

    Parameters
    ----------
    name : str
    params : dict
        A value that holds a `$name` is an `Expression`.
    source : str, optional
        The file or module of a plug-in.
    """

    name: str
    params: dict[str, Any]
    source: str | None = None

    def __str__(self) -> str:
        arguments = [
            repr(value) if name in UNNAMED else f"{name}={value!r}" for name, value in sorted(self.params.items())
        ]
        text = f"{self.source}:{self.name}" if self.source else self.name
        return f"{text}({', '.join(arguments)})" if arguments else text


def parse_label(text: str, positional: tuple[str, ...] = ()) -> Label:
    """Read a label. Its values are parsed, never evaluated.

    Parameters
    ----------
    text : str
    positional : tuple of str
        The names of the parameters that may be given without one, in order. With `UNNAMED` they stay nameless.

    Examples
    --------
    >>> print(parse_label(" IRWD( Seed = 42,n_proj=2*$k )"))
    irwd(n_proj=2 * $k, seed=42)
    >>> print(parse_label("pca(16)", ("dim",)), parse_label("pca( 16 )", UNNAMED))
    pca(dim=16) pca(16)
    """
    shape = _SHAPE.fullmatch(text.strip()) if len(text) <= MAX_LENGTH else None
    if shape is None:
        raise InputError(f"cannot read {text[:80]!r}; write a name such as knn, knn(k=10) or mylab.py:MyScore")
    source = shape["source"]
    try:
        params = _arguments(shape["arguments"] or "()", positional, builtin=source is None)
    except InputError as error:
        raise InputError(f"cannot read the parameters of {text!r}: {error}") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the parameters of {text!r}; name each once, with a plain value: knn(k=10, reduce='max')"
        ) from None
    return Label(shape["name"] if source else fold(shape["name"]), params, source)


def _arguments(text: str, positional: tuple[str, ...], *, builtin: bool) -> dict[str, Any]:
    call = parse_syntax(f"f{text}")
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or len(call.args) > len(positional):
        raise ValueError
    written = [*zip(positional, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    params = {}
    for given_name, node in written:
        name = fold(given_name or "") if builtin else given_name
        if not name or name in params:
            raise ValueError
        params[name] = Expression.of(node) if references(node) else _literal(node, builtin=builtin)
    return params


class _Words(ast.NodeTransformer):
    """Turns the words that stand for values into those."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        word = node.id.lower()
        return ast.Constant(_WORDS[word]) if word in _WORDS else node

    def visit_Set(self, node: ast.Set) -> ast.expr:
        raise ValueError  # a set has no stable text to serve as a key


def _literal(node: ast.expr, *, builtin: bool) -> Any:
    node = _Words().visit(node)
    if builtin and isinstance(node, ast.Name):
        return node.id.lower()
    value = ast.literal_eval(node)
    return value.strip().lower() if builtin and isinstance(value, str) else value


def check_value(name: str, value: Any, kind: Any) -> Any:
    """Validate a value, and return it as the right type.

    Parameters
    ----------
    name : str
        What an error calls it.
    value : object
    kind : type
        It may have constraints, as `Annotated[int, Ge(1)]` does.
    """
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
    """Return the annotated type of each field of the dataclass `cls`."""
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def build(cls: type, params: Mapping[str, Any], owner: str) -> Any:
    """Make a dataclass from what a user wrote.

    Parameters
    ----------
    cls : type
    params : dict
        Values of its fields, which are checked against their annotations.
    owner : str
        What an error calls it.
    """
    kinds = parameters(cls)
    checked = {}
    for name, value in table(params, owner, kinds).items():
        many = get_origin(kinds[name]) is tuple
        checked[name] = check_value(f"{owner}: {name}", listed(value) if many else value, kinds[name])
    return cls(**checked)
