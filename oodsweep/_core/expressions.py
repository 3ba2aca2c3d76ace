"""Arithmetic on axes, such as `$ratio * $d`. It is parsed and walked, and Python never runs it."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

from oodsweep.errors import InputError, unknown_name

MAX_LENGTH = 1000
REFERENCE = re.compile(r"\$([^\W\d]\w*)")
Number = int | Fraction | float

_MARK = "\N{LATIN LETTER ALVEOLAR CLICK}"  # stands for the dollar sign, since Python's parser takes it for a letter
_QUOTED_OR_REFERENCE = re.compile(rf"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|{REFERENCE.pattern}""")
_MAX_BITS = 4096
_MAX_DEPTH = 100


@lru_cache(maxsize=4096)
def _decimal(number: float) -> Fraction:
    return Fraction(Decimal(repr(number)))


def exact(value: Any) -> Number:
    """Return the number that a `value` was written as, so that 3 times 0.1 is 0.3."""
    if type(value) is float:
        return _decimal(value) if math.isfinite(value) else value
    if type(value) is int or type(value) is Fraction:
        return value
    raise InputError(f"{value!r:.60} is not a number")


def _divide(left: Number, right: Number) -> Number:
    return left / (Fraction(right) if isinstance(right, int) else right)


def _power(base: Number, exponent: Number) -> Number:
    """Raise exactly where that takes few digits; otherwise in floats, which overflow at once."""
    if isinstance(base, float) or isinstance(exponent, float) or exponent.denominator != 1:
        return math.pow(base, exponent)
    if max(base.numerator.bit_length(), base.denominator.bit_length()) * abs(exponent.numerator) > _MAX_BITS:
        return math.pow(base, exponent)
    return base**exponent if exponent >= 0 else Fraction(base) ** exponent


_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "round": lambda number: round(number),  # with digits, a huge count of them would never end
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
}


def parse_syntax(text: str) -> ast.expr:
    """Parse `text` as a Python expression in which `$name` is a name. The errors are those of `ast.parse`."""
    marked = _QUOTED_OR_REFERENCE.sub(lambda found: _MARK + found[1] if found[1] else found[0], text)
    return ast.parse(marked.strip(), mode="eval").body


def references(tree: ast.AST) -> tuple[str, ...]:
    """Return each `$name` in a `tree` from `parse_syntax`, without the sign."""
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return tuple(dict.fromkeys(name.removeprefix(_MARK) for name in names if name.startswith(_MARK)))


@dataclass(frozen=True)
class Expression:
    """A value that depends on axes. Its arithmetic is exact in the decimals that the numbers are written as.

    Parameters
    ----------
    text : str
        In one spelling, whatever the spacing was.
    tree : ast.expr

    Examples
    --------
    >>> tied = Expression.parse("0.1*$k")
    >>> tied, float(tied.evaluate({"k": 3}))
    (0.1 * $k, 0.3)
    """

    text: str
    tree: ast.expr = field(compare=False)

    def __repr__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an expression from its `text`."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH:,} characters")
        try:
            tree = parse_syntax(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError('this is not arithmetic; write something like "2 * $d"') from None
        return cls.of(tree)

    @classmethod
    def of(cls, tree: ast.expr) -> Self:
        """Make an expression of a `tree` from `parse_syntax`, if it holds nothing but arithmetic and lists."""
        _check(tree)
        return cls(ast.unparse(tree).replace(_MARK, "$"), tree)

    @property
    def names(self) -> tuple[str, ...]:
        """The names that it refers to."""
        return references(self.tree)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Compute it from the `values` of its names. A lone name gives its value as it is, even if that is a text."""
        try:
            return _evaluate(self.tree, values)
        except InputError:
            raise
        except ZeroDivisionError:
            raise InputError("it divides by zero") from None
        except OverflowError:
            raise InputError("it overflows") from None
        except ValueError:
            raise InputError("it has no real value") from None
        except TypeError:
            raise InputError("it gives a function the wrong number of arguments") from None


def inexact(value: Any) -> Any:
    """Turn a `value` from `Expression.evaluate` into plain Python, with floats for fractions."""
    if isinstance(value, list | tuple):
        return type(value)(map(inexact, value))
    return float(value) if isinstance(value, Fraction) else value


def _check(node: ast.expr, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise InputError(f"an expression may be {_MAX_DEPTH} operations deep")
    operands: list[ast.expr]
    match node:
        case ast.Constant():
            operands = []
        case ast.Name(name) if name.startswith(_MARK):
            operands = []
        case ast.Name(name):
            raise InputError(f"{name} names nothing; an axis is written ${name}")
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            operands = [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            operands = [operand]
        case ast.Call(ast.Name(name), operands, []):
            if name not in _FUNCTIONS:
                raise unknown_name("function", name.replace(_MARK, "$"), _FUNCTIONS)
        case ast.List(operands) | ast.Tuple(operands):
            pass
        case _:
            raise InputError(f"an expression may hold numbers, $axes, + - * / // % ** and {', '.join(_FUNCTIONS)}")
    for operand in operands:
        _check(operand, depth + 1)


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return values[name.removeprefix(_MARK)]
        case ast.Constant(value):
            return value
        case ast.BinOp(left, sign, right):
            return _apply(_OPERATORS[type(sign)], [left, right], values)
        case ast.UnaryOp(sign, operand):
            return _apply(_OPERATORS[type(sign)], [operand], values)
        case ast.Call(ast.Name(name), arguments):
            return _apply(_FUNCTIONS[name], arguments, values)
        case ast.List(items):
            return [_evaluate(item, values) for item in items]
        case ast.Tuple(items):
            return tuple(_evaluate(item, values) for item in items)


def _apply(function: Callable[..., Number], operands: list[ast.expr], values: Mapping[str, Any]) -> Number:
    result = function(*[exact(_evaluate(operand, values)) for operand in operands])
    if not math.isfinite(result):  # which itself raises for an exact number beyond the floats
        raise OverflowError
    return result
