"""Users' own code: finding it, fingerprinting it, and carrying it to the workers."""

import ast
import importlib
import importlib.abc
import importlib.util
import inspect
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from oodsweep._core.digests import digest
from oodsweep._core.parsing import Label
from oodsweep.errors import InputError, unknown_name
from oodsweep.plugins.fingerprints import installed_version, object_digest, syntax_tree

_Sources = dict[str, tuple[str, str]]  # module name: its file and its text
_importing = threading.RLock()
_imported: dict[str, dict[str, ModuleType]] = {}


@dataclass(frozen=True)
class Plugin:
    """A user's class, function or object, in a form that a worker can load.

    Code from a file travels as the text that was fingerprinted, so an edit during a run cannot reach its results.
    """

    name: str
    params: dict[str, Any]
    fingerprint: str
    module: str = ""
    modules: _Sources = field(default_factory=dict, repr=False)
    pickled: bytes = field(default=b"", repr=False)
    libraries: tuple[str, ...] = ()
    """Installed packages that it uses; their versions have to be the same on every worker."""

    def load(self) -> Any:
        if self.pickled:
            return cloudpickle.loads(self.pickled)
        module = _import_sources(self.modules)[self.module] if self.modules else importlib.import_module(self.module)
        try:
            return reduce(getattr, self.name.split("."), module)
        except AttributeError:
            names = [name for name, value in vars(module).items() if callable(value)]
            raise unknown_name(f"name in {Path(module.__file__ or self.module).name}", self.name, names) from None

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def context(self) -> dict[str, str]:
        return {f"the code of {self.name}": self.fingerprint}

    @property
    def sources(self) -> dict[str, str]:
        return {Path(file).name: text for file, text in self.modules.values()}

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.load()(*args, **self.params, **kwargs)

    def call_cell(self, axes: dict[str, Any]) -> Any:
        return self.call(**axes)

    def observed(self) -> AbstractContextManager[Any]:
        return nullcontext(self.load())

    def watching(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def versions(self) -> dict[str, str | None]:
        """Return the versions of its libraries in this process."""
        return {name: installed_version(name) for name in self.libraries}


def files_read(plugins: Iterable[Plugin]) -> dict[str, str]:
    return {}


def current_digests(names: Iterable[str], base: Path) -> dict[str, str]:
    return {}


def find_plugin(given: Label | object, base: Path) -> tuple[str, Plugin]:
    """Resolve a label (files are relative to `base`) or an object; return its text for the dataset, and the plug-in."""
    if not isinstance(given, Label):
        return _from_object(given)
    source = given.source or ""
    try:
        if source.lower().endswith(".py"):
            file = (base / Path(source).expanduser()).resolve()
            module, sources = file.stem, _read_sources(file.stem, file, file.parent)
        elif installed_version(source) is None:
            module, sources = source, _local_sources(source, base)
        else:
            module, sources = source, {}
        trees = {name: syntax_tree(text, file) for name, (file, text) in sources.items()}
        used = {module} | {name for own, tree in trees.items() for name in _imports(tree, own)}
        libraries = sorted(
            {top for name in used if (top := name.partition(".")[0]) not in sources and installed_version(top)}
        )
        code = [ast.unparse(trees[name]) for name in sorted(trees)]
        fingerprint = digest([code, module if not sources else "", [installed_version(name) for name in libraries]])
        plugin = Plugin(given.name, given.params, fingerprint, module, sources, libraries=tuple(libraries))
        _check_arguments(plugin.load(), given.params)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {given}: {type(error).__name__}: {error}") from None
    return str(given), plugin


def _check_arguments(target: Any, params: dict[str, Any]) -> None:
    if not callable(target) and not params:
        return
    accepted = inspect.signature(target).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in params.keys() - accepted.keys():
            raise unknown_name(f"parameter of {getattr(target, '__name__', target)}", name, accepted)


def _from_object(given: object) -> tuple[str, Plugin]:
    named = inspect.isclass(given) or inspect.isfunction(given)
    name = (given if named else type(given)).__name__  # type: ignore[attr-defined]
    text = name if named else " ".join(repr(given).split())
    if " at 0x" in text:
        plain = {k: v for k, v in getattr(given, "__dict__", {}).items() if isinstance(v, int | float | str | None)}
        text = str(Label(name, plain))
    try:
        fingerprint, libraries, local = object_digest(given)
        by_value = [module for module in local if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        try:
            for module in by_value:
                cloudpickle.register_pickle_by_value(module)
            pickled = cloudpickle.dumps(given)
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)
    except Exception as error:
        raise InputError(f"{text} cannot be sent to the workers: {error}") from None
    return text, Plugin(name, {}, fingerprint, pickled=pickled, libraries=tuple(sorted(libraries)))


def _module_file(name: str, root: Path) -> Path | None:
    path = root.joinpath(*name.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def _local_sources(name: str, base: Path) -> _Sources:
    """Read a module that no distribution owns: one beside the study, on the path, or installed as editable."""
    roots = [base.resolve()]
    if (spec := importlib.util.find_spec(name.partition(".")[0])) is not None:
        roots += [Path(place).parent for place in spec.submodule_search_locations or [spec.origin or ""]]
    for root in roots:
        if file := _module_file(name, root):
            return _read_sources(name, file, root)
    raise InputError(f"there is no module {name!r}: install it, or name a file such as mylab.py:MyScore")


def _read_sources(name: str, file: Path, root: Path) -> _Sources:
    """Read a module and, in turn, the modules under `root` that it imports."""
    sources: _Sources = {}
    queue = [(name, file)]
    while queue:
        name, file = queue.pop()
        if name not in sources:
            sources[name] = str(file), importlib.util.decode_source(file.read_bytes())
            own = f"{name}.__init__" if file.name == "__init__.py" else name
            wanted = [name.rpartition(".")[0], *_imports(syntax_tree(sources[name][1], str(file)), own)]
            wanted = [other for other in wanted if other and other.partition(".")[0] not in sys.stdlib_module_names]
            queue += [(other, found) for other in wanted if (found := _module_file(other, root))]
    return sources


def _imports(tree: ast.AST, own: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = own.split(".")[: -node.level] if node.level else []
            parent = ".".join([*parts, *filter(None, [node.module])])
            yield parent
            yield from (f"{parent}.{alias.name}".strip(".") for alias in node.names)


class _SourceImporter(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Serves modules from their texts."""

    def __init__(self, sources: _Sources) -> None:
        self.sources = sources

    def find_spec(self, fullname: str, *_: Any) -> Any:  # type: ignore[override]
        if fullname in self.sources:
            return importlib.util.spec_from_loader(fullname, self)
        if any(name.startswith(f"{fullname}.") for name in self.sources):  # a folder with no __init__.py
            return importlib.machinery.ModuleSpec(fullname, None, is_package=True)
        return None

    def get_filename(self, fullname: str) -> str:
        return self.sources[fullname][0]

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_code(self, fullname: str) -> Any:
        file, text = self.sources[fullname]
        return compile(text, file, "exec", dont_inherit=True)


def _import_sources(sources: _Sources) -> dict[str, ModuleType]:
    """Import modules from their texts, once a process, and leave alone any that the user has imported as well."""
    with _importing:
        theirs = {
            name: sys.modules[name]
            for name in sources
            if name in sys.modules and not isinstance(getattr(sys.modules[name], "__loader__", None), _SourceImporter)
        }
        key = digest(sources)
        if key not in _imported:
            for name in sources:
                sys.modules.pop(name, None)
            sys.meta_path.insert(0, importer := _SourceImporter(sources))
            try:
                _imported[key] = {name: importlib.import_module(name) for name in sources}
            finally:
                sys.meta_path.remove(importer)
                sys.modules.update(theirs)
        sys.modules.update(_imported[key] | theirs)  # for imports inside functions
        return _imported[key]
