"""From a dataset to the numbers that a view shows.

A `Request` checks what the user asked for, and `summarise` makes a `Summary` of each of its metrics.
"""

from oodsweep.results._slices.pinning import one_cell
from oodsweep.results._slices.request import Request
from oodsweep.results._slices.selection import Selection, select
from oodsweep.results._slices.summarising import summarise
from oodsweep.results._slices.summary import Names, Statistics, Summary, Versus
from oodsweep.results._slices.terms import Gap

__all__ = ["Gap", "Names", "Request", "Selection", "Statistics", "Summary", "Versus", "one_cell", "select", "summarise"]
