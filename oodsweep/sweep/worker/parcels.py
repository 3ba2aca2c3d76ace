"""Pickling for workers, in which each plug-in travels once: it may hold a trained model of many megabytes."""

import io
import pickle
from typing import Any, NamedTuple

import cloudpickle

from oodsweep.plugins import Plugin


class Parcel(NamedTuple):
    """A pickled `body` that names its plug-ins by number, and those pickled `plugins` that the worker lacks."""

    body: bytes
    plugins: dict[int, bytes]


class Packer:
    """The driver's side."""

    def __init__(self) -> None:
        self._plugins: dict[int, Plugin] = {}  # by id, which stays unique as long as they are held here
        self._pickled: dict[int, bytes] = {}

    def pack(self, content: Any, delivered: set[int]) -> Parcel:
        """Pack some `content` for a worker, and add to the numbers of the plug-ins that were `delivered` to it."""
        body = io.BytesIO()
        pickler = _Pickler(body)
        pickler.dump(content)
        self._plugins |= pickler.plugins
        lacking = pickler.plugins.keys() - delivered
        for number in lacking - self._pickled.keys():
            self._pickled[number] = cloudpickle.dumps(self._plugins[number])
        delivered |= lacking
        return Parcel(body.getvalue(), {number: self._pickled[number] for number in lacking})


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.plugins: dict[int, Plugin] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not Plugin:
            return None
        self.plugins[id(value)] = value
        return id(value)


def unpack(parcel: Parcel, plugins: dict[int, Plugin]) -> Any:
    """Open a `parcel` on a worker, and add to the `plugins` that it has by number."""
    for number, pickled in parcel.plugins.items():
        plugins[number] = pickle.loads(pickled)
    return _Unpickler(parcel.body, plugins).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, body: bytes, plugins: dict[int, Plugin]) -> None:
        super().__init__(io.BytesIO(body))
        self._plugins = plugins

    def persistent_load(self, number: int) -> Plugin:
        if number not in self._plugins:  # it is in another parcel, on its way to another thread of this worker
            raise UnknownRunError
        return self._plugins[number]


class UnknownRunError(Exception):
    """The worker lacks something that it was sent, so the driver has to introduce the run again."""
