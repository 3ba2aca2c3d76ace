"""Read a study from a file or a dict, and find its experiment."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from oodsweep import studies
from oodsweep._core.parsing import build, table
from oodsweep.errors import InputError
from oodsweep.sweep.experiment import Experiment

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


@dataclass(frozen=True)
class PlotOptions:
    """What `oodsweep plot` draws when it is given no axes."""

    metric: str | None = None
    x: str | None = None
    y: str | None = None
    lines: str | None = None
    panels: tuple[str, ...] = ()
    log_x: bool | None = None
    log_y: bool | None = None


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


def read_study(source: StudyLike, find_experiment: Callable[[Any], type[Experiment]]) -> Study:
    """Read a study: a file, a shipped one by name, or a dict. Paths are relative to the file, else to here."""
    if isinstance(source, Mapping):
        content, text, name, base = source, None, "study", Path.cwd()
    elif isinstance(source, str | PathLike):
        path = Path(source)
        content, text = read_toml(path if path.is_file() else studies.shipped().get(str(path), path))
        name, base = path.stem, path.absolute().parent
    else:
        raise InputError(f"a study is the path of a TOML file or a dict, not {source!r:.60}")
    kind = find_experiment(table(content, "the study").get("experiment"))
    tables = table(content, "the study", ("experiment", "grid", "exclude", "cluster", "plot", *kind.tables))
    if "plot" in tables:
        given = asdict(build(PlotOptions, tables["plot"], "[plot]"))
        tables["plot"] = {name: value for name, value in given.items() if value not in (None, ())}
    if "grid" not in tables:
        raise InputError("the study has no [grid]; `oodsweep init` writes an example")
    return Study(name, kind(tables, base), tables, base, text)
