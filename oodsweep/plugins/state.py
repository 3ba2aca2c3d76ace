"""Telling whether users' modules kept anything from a call, such as the content of a file in a cache."""

import gc
import logging
import sys
import zlib
from collections.abc import Collection
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_MOST_OBJECTS = 20_000
_LARGEST_ARRAY = 2**20  # bytes
# Python adds these to a class or module that is copied, inspected or warned about.
_PYTHONS_NOTES = {"__annotations__", "__annotations_cache__", "__slotnames__", "__warningregistry__"}
_NO_STATE = (ModuleType, ModuleSpec, SourceFileLoader, CodeType, PurePath, logging.Logger)


class Snapshot:
    """The identity of every object that some modules can reach, short of other modules.

    Parameters
    ----------
    modules : collection of modules
        The user's modules.
    target : object
        One more object to start from.

    Attributes
    ----------
    is_complete : bool
        False if there was too much to look at. Such a snapshot equals no other.
    """

    def __init__(self, modules: Collection[ModuleType], target: object) -> None:
        self._objects: list[Any] = [target, *map(vars, modules)]  # holding them keeps their ids from being used again
        self._checksums: list[int] = []
        self.is_complete = self._collect({module.__name__ for module in modules}, len(self._objects))

    def matches(self, other: "Snapshot") -> bool:
        """Say whether nothing was stored between this snapshot and the `other`."""
        same_objects = list(map(id, self._objects)) == list(map(id, other._objects))
        return self.is_complete and other.is_complete and same_objects and self._checksums == other._checksums

    def _collect(self, own_names: set[str], root_count: int) -> bool:
        seen = set()
        for place, item in enumerate(self._objects):  # the list grows meanwhile
            kind = type(item)
            if id(item) in seen or (place >= root_count and _is_foreign(item, own_names)):
                continue
            seen.add(id(item))
            if kind is np.ndarray and item.nbytes <= _LARGEST_ARRAY:
                self._checksums.append(zlib.crc32(item.tobytes()))
            elif hasattr(kind, "__array__") and not issubclass(kind, np.generic):
                return False  # it could be filled in place
            self._objects += _referents(item)
            if len(self._objects) > _MOST_OBJECTS:
                return False
        return True


def _referents(item: Any) -> list[Any]:
    if type(item) is FunctionType:  # it has further parts, which come into being when it is inspected
        return [item.__defaults__, item.__kwdefaults__, item.__closure__, *vars(item).values()]
    if type(item) is dict and len(item) <= _MOST_OBJECTS:
        return [part for pair in item.copy().items() if not _is_pythons_note(pair[0]) for part in pair]
    return gc.get_referents(item)


def _is_pythons_note(key: Any) -> bool:
    return type(key) is str and key in _PYTHONS_NOTES


def _is_foreign(item: Any, own_names: set[str]) -> bool:
    kind = type(item)
    if issubclass(kind, type):
        return item.__module__ in sys.modules and item.__module__ not in own_names
    return issubclass(kind, _NO_STATE) or (kind is dict and "__spec__" in item)
