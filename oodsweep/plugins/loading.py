"""Turning what a study names, a label or an object, into a plug-in."""

import functools
import inspect
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oodsweep._core.parsing import Label
from oodsweep.errors import InputError, unknown_name
from oodsweep.plugins.fingerprints import Fingerprint
from oodsweep.plugins.installed import is_installed_file
from oodsweep.plugins.pickling import pickle_by_value
from oodsweep.plugins.plugin import Plugin
from oodsweep.plugins.programs import bare_code, find_program, make_context, with_modules
from oodsweep.plugins.sources import Imports
from oodsweep.plugins.stage import stage
from oodsweep.plugins.syntax import COMPUTED_IMPORTS
from oodsweep.plugins.watch import spelled_paths


def find_plugin(given: Label | object, base: Path, options: Collection[str] = ()) -> tuple[str, Plugin]:
    """Resolve a label such as `lab.py:Mine(depth=3)`, or a function, class or object.

    Parameters
    ----------
    given : Label or object
        The study's entry.
    base : Path
        The study's folder, from which files are named.
    options : collection of str, optional
        Parameters that a label may have though the plug-in does not take them.

    Returns
    -------
    text : str
        Its label in the dataset.
    plugin : Plugin

    Raises
    ------
    InputError
        If it cannot be loaded, or sent to the workers.
    """
    folder = Path(base).resolve()
    if not isinstance(given, Label):
        return _from_object(given, folder)
    try:
        plugin = find_program(given.source or "", folder).plugin(given.name, given.params)
        _check_arguments(plugin.load(), given.params.keys() - set(options))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {given}: {type(error).__name__}: {error}") from None
    return str(given), plugin


def _check_arguments(target: Any, names: set[str]) -> None:
    if not names:
        return
    if callable(target) and not _is_model(target):
        accepted = inspect.signature(target).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            return
    else:
        accepted = target.get_params() if hasattr(target, "get_params") else vars(target)
    for name in sorted(names - accepted.keys()):
        raise unknown_name(f"parameter of {getattr(target, '__name__', type(target).__name__)}", name, accepted)


def _is_model(target: Any) -> bool:
    return hasattr(target, "fit") and not inspect.isclass(target)


def _from_object(given: Any, base: Path) -> tuple[str, Plugin]:
    named = given if inspect.isclass(given) or inspect.isfunction(given) else type(given)
    name = named.__name__
    text = _describe(given)
    try:
        found = Fingerprint(given)
        pickled = pickle_by_value(given, found.own_modules.values())
        helpers, libraries = Imports(stage.outer_path(), {}).follow(found.imports)
    except Exception as error:
        raise InputError(f"{text} cannot be sent to the workers: {error}") from None
    libraries |= found.libraries
    code = bare_code(found.digest, base)
    code = replace(code, spelled=frozenset(spelled_paths(found.strings)))
    code = replace(code, computes_imports=bool(found.words & COMPUTED_IMPORTS))
    plugin = Plugin(
        name=name,
        params={},
        context=make_context(name, found.digest, helpers, libraries, str(base)),
        sources=_source_of(named) | {helper.short_file: helper.text for helper in helpers.values()},
        code=with_modules(code, helpers),
        libraries=tuple(sorted(libraries)),
        pickled=pickled,
        has_state=found.has_state and not found.has_cache,  # a cache is there to outlive a call
    )
    return text, plugin


def _describe(given: Any) -> str:
    """Label an object, with no memory address: a second run has to give it the same label."""
    if inspect.isclass(given) or inspect.isfunction(given):
        return given.__name__
    if inspect.ismethod(given):
        return f"{_describe(given.__self__)}.{given.__name__}"
    if isinstance(given, functools.partial):
        return _with_plain_values(_describe(given.func), given.keywords)
    if type(given).__repr__ is object.__repr__:
        return _with_plain_values(type(given).__name__, getattr(given, "__dict__", {}))
    text = re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", " ".join(repr(given).split()))
    return re.sub(r" at 0x\w+", "", text)


def _with_plain_values(name: str, values: dict[str, Any]) -> str:
    plain = {key: value for key, value in values.items() if isinstance(value, int | float | str | None)}
    return str(Label(name, plain))


def _source_of(named: Any) -> dict[str, str]:
    """Return the text of the user's function or class, where Python still has it. The key does not rest on this."""
    with suppress(OSError, TypeError, SyntaxError):
        if not is_installed_file(inspect.getfile(named)):
            return {f"{named.__name__.strip('<>')}.py": inspect.getsource(named)}
    return {}
