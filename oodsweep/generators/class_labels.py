"""Class labels, spelled one way whatever format they come from."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from oodsweep.errors import InputError, unknown_name

__all__ = ["is_known", "label_array", "label_text", "sort_classes"]

# Numbers as programs print them. "007" and "1e3" are names, and "1,000" is not 1.
_PRINTED_NUMBER = re.compile(r"-?(0|[1-9]\d*)(,00?|(\.\d+)?(e[+-]\d\d)?)", re.ASCII | re.IGNORECASE)


def label_text(label: object) -> str:
    """Spell one label.

    Parameters
    ----------
    label : str, bytes or number

    Returns
    -------
    str
        The label without the spaces around it. A whole number has one spelling.

    Examples
    --------
    >>> [label_text(label) for label in (3, 3.0, " 3", "3.000e+00", "007", "NA", 2.5)]
    ['3', '3', '3', '3', '007', 'NA', '2.5']
    """
    text = label.decode() if isinstance(label, bytes) else str(label)
    text = unicodedata.normalize("NFC", text).strip()
    number = _number(text)
    if number is not None and number == int(number):
        return str(int(number))
    return text


def label_array(values: pd.Series | np.ndarray) -> np.ndarray | None:
    """Spell a column of labels.

    Parameters
    ----------
    values : Series or ndarray of shape (n,)
        A gap among them is an error, which a Series locates by its index.

    Returns
    -------
    ndarray of str, or None
        None if the column is wholly empty.
    """
    if isinstance(values, np.ndarray):
        values = pd.Series(values.astype(object)).rename_axis("row")
    if values.dtype.kind == "O" and not all(map(pd.api.types.is_scalar, values.to_numpy())):
        raise InputError("the labels are lists; a row has one class")
    codes, distinct = pd.factorize(values)
    labels = np.array([*map(label_text, distinct), ""])[codes]  # a missing value has code -1
    missing = labels == ""
    if missing.all():
        return None
    if missing.any():
        raise InputError(f"{values.index.name} {values.index[missing.argmax()]} has no label")
    return labels


def sort_classes(names: Iterable[str]) -> list[str]:
    """List the distinct classes: by value if all are numbers, and else as text.

    Parameters
    ----------
    names : iterable of str
        Labels, as `label_text` spells them.

    Examples
    --------
    >>> sort_classes(["10", "2", "2", "-1"]), sort_classes(["10", "2", "a"])
    (['-1', '2', '10'], ['10', '2', 'a'])
    """
    as_text = sorted(map(str, set(names)))
    values = {name: _number(name) for name in as_text}
    if None in values.values():
        return as_text
    return sorted(as_text, key=lambda name: values[name] or 0)


def is_known(labels: np.ndarray | None, held_out: Iterable[object]) -> np.ndarray:
    """Mark the rows whose class is not held out.

    Parameters
    ----------
    labels : ndarray of str
    held_out : iterable
        Classes, each of which must be among the labels.

    Examples
    --------
    >>> is_known(np.array(["1", "2", "1"]), [2])
    array([ True, False,  True])
    """
    if labels is None:
        raise InputError("has no labels, so its classes are not known")
    classes = sort_classes(labels.tolist())
    names = [label_text(label) for label in held_out]
    for name in names:
        if name not in classes:
            raise unknown_name("class", name, classes)
    if set(names) == set(classes):
        raise InputError("every class is held out")
    return ~np.isin(labels, names)


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _PRINTED_NUMBER.fullmatch(text) else None
