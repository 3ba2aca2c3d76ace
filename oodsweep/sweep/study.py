"""Read a study from a file or a dict, and find its experiment."""

import importlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from oodsweep.errors import InputError, unknown_name
from oodsweep.labels import fold, table
from oodsweep.sweep.experiment import Experiment

EXPERIMENTS = ("detection", "overlap", "estimation", "features")
"""Each is the class of that name in the module of that name."""
MAX_BYTES = 16 * 2**20

StudyLike = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    """A study whose tables are in place; the grid's values are checked when it is expanded."""

    name: str
    experiment: Experiment
    tables: dict[str, Any]
    base: Path
    text: str | None = None


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """Return a TOML file's content and its text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MB; is it a study file?")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it with that encoding") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}{_offending_line(text, str(error))}") from None


def _offending_line(text: str, message: str) -> str:
    number = message.partition("at line ")[2].partition(",")[0]
    if not number.isdigit():
        return ""
    line = text.split("\n")[int(number) - 1].strip()[:200]
    return f"\n    {line}" + ('\nUse straight quotes: "knn".' if set(line) & set("\u201c\u201d\u2018\u2019") else "")


def load_study(source: StudyLike) -> Study:
    """Read a study. Paths in it are relative to its file, or for a dict to the working directory."""
    if isinstance(source, Mapping):
        content, text, name, base = source, None, "study", Path.cwd()
    elif isinstance(source, str | PathLike):
        content, text = read_toml(path := Path(source))
        name, base = path.stem, path.absolute().parent
    else:
        raise InputError(f"a study is the path of a TOML file or a dict, not {source!r:.60}")
    kind = _experiment_class(table(content, "the study").get("experiment", "detection"))
    tables = table(content, "the study", ("experiment", "grid", "exclude", "cluster", *kind.tables))
    if "grid" not in tables:
        raise InputError("the study has no [grid]; `oodsweep init` writes an example")
    return Study(name, kind(tables, base), tables, base, text)


def _experiment_class(given: Any) -> type[Experiment]:
    if callable(given) or (isinstance(given, str) and ":" in given):
        name = "function"
    elif (name := fold(str(given))) not in EXPERIMENTS:
        raise unknown_name("experiment", given, EXPERIMENTS)
    return getattr(importlib.import_module(f"oodsweep.sweep.{name}"), name.capitalize())
