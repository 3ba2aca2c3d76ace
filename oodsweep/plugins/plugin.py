"""A plug-in as experiments hold it: what to put in a key, and how to call it so that it is observed."""

import pickle
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from oodsweep._core.digests import digest
from oodsweep.errors import unknown_name
from oodsweep.plugins.dependencies import add_digests, current_digest
from oodsweep.plugins.installed import is_library, library_version, locate
from oodsweep.plugins.sources import Code
from oodsweep.plugins.stage import stage
from oodsweep.plugins.watch import Watch
from oodsweep.plugins.workspace import Call, Workspace, open_workspace


class _LastCell(threading.local):
    token = ""
    digests: dict[str, str]


_last_cell = _LastCell()


@dataclass(frozen=True, kw_only=True, eq=False)
class Plugin:
    """A user's class, function or object, in a form that a worker can load. `find_plugin` makes one.

    It equals only its own copies: files may have changed by the time that the same label is resolved again.

    Parameters
    ----------
    name : str
        Its name in its module.
    params : dict
        The arguments in its label.
    context : dict
        What a cell's key has to hold, besides `params`: a digest of its code, and of each module that it imports.
    sources : dict
        The text of its own files, by relative file name.
    code : Code
        The modules to run it with.
    libraries : tuple of str
        The installed packages that it uses; their versions have to be the same on every worker.
    pickled : bytes
        The object, if it was given as one.
    has_state : bool
        Whether a call could change that object, so that each needs its own copy.
    token : str
        Its identity.
    """

    name: str
    params: dict[str, Any]
    context: dict[str, str]
    sources: dict[str, str] = field(repr=False)
    code: Code = field(repr=False)
    libraries: tuple[str, ...]
    pickled: bytes = field(default=b"", repr=False)
    has_state: bool = False
    token: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and (self.token, self.params) == (other.token, other.params)

    def __hash__(self) -> int:
        return hash(self.token)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def fingerprint(self) -> str:
        """One digest of all of `context`."""
        return digest(self.context)

    def load(self) -> Any:
        """Return the class, function or object, to inspect it. Calls on it are observed only inside `watching`."""
        return self._load_pickle() if self.has_state else self._target

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it with `args`, its own parameters and `kwargs`. What it reads counts for all of its later cells."""
        with self.observed() as target:
            return target(*args, **self.params, **kwargs)

    def call_cell(self, axes: dict[str, Any]) -> Any:
        """Call it for one whole cell. A file that it reads and does not keep counts for this cell alone.

        Parameters
        ----------
        axes : dict
            Arguments, besides its own parameters.
        """
        arguments = self.params | axes
        watch = Watch(self._workspace.setting, arguments.values())
        try:
            target = self.load()
            with Call(self._workspace, watch):
                return target(**arguments)
        finally:
            _last_cell.token = self.token
            _last_cell.digests = watch.digests

    def watching(self) -> AbstractContextManager[None]:
        """Return a context for running its code, such as the methods of a model that was made from it."""
        workspace = self._workspace
        return Call(workspace, Watch(workspace.setting, self.params.values()), workspace.accounts[self.token])

    @contextmanager
    def observed(self) -> Iterator[Any]:
        """Give what `load` gives, inside `watching`."""
        target = self.load()
        with self.watching():
            yield target

    def versions(self) -> dict[str, str | None]:
        """Return the versions of its libraries in this process."""
        search_path = [*self.code.driver_path, *stage.outer_path()]
        specs = {name: locate(name, search_path) for name in self.libraries}
        return {name: library_version(spec) if spec and is_library(spec) else None for name, spec in specs.items()}

    @cached_property
    def _workspace(self) -> Workspace:
        return open_workspace(self.code, self.token)

    @cached_property
    def _target(self) -> Any:
        workspace = self._workspace
        if self.pickled:
            return workspace.load(lambda: pickle.loads(self.pickled))
        module = workspace.load(lambda: workspace.table.import_module(self.code.entry))
        try:
            with self.watching():  # a package may import lazily
                return reduce(getattr, self.name.split("."), module)
        except AttributeError:
            names = [name for name, value in vars(module).items() if callable(value)]
            raise unknown_name(f"name in {Path(module.__file__ or module.__name__).name}", self.name, names) from None

    def _load_pickle(self) -> Any:
        self._workspace.load(lambda: None)
        with self.watching():
            return pickle.loads(self.pickled)


def files_read(plugins: Iterable[Plugin]) -> dict[str, str]:
    """Return the files that the outcome which this thread has just computed may depend on, each with its digest.

    Parameters
    ----------
    plugins : iterable of Plugin
        Those that took part in it.

    See Also
    --------
    current_digests : What the driver compares them with.
    """
    found: dict[str, str] = {}
    for plugin in plugins:
        workspace = plugin._workspace
        of_cell = _last_cell.digests if _last_cell.token == plugin.token else None
        account = workspace.accounts[plugin.token]
        for digests in (workspace.kept.digests, workspace.in_libraries, account.digests, of_cell):
            if digests:
                add_digests(found, digests)
    return found


def current_digests(names: Iterable[str], base: Path) -> dict[str, str]:
    """Return the digest that each dependency has now. A result counts while they equal those stored with it.

    Parameters
    ----------
    names : iterable of str
        Keys of what `files_read` returned.
    base : Path
        The study's folder.
    """
    folder = str(Path(base).resolve())
    search_path = stage.outer_path()
    return {name: current_digest(name, folder, search_path) for name in names}
