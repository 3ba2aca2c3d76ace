"""Lay summaries out as a table, in no format yet."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from oodsweep.results._slices import Gap, Summary
from oodsweep.results._slices.comparisons import spell_choices
from oodsweep.results._slices.labels import brief_labels, spell
from oodsweep.results._slices.pinning import left_to_fix


@dataclass(frozen=True)
class Entry:
    """A number with its error, if it has one, and then words: a count of seeds, or why there is no number."""

    number: str = ""
    error: str = ""
    words: str = ""
    best: bool = False


@dataclass(frozen=True)
class Column:
    """Entries under a heading. Neighbours of one `group` share a heading above their own."""

    heading: str
    entries: list[Entry]
    group: str = ""
    direction: int = 0
    holds_numbers: bool = False


@dataclass
class Table:
    """Columns, with the lines that go above and below them."""

    above: list[str]
    columns: list[Column]
    below: list[str] = field(default_factory=list)


def words(heading: str, texts: Sequence[str]) -> Column:
    """Make a column of text."""
    return Column(heading, [Entry(words=text) for text in texts])


def lay_out(
    summaries: list[Summary], rows: list[str], column: str | None, *, repeated: Sequence[str] = (), bare: bool = False
) -> Table:
    """Give each metric a column for each value of `column`, or one alone if it is only `repeated` along that.

    With `bare`, a heading is a name without its axis.
    """
    first = summaries[0]
    filled = filled_rows(first, rows)
    tuned_by_row = _is_tuned_by_row(first, rows, column)
    spread: list[list[Column]] = []
    single: list[Column] = []
    for summary in summaries:
        entries = _entries(summary, rows, name_choices=not tuned_by_row)[filled]
        if column is None or summary.metric in repeated:
            single.append(Column(summary.metric, list(entries[:, 0]), "", summary.direction, holds_numbers=True))
        else:
            spread.append(_columns(summary, entries, column, alone=len(summaries) == 1, bare=bare))
    numbers = [*itertools.chain.from_iterable(zip(*spread, strict=True)), *single]
    tuned = [_tuned_column(first, rows, filled)] if first.choices and tuned_by_row else []
    return Table(_above(summaries), [*stub(first, rows), *numbers, *tuned], _below(summaries))


def filled_rows(summary: Summary, rows: list[str]) -> np.ndarray:
    """Tell which combinations of the rows' axes have cells."""
    return by_row(summary.on_grid, rows).sum(axis=1) > 0


def by_row(values: xr.DataArray, rows: list[str]) -> np.ndarray:
    """Flatten an array whose first dimensions are `rows` into those rows, and whatever is left."""
    return values.values.reshape(np.prod(values.shape[: len(rows)], dtype=int), -1)


def stub(summary: Summary, rows: list[str]) -> list[Column]:
    """Make the columns that name each row: its axes, and the tied axes that follow from them."""
    frame = summary.mean.isel({axis: 0 for axis in summary.mean.dims if axis not in rows})
    filled = filled_rows(summary, rows)
    follows = {
        str(name): axis.dims for name, axis in summary.mean.coords.items() if axis.dims and set(axis.dims) <= set(rows)
    }
    columns = []
    for name in sorted(follows, key=lambda name: (max(map(rows.index, map(str, follows[name]))), name not in rows)):
        names = np.array(brief_labels(frame[name].broadcast_like(frame).transpose(*rows)), object)
        columns.append(words(name, names[filled].tolist()))
    return columns


def _columns(summary: Summary, entries: np.ndarray, axis: str, *, alone: bool, bare: bool) -> list[Column]:
    columns = []
    for value, own in zip(brief_labels(summary.mean[axis]), entries.T, strict=True):
        heading = value if bare else f"{axis}={value}"
        if alone:
            columns.append(Column(heading, list(own), holds_numbers=True))
        else:
            columns.append(Column(summary.metric, list(own), heading, summary.direction, holds_numbers=True))
    return columns


def _entries(summary: Summary, rows: list[str], *, name_choices: bool) -> np.ndarray:
    means = summary.mean.values
    errors = summary.error.values
    counts = summary.count.values
    gaps = summary.gap.values
    best = _best(summary, rows)
    entries = np.empty(means.shape, object)
    for at in np.ndindex(means.shape):
        if np.isnan(means[at]):
            gap = Gap(gaps.item(at))
            entries[at] = Entry(words="" if gap is Gap.OFF_THE_GRID else gap.text)
            continue
        remarks = []
        if name_choices:
            remarks.append(spell_choices({axis: chosen[at] for axis, chosen in summary.choices.items()}))
        partial = counts[at] < summary.seeds
        if partial:
            remarks.append(f"{counts[at]} of {summary.seeds}")
        text = ", ".join(filter(None, remarks))
        number, error = summary.digits(means.item(at), errors.item(at))
        entries[at] = Entry(number, error, f"({text}){'*' if partial else ''}" if text else "", bool(best[at]))
    return by_row(summary.mean.copy(data=entries), rows)


def _best(summary: Summary, rows: list[str]) -> np.ndarray:
    """Tell which means are the best among the detectors, or else among the innermost rows."""
    rivals = "detector" if "detector" in summary.mean.dims else next(reversed(rows), None)
    if rivals in (None, "seed") or not summary.direction or summary.mean.sizes[rivals] < 2:
        return np.zeros(summary.mean.shape, bool)
    merit = summary.direction * summary.mean
    top = merit.fillna(-np.inf).max(rivals)
    if summary.is_difference:  # the baseline, which has no row, competes too
        top = top.clip(min=0)
    return np.isclose(merit, top.broadcast_like(merit), rtol=1e-12, atol=0)


def _is_tuned_by_row(summary: Summary, rows: list[str], column: str | None) -> bool:
    choices = [by_row(chosen, rows) for chosen in summary.choices.values()]
    return column is None or all((chosen == chosen[:, :1]).all() for chosen in choices)


def _tuned_column(summary: Summary, rows: list[str], filled: np.ndarray) -> Column:
    positions = itertools.compress(np.ndindex(summary.mean.shape[: len(rows)]), filled)
    return words("tuned", [summary.isel(dict(zip(rows, at, strict=True))).tuned for at in positions])


def _above(summaries: list[Summary]) -> list[str]:
    first = summaries[0]
    title = first.title("" if len(summaries) == 1 else "Metrics")
    spreads = "; ".join(dict.fromkeys(summary.spread for summary in summaries if summary.spread))
    fixed = {axis: value for summary in summaries for axis, value in summary.fixed.items()}
    return [f"{title}: {spreads}" if spreads else title, *([f"at {spell(fixed)}"] if fixed else [])]


def _below(summaries: list[Summary]) -> list[str]:
    remarks = dict.fromkeys(remark for summary in summaries for remark in summary.remarks)
    short = [f"* mean over fewer than {summary.seeds} seeds" for summary in summaries if summary.partial.any()]
    pinned = {axis: value for summary in summaries for axis, value in summary.pinned.items()}
    return list(filter(None, [" ".join(remarks), *short[:1], left_to_fix(pinned)]))
