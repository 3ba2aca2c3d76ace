"""Fingerprints of objects in memory: equal only where the numbers that they compute will be."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from oodsweep._core.digests import digest
from oodsweep.plugins.installed import is_library
from oodsweep.plugins.syntax import imported_names

CachedFunction = type(functools.cache(len))
PLAIN = (type(None), type(...), type(NotImplemented), bool, int, float, complex, str)
_BOOKKEEPING = {"__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_BOOKKEEPING |= {"__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__", "__classdictcell__"}
_BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__static_attributes__", "__warningregistry__"}
_ONE_IN_EACH_PROCESS = (("numpy.random.mtrand", "_rand"), ("random", "_inst"), ("os", "environ"))
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LASTING_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
_MADE_AT_RUN_TIME = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_MEANINGFUL_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Fingerprint:
    """What an object is, by its state, its bytecode and the globals that the code uses.

    A notebook's classes have no file to read, and a module's may have been edited since it was imported.

    Parameters
    ----------
    target : object
        A function, a class or an instance.

    Attributes
    ----------
    digest : str
        Of all that it holds, short of installed packages.
    libraries : dict
        The installed packages that it holds something of.
    own_modules : dict
        The user's modules that it holds something of.
    imports : set of str
        The modules that its functions import when they run.
    words, strings : set of str
        The names and the texts that occur in it.
    has_state, has_cache : bool
        Whether it holds anything that a call could change, and whether it holds a `functools.cache`.
    """

    def __init__(self, target: object) -> None:
        self.libraries: dict[str, ModuleSpec] = {}
        self.own_modules: dict[str, ModuleType] = {}
        self.imports: set[str] = set()
        self.words: set[str] = set()
        self.strings: set[str] = set()
        self.has_state = False
        self.has_cache = False
        self._seen: dict[int, tuple[int, object]] = {}
        self.digest = digest(self._describe(target))

    def _describe(self, item: Any) -> Any:
        """Turn anything into JSON values."""
        kind = type(item)
        if kind in PLAIN:
            if kind is str:
                self.strings.add(item)
            return repr(item)
        if kind is bytes:
            return ["bytes", hashlib.sha256(item).hexdigest()]
        if kind is tuple:
            return ["tuple", *map(self._describe, item)]
        if kind is frozenset:
            return ["frozenset", *sorted(map(self._element, item))]
        if id(item) in self._seen:
            return f"object {self._seen[id(item)][0]}"
        self._seen[id(item)] = (len(self._seen), item)  # holding it keeps its id from being used again
        if isinstance(item, ModuleType):
            return self._module(item)
        if isinstance(item, type):
            return self._class(item)
        if isinstance(item, FunctionType):
            return self._function(item)
        if isinstance(item, CachedFunction):
            self.has_cache = True
            return ["cached", self._describe(item.__wrapped__)]
        return self._instance(item)

    def _element(self, item: Any) -> str:
        """Digest an element of a set, without reference to those before it: their order differs between processes."""
        count = len(self._seen)
        found = digest(self._describe(item))
        while len(self._seen) > count:
            self._seen.popitem()
        return found

    def _instance(self, item: Any) -> Any:
        kind = type(item)
        place = place_in_process(item)
        if place is not None:
            return ["the process's", *place]
        parts = _parts(item)
        if isinstance(parts, str):  # it is pickled by name, as a ufunc is
            self._is_library(getattr(item, "__module__", None) or kind.__module__)
            return [self._describe(kind), getattr(item, "__module__", None), parts]
        self.has_state = True
        return [self._describe(kind), self._describe(parts)]

    def _module(self, module: ModuleType) -> Any:
        if sys.modules.get(module.__name__) is module and self._is_library(module.__name__):
            return ["module", module.__name__]
        members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        if "__file__" in vars(module):
            self.strings.add(str(module.__file__))
        return ["module", module.__name__, self._describe(members)]

    def _class(self, cls: type) -> Any:
        if not isinstance(cls.__module__, str):  # Cython's own types
            return ["class", cls.__qualname__]
        if self._is_library(cls.__module__) and (is_importable(cls) or not cls.__flags__ & _MADE_AT_RUN_TIME):
            return ["class", cls.__module__, cls.__qualname__]
        members = {name: member for name, member in vars(cls).items() if name not in _BOOKKEEPING}
        return ["class", cls.__qualname__, self._describe((type(cls), cls.__bases__, members))]

    def _function(self, function: FunctionType) -> Any:
        if self._is_library(function.__module__) and is_importable(function):
            attributes = sorted(plain_attributes(function).items())
            return ["function", function.__module__, function.__qualname__, self._describe(tuple(attributes))]
        # What a package's factory or decorator returns is the package's code around the user's values.
        home = function.__globals__.get("__name__")
        namespace = None if self._is_library(home) else function.__globals__
        values = (function.__defaults__, *(function.__kwdefaults__ or {}).items(), *vars(function).items())
        closure = tuple(map(_contents, function.__closure__ or ()))
        code = self._code(function.__code__, namespace)
        return ["function", home if namespace is None else None, code, self._describe((values, closure))]

    def _code(self, code: CodeType, namespace: dict[str, Any] | None) -> list[Any]:
        signature = [code.co_varnames, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount]
        steps: list[Any] = [signature, code.co_flags & _MEANINGFUL_FLAGS, code.co_exceptiontable.hex()]
        instructions = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
        for place, step in enumerate(instructions):
            operand = step.argval
            if isinstance(operand, CodeType):
                steps.append(self._code(operand, namespace))
                continue
            steps.append([step.opname, self._describe(operand)])
            self.has_state |= step.opname in _LASTING_STORES
            if namespace is None:
                continue
            if step.opname in _GLOBAL_LOADS and operand in namespace:
                steps.append(self._describe(namespace[operand]))
            elif step.opname == "IMPORT_NAME":
                level, members = (earlier.argval for earlier in instructions[place - 2 : place])
                self.imports |= imported_names(operand, members or (), level, namespace.get("__package__") or "")
        self.words.update(code.co_names)
        return steps

    def _is_library(self, name: object) -> bool:
        """Say whether the module `name` is installed, and note it either way."""
        if not isinstance(name, str):
            return False
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names:
            return True
        if top == "__main__":
            return False
        spec = getattr(sys.modules.get(top), "__spec__", None)
        if spec is not None and (top in self.libraries or is_library(spec)):
            self.libraries[top] = spec
            return True
        if name in sys.modules:
            self.own_modules[name] = sys.modules[name]
        return False


def is_importable(item: Any) -> bool:
    """Say whether a class or function is what its module holds under its name.

    Parameters
    ----------
    item : type or function
        One that a factory made is not.
    """
    found = sys.modules.get(item.__module__)
    for name in item.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is item


def place_in_process(item: object) -> tuple[str, str] | None:
    """Return the module and the name of an object of which each process has its own, or None for any other.

    `scipy.stats.norm` holds NumPy's global stream. A copy of that would be new in each run, and deaf to `seed`.

    Parameters
    ----------
    item : object
        Anything.
    """
    for module, name in _ONE_IN_EACH_PROCESS:
        if getattr(sys.modules.get(module), name, ...) is item:
            return module, name
    return None


def plain_attributes(function: FunctionType) -> dict[str, Any]:
    """Return the settings that may have been put on an installed package's function, such as `score.sign = -1`.

    Parameters
    ----------
    function : function
        Its private attributes, and those that are not plain values, are taken for the package's own.
    """
    return {name: value for name, value in vars(function).items() if name[0] != "_" and type(value) in PLAIN}


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # the variable was never assigned
        return ()


def _parts(item: Any) -> tuple[Any, ...] | str:
    """Take an instance apart, as pickle would but with nothing in it that differs between processes."""
    kind = type(item)
    torch = sys.modules.get("torch")
    if kind is list:
        return tuple(item)
    if kind is dict:
        return tuple(item.items())
    if kind is set:
        return (frozenset(item),)
    if kind is np.ndarray and not item.dtype.hasobject:
        return (str(item.dtype), item.shape, item.tobytes())
    if torch and isinstance(item, torch.Tensor) and not item.is_quantized:  # its pickle holds a memory address
        numbers = item.detach().to_dense().resolve_conj().cpu().contiguous().reshape(-1).view(torch.uint8)
        return (str(item.dtype), str(item.device), tuple(item.shape), item.requires_grad, numbers.numpy(), vars(item))
    if kind is TypeVar:  # its pickle holds a random id
        return (item.__name__,)
    if kind.__module__.startswith("scipy.spatial.") and kind.__name__.endswith("KDTree"):  # and its, addresses
        return (item.data, item.indices, item.leafsize, item.boxsize)
    if isinstance(item, functools.cached_property):
        return (item.func,)
    if kind.__module__.startswith("numba.") and hasattr(item, "__wrapped__"):  # its pickle holds a random id
        return (item.__wrapped__, getattr(item, "targetoptions", None), repr(getattr(item, "locals", None)))
    reducer = cloudpickle.Pickler.dispatch_table.get(kind)
    reduced = reducer(item) if reducer else item.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
