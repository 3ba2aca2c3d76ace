"""Class labels, spelled one way whatever format they come from."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from oodsweep.errors import InputError, unknown_name

# Numbers as programs print them. "007" and "1e3" are names, and "1,000" is not 1.
_PRINTED_NUMBER = re.compile(r"-?(0|[1-9]\d*)(,00?|(\.\d+)?(e[+-]\d\d)?)", re.ASCII | re.IGNORECASE)


def label_text(label: object) -> str:
    """Spell one label.

    >>> [label_text(label) for label in (3, 3.0, " 3", "3.000e+00", "007", "NA", 2.5)]
    ['3', '3', '3', '3', '007', 'NA', '2.5']
    """
    text = unicodedata.normalize("NFC", label.decode() if isinstance(label, bytes) else str(label)).strip()
    if _PRINTED_NUMBER.fullmatch(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return text


def label_array(values: pd.Series | np.ndarray) -> np.ndarray | None:
    """Spell a column of labels. A wholly empty one stands for no labels; a gap is an error."""
    if isinstance(values, np.ndarray):
        values = pd.Series(values.astype(object)).rename_axis("row")
    if not all(map(pd.api.types.is_scalar, values)):
        raise InputError("the labels are lists; a row has one class")
    codes, distinct = pd.factorize(values)
    labels = np.array([*map(label_text, distinct), ""])[codes]  # a missing value has code -1
    missing = labels == ""
    if missing.all():
        return None
    if missing.any():
        raise InputError(f"{values.index.name} {values.index[missing.argmax()]} has no label")
    return labels


def is_known(labels: np.ndarray | None, held_out: Iterable[object]) -> np.ndarray:
    """Mark the rows whose class is not held out.

    >>> is_known(np.array(["1", "2", "1"]), [2])
    array([ True, False,  True])
    """
    if labels is None:
        raise InputError("has no labels, so its classes are not known")
    classes, names = np.unique(labels).tolist(), [label_text(label) for label in held_out]
    for name in names:
        if name not in classes:
            raise unknown_name("class", name, classes)
    if set(names) == set(classes):
        raise InputError("every class is held out")
    return ~np.isin(labels, names)
