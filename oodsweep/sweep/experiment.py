"""What an experiment tells the engine."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike, NDArray

from oodsweep.results.store.layout import Coordinate
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.axes import Axis

if TYPE_CHECKING:
    from oodsweep.plugins import Plugin

Arrays = Mapping[str, NDArray[Any]]


class Outcome(NamedTuple):
    """What has become of some cells of a task.

    Parameters
    ----------
    positions : sequence of int
        Their places among the task's members.
    values : dict or exception
        Each variable as an array of the shape (cells, *its dimensions), or what went wrong for all of these cells. A
        variable that is left out is NaN. An `UndefinedError` is memoised, and any other error is retried.
    seconds : float, optional
        The time that these cells took together. By default it is the time since the outcome before.
    scores : dict, optional
        Large arrays of a single cell, which are stored apart from the memo.
    """

    positions: Sequence[int]
    values: Mapping[str, ArrayLike] | BaseException
    seconds: float | None = None
    scores: Arrays | None = None


class Resolved(NamedTuple):
    """A group or a member. Equivalent ones have the same `params` and `context`, and are computed once.

    Parameters
    ----------
    params : JSON value
        The parameters that determine the numbers.
    context : dict
        A fingerprint of everything else that does. `plan` quotes the names: "settings changed". What only chooses
        variables and coordinates does not belong here, since results are stored with those.
    value : object
        What `cost` and `compute` get.
    size : hashable
        Groups of the same size cost the same.
    kin : hashable
        0 if it shares no work with others. Groups of one kin run one after the other on a worker, which may keep
        something from the last. Members of one kin are a *step*: they start together, and stay together.
    plugins : tuple of Plugin
        The users' code that it runs. A result counts only while the files that this code reads stay the same.
    """

    params: Any
    context: dict[str, str]
    value: Any
    size: Hashable = None
    kin: Hashable = 0
    plugins: "tuple[Plugin, ...]" = ()


class Cost(NamedTuple):
    """An estimate for one task on one core: its `seconds`, and the most `bytes` that it holds."""

    seconds: float
    bytes: float


class Experiment(ABC):
    """A kind of study. An instance is pickled to the workers.

    Parameters
    ----------
    study : dict
        The study's tables, of which it checks its own `tables`.
    base : Path
        The folder that paths are relative to.

    Attributes
    ----------
    name : str
    member_axes : tuple of str
        Cells that differ only along these axes travel as one task. Neighbours along the last share the most work.
    common_axes : tuple of str
        Axes that both `group` and `member` get in their point.
    shares_work : bool
        Whether members gain from being computed together. If not, they are taken to cost the same, and the engine
        cuts a group wherever it likes.
    preload : tuple of str
        Slow imports that `compute` makes.
    tables : tuple of str
        The study's tables that it reads, besides the grid.
    variables : list of Variable
    coords : dict
        The labels of the variables' further dimensions.
    """

    name: ClassVar[str]
    member_axes: tuple[str, ...] = ()
    common_axes: tuple[str, ...] = ()
    shares_work: ClassVar[bool] = True
    preload: ClassVar[tuple[str, ...]] = ()
    tables: ClassVar[tuple[str, ...]] = ("settings",)

    variables: list[Variable]
    coords: dict[str, list[Any]]

    @abstractmethod
    def __init__(self, study: dict[str, Any], base: Path) -> None: ...

    @abstractmethod
    def axes(self) -> dict[str, Axis]:
        """Return the axes, in the order of the dataset's dimensions."""

    @abstractmethod
    def group(self, point: dict[str, Any]) -> Resolved:
        """Resolve a `point`: one value of each axis that is not a member axis."""

    def member(self, point: dict[str, Any]) -> Resolved:
        """Resolve a `point`: one value of each member axis."""
        return Resolved({}, {}, None)

    def own_coords(self, group: Any) -> dict[str, list[Any]] | None:
        """Return the part of `coords` that a `group`'s values cover, if groups differ in that."""
        return None

    def derived_coords(self) -> dict[str, Coordinate]:
        """Return further labels along the dimensions in `coords`."""
        return {}

    def describe(self) -> list[str]:
        """Return lines that `plan` and `run` show, such as what was read from each file."""
        return []

    def environment(self) -> dict[str, str | None]:
        """Fingerprint what this process would compute with. A worker whose answer is not the driver's is refused."""
        return {}

    @abstractmethod
    def cost(self, group: Any, members: Sequence[Any]) -> Cost:
        """Estimate computing these `members` of a `group` together."""

    @abstractmethod
    def compute(self, group: Any, members: Sequence[Any]) -> Iterator[Outcome]:
        """Yield the outcome of each of these `members` of a `group`, as soon as it is known.

        Take the steps in the order given. The engine takes the first step that has not ended to be the one that is
        running, and may stop after any outcome, to move the rest to other workers.
        """

    def parts(self, group: Any, member: Any) -> Sequence[str]:
        """Name the parts of the cell of this `group` and `member`, or none if `compute` does it whole.

        Parts may run on different workers, and survive a kill. So they depend on the cell alone, and not on the
        cluster or on the other cells. Members' parts of the same name travel together.
        """
        return ()

    def part_cost(self, group: Any, part: str, members: Sequence[Any]) -> Cost:
        """Estimate computing one `part` of each of these `members` of a `group` together."""
        raise NotImplementedError

    def compute_part(self, group: Any, part: str, members: Sequence[Any]) -> Iterator[Outcome]:
        """Yield an outcome for the `part` of each of these `members` of a `group`.

        Each has one position. Its values are any named arrays that `merge` needs, or an error for the whole cell.
        """
        raise NotImplementedError

    def merge(self, group: Any, member: Any, parts: Mapping[str, Arrays]) -> Outcome:
        """Return the outcome, at position 0, of the cell of this `group` and `member`, from all its `parts`."""
        raise NotImplementedError
