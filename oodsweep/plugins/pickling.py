"""Pickling a user's object so that a worker gets what is in the driver's memory, and never looks it up by name."""

import functools
import importlib
import io
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from oodsweep.plugins.fingerprints import CachedFunction, is_importable, place_in_process, plain_attributes
from oodsweep.plugins.installed import is_installed_file

_TRACKING_ID = 4  # its place among the arguments of cloudpickle's `_make_skeleton_class`


def pickle_by_value(target: object, own_modules: Iterable[ModuleType]) -> bytes:
    """Pickle an object with the code of the user's functions and classes in it.

    Parameters
    ----------
    target : object
        A function, a class or an instance.
    own_modules : iterable of modules
        The user's modules that it holds something of.
    """
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in own_modules if module.__name__ not in registered]
    buffer = io.BytesIO()
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(buffer).dump(target)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CachedFunction) and _is_users(item.__wrapped__):
            return _cached, (item.__wrapped__, item.cache_parameters())
        place = place_in_process(item)
        if place is not None:
            return _imported, place
        reduced = super().reducer_override(item)
        if reduced is NotImplemented:
            if isinstance(item, FunctionType) and plain_attributes(item) and is_importable(item):
                return _with_attributes, (item.__module__, item.__qualname__, plain_attributes(item))
        elif reduced[0].__name__ == "_make_skeleton_class":
            # With its id, the class would be the one that an earlier run left on the worker, with all that it cached.
            arguments = list(reduced[1])
            arguments[_TRACKING_ID] = None
            return (reduced[0], tuple(arguments), *reduced[2:])
        return reduced


def _is_users(function: Any) -> bool:
    return isinstance(function, FunctionType) and not is_installed_file(function.__code__.co_filename)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _imported(module: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def _with_attributes(module: str, name: str, attributes: dict[str, Any]) -> Any:
    function = _imported(module, name)
    vars(function).update(attributes)
    return function
