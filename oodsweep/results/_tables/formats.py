"""Write a table as plain text, Markdown or LaTeX. In each, a user's labels stay text."""

import itertools
import re
from collections.abc import Iterable, Sequence

from oodsweep.results._tables.layout import Column, Entry, Table

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_ARROWS = {1: r" $\uparrow$", -1: r" $\downarrow$", 0: ""}


def text(table: Table) -> str:
    """Write columns that are padded to line up."""
    return "\n".join([*table.above, *aligned(table.columns), *table.below])


def aligned(columns: Sequence[Column]) -> list[str]:
    """Write the headings and the rows of a table of text."""
    texts = [[column.heading, *map(_plain, column.entries)] for column in columns]
    if any(column.group for column in columns):
        groups = [name if at == 0 else "" for name, count in _groups(columns) for at in range(count)]
        texts = [[group, *column] for group, column in zip(groups, texts, strict=True)]
    return ["  ".join(row).rstrip() for row in _padded_rows(texts)]


def markdown(table: Table) -> str:
    """Write a table in GitHub's Markdown, between paragraphs."""
    texts = []
    for column in table.columns:
        heading = f"{column.group} {column.heading}".strip()
        entries = [_markdown(_plain(entry)) for entry in column.entries]
        texts.append([_markdown(heading), "---", *entries])
    rows = "\n".join(f"| {' | '.join(row)} |" for row in _padded_rows(texts))
    return "\n\n".join([_markdown(" ".join(table.above)), rows, *map(_markdown, table.below)])


def latex(table: Table) -> str:
    """Write a `tabular` that needs only booktabs, with what its caption must say as comments."""
    columns = table.columns
    texts = [
        [_latex(column.heading) + _ARROWS[column.direction], *map(_latex_entry, column.entries)] for column in columns
    ]
    heading, *rows = (" & ".join(row).rstrip() + r" \\" for row in _padded_rows(texts))
    lines = [
        *(f"% {_one_line(line)}" for line in [*table.above, *table.below]),
        rf"\begin{{tabular}}{{{''.join('c' if column.holds_numbers else 'l' for column in columns)}}}",
        r"\toprule",
        *_latex_groups(columns),
        heading,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _groups(columns: Iterable[Column]) -> list[tuple[str, int]]:
    """Return each run of columns under one upper heading, with its length."""
    return [(name, len(list(run))) for name, run in itertools.groupby(column.group for column in columns)]


def _padded_rows(texts: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in texts]
    return [list(map(str.ljust, row, widths)) for row in zip(*texts, strict=True)]


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _plain(entry: Entry) -> str:
    return " ".join(filter(None, [entry.number, entry.error and f"± {entry.error}", entry.words]))


def _markdown(text: str) -> str:
    r"""Escape what Markdown would act on. An underscore inside a word is safe.

    >>> print(_markdown("a|b <i> knn(k=$k) f_corr _a_"))
    a\|b \<i\> knn(k=\$k) f_corr \_a\_
    """
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)


def _latex_number(text: str) -> str:
    r"""Set a number's signs as mathematics, and its digits as text, which can be bold.

    >>> print(_latex_number("-3.2e-05"), _latex_number("-inf"))
    $-$3.2e$-$05 $-$$\infty$
    """
    return text.replace("-", "$-$").replace("inf", r"$\infty$")


def _latex_entry(entry: Entry) -> str:
    number = _latex_number(entry.number)
    parts = [
        rf"\textbf{{{number}}}" if entry.best else number,
        entry.error and rf"$\pm$ {_latex_number(entry.error)}",
        _latex(entry.words),
    ]
    return " ".join(filter(None, parts))


def _latex_groups(columns: Sequence[Column]) -> list[str]:
    headings = []
    rules = []
    start = 1
    for name, count in _groups(columns):
        headings.append(rf"\multicolumn{{{count}}}{{c}}{{{_latex(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(headings) + r" \\", " ".join(rules)] if rules else []
