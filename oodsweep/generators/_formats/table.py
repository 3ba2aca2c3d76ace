"""What the readers of tables are asked for, and what they return."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pandas as pd

from oodsweep.errors import InputError, unknown_name


@dataclass(frozen=True)
class Request:
    """What is known of a table before it is opened."""

    numeric: bool
    """False if all its columns are text."""
    key: str
    """The column of labels or texts."""
    named: tuple[str, ...] = ()
    """The other columns that the user names."""
    header: bool | None = None
    expected: tuple[str, ...] = ()
    """The features' names in the training file."""
    first_number: int | None = None
    """What columns without a header count from, if the training file has settled that."""


@dataclass(frozen=True)
class Table:
    """A table whose columns are known. Its cells may be still unread."""

    names: list[str]
    """As the file spells them. Without a header they are the columns' numbers."""
    has_header: bool
    load: Callable[[Collection[int]], pd.DataFrame]
    """Reads the cells, keeping these columns as text. Columns are named by position, and the index locates a row."""
    usual_label: str = "label"
    """The column that holds the labels unless another is named."""

    def find(self, name: str) -> int | None:
        """Return the position of a column, in any letter case."""
        found = [at for at, ours in enumerate(self.names) if ours.casefold() == name.strip().casefold()]
        if len(found) > 1:
            raise InputError(f"has more than one column named {name!r}")
        return found[0] if found else None

    def find_spelled(self, name: str) -> int | None:
        """Return the position of the column that is spelled just so, and else `find` it."""
        return self.names.index(name) if self.names.count(name) == 1 else self.find(name)

    def position(self, name: str) -> int:
        """Return the position of a column that the user names."""
        found = self.find_spelled(name)
        if found is not None:
            return found
        if not self.has_header:
            raise InputError(
                f"has no column {name!r}: with no header, they are numbered {self.names[0]} to {self.names[-1]}"
            )
        raise unknown_name("column", name, [name.casefold() for name in self.names if name])
