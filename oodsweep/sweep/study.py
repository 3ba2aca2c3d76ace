"""Read a study from a file or a dict, and find its experiment."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from oodsweep import studies
from oodsweep._core.parsing import build, table
from oodsweep.errors import InputError
from oodsweep.sweep.experiment import Experiment

MAX_BYTES = 16 * 2**20

StudyLike = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    """A study whose tables are in place; the grid's values are checked when it is expanded.

    Parameters
    ----------
    name : str
        The default name of its run folder.
    experiment : Experiment
    tables : dict
        Its content.
    base : Path
        The folder that its paths are relative to.
    text : str, optional
        The file as it was written, if it came from one.
    """

    name: str
    experiment: Experiment
    tables: dict[str, Any]
    base: Path
    text: str | None = None


@dataclass(frozen=True)
class PlotOptions:
    """What `oodsweep plot` draws when it is given no axes. Each field is the option of that name."""

    kind: Literal["trend", "heatmap", "classes", "scores"] | None = None
    metric: tuple[str, ...] = ()
    x: str | None = None
    y: str | None = None
    lines: str | None = None
    panels: tuple[str, ...] = ()
    log_x: bool | None = None
    log_y: bool | None = None
    sel: dict[str, Any] | None = None
    error: Literal["sd", "se", "ci95"] | None = None
    versus: str | None = None
    mean: tuple[str, ...] = ()
    rank: bool | None = None
    tune: tuple[str, ...] = ()
    size: tuple[float, ...] = ()
    caption: bool | None = None


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """Return the content and the text of the TOML file at `path`."""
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


def read_study(
    source: StudyLike, find_experiment: Callable[[Any], type[Experiment]], base: Path | None = None
) -> Study:
    """Read a study, and set up its experiment.

    Parameters
    ----------
    source : path or dict
        A TOML file, the name of a shipped study, or a dict of the same shape.
    find_experiment : callable
        Gives the class for the study's `experiment`.
    base : Path, optional
        The folder that paths are relative to: by default the file's, and for a dict the working directory.
    """
    if isinstance(source, Mapping):
        content = source
        text = None
        name = "study"
        base = base or Path.cwd()
    elif isinstance(source, str | PathLike):
        path = Path(source)
        content, text = read_toml(path if path.is_file() else studies.shipped().get(str(path), path))
        name = path.stem
        base = base or path.absolute().parent
    else:
        raise InputError(f"a study is the path of a TOML file or a dict, not {source!r:.60}")
    kind = find_experiment(table(content, "the study").get("experiment"))
    tables = table(content, "the study", ("experiment", "grid", "exclude", "cluster", "plot", *kind.tables))
    if "plot" in tables:
        given = asdict(build(PlotOptions, tables["plot"], "[plot]"))
        tables["plot"] = {option: value for option, value in given.items() if value not in (None, ())}
    if "grid" not in tables:
        raise InputError("the study has no [grid]; `oodsweep init` writes an example")
    return Study(name, kind(tables, base), tables, base, text)
