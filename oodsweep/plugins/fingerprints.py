"""Fingerprints of code and objects: equal only where the numbers that they compute will be."""

import ast
import copyreg
import dis
import hashlib
import importlib.metadata
import importlib.util
import sys
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import oodsweep
from oodsweep._core.digests import digest

_BOOKKEEPING = {"__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_BOOKKEEPING |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__warningregistry__"}


@cache
def _distributions() -> Any:
    return importlib.metadata.packages_distributions()


def installed_version(module: str) -> str | None:
    """Return the version of the distribution that a module came with, or None for a user's own (editable too)."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return "python"
    if top == "oodsweep":
        return oodsweep.__version__
    if top not in _distributions() or top == "__main__" or (spec := importlib.util.find_spec(top)) is None:
        return None
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or [""]))).resolve()
    found = [importlib.metadata.distribution(name) for name in sorted(set(_distributions()[top]))]
    if all(
        "site-packages" not in str(d.locate_file("")) and "dist-packages" not in str(d.locate_file("")) for d in found
    ):
        return None  # an .egg-info in a source tree
    owners = [d for d in found if place.is_relative_to(Path(str(d.locate_file(""))).resolve())]
    return " ".join(f"{owner.name} {owner.version}" for owner in owners) or None


def syntax_tree(text: str, file: str) -> ast.Module:
    """Parse a module, leaving out what cannot change its results: docstrings and its `__main__` block."""
    tree = ast.parse(text, file)
    tree.body = [
        n for n in tree.body if not (isinstance(n, ast.If) and ast.unparse(n.test) == "__name__ == '__main__'")
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


def object_digest(value: object) -> tuple[str, set[str], list[ModuleType]]:
    """Fingerprint an object by what is in memory: its state, its bytecode, and the globals that the code uses.

    A notebook's classes have no file to read. Also return the installed packages and the user's modules that it uses.
    """
    seen: dict[int, tuple[int, object]] = {}
    libraries: set[str] = set()
    local: dict[str, ModuleType] = {}

    def library(module: str | None) -> str | None:
        version = installed_version(module) if module else None
        if module and version:
            libraries.add(module.partition(".")[0])
        elif module in sys.modules and module != "__main__":
            local[module] = sys.modules[module]
        return version

    def code_of(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
        steps: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
        for step in dis.get_instructions(code):
            operand = step.argval
            if isinstance(operand, CodeType):
                operand = code_of(operand, namespace)
            elif step.opname == "LOAD_GLOBAL" and operand in namespace:
                operand = walk(namespace[operand])
            elif step.opname == "IMPORT_NAME":
                operand = walk(importlib.import_module(operand))
            else:
                operand = walk(operand)
            if step.opname != "NOP":
                steps.append([step.opname, operand])
        return steps

    def walk(item: Any) -> Any:
        if type(item) in (type(None), type(...), bool, int, float, complex, str, bytes):
            return repr(item)
        if type(item) in (list, tuple):
            return [type(item).__name__, *map(walk, item)]
        if type(item) in (set, frozenset):
            return sorted(digest(walk(element)) for element in item)
        if type(item) is np.ndarray and not item.dtype.hasobject:
            return [str(item.dtype), item.shape, hashlib.sha256(item.tobytes()).hexdigest()]
        if id(item) in seen:
            return f"object {seen[id(item)][0]}"
        seen[id(item)] = len(seen), item  # holding it keeps its id from being used again
        if type(item) is dict:
            return [[walk(key), walk(element)] for key, element in item.items()]
        if isinstance(item, ModuleType):
            version = library(item.__name__)
            return [item.__name__, version or walk({k: v for k, v in vars(item).items() if not k.startswith("__")})]
        if isinstance(item, type):
            members = {name: member for name, member in vars(item).items() if name not in _BOOKKEEPING}
            version = library(item.__module__)
            return [item.__qualname__, [item.__module__, version] if version else walk((item.__bases__, members))]
        if isinstance(item, FunctionType):
            home = item.__globals__.get("__name__")
            if version := library(home):  # a library's decorator may wrap the user's function
                return [home, item.__qualname__, version, walk(getattr(item, "__wrapped__", None))]
            closure = [cell.cell_contents for cell in item.__closure__ or ()]
            return [code_of(item.__code__, item.__globals__), walk((item.__defaults__, item.__kwdefaults__, closure))]
        for kind, parts in _WRAPPERS:
            if isinstance(item, kind):
                return walk([getattr(item, part) for part in parts])
        if hasattr(item, "py_func") or hasattr(item, "cache_info"):  # Numba's and functools' wrappers
            return walk(item.__wrapped__)
        reduced: Any = (
            copyreg.dispatch_table[type(item)](item) if type(item) in copyreg.dispatch_table else item.__reduce_ex__(4)
        )
        if isinstance(reduced, str):
            return [reduced, library(getattr(item, "__module__", None))]
        return walk([list(part) if index > 2 and part is not None else part for index, part in enumerate(reduced[:5])])

    return digest(walk(value)), libraries, list(local.values())


_WRAPPERS: list[tuple[Any, tuple[str, ...]]] = [
    ((staticmethod, classmethod), ("__func__",)),
    (property, ("fget", "fset")),
    (cached_property, ("func",)),
]
