"""What a script's names can hold. NULL is None."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column, labelled, logical, numbers
from permformula.data.conversion import end_to_end
from permformula.errors import FormulaError, suggestion
from permformula.language.syntax import Call, Expr
from permformula.records import cached_property, record

if TYPE_CHECKING:
    from permformula.session.names import Names

Labels = tuple[str, ...]
NA = logical(np.zeros(1), True)


class OnDemand(Mapping[str, Column]):
    """Columns that are made when first read, so that a wide table costs nothing to name."""

    def __init__(self, names: Collection[str], make: Callable[[str], Column]) -> None:
        self.names, self.make, self.made = names, make, dict[str, Column]()

    def __getitem__(self, name: str) -> Column:
        if name not in self.names:
            raise KeyError(name)
        if name not in self.made:
            self.made[name] = self.make(name)
        return self.made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@record
class Axis:
    length: int
    labels: Labels | None = None
    title: str = ""


@record
class Vector:
    """With `axes`, a matrix or a table of counts, whose first index varies fastest."""

    column: Column
    names: Labels | None = None
    axes: tuple[Axis, ...] = ()
    is_table: bool = False

    def __len__(self) -> int:
        return len(self.column)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.length for axis in self.axes) or (len(self),)

    @property
    def grid(self) -> Array:
        return self.column.floats.reshape(self.shape, order="F")

    @cached_property
    def strings(self) -> list[str]:
        labels = self.column.as_labels()
        return np.array([*labels.levels, "NA"], object)[labels.values].tolist()

    def holding(self, column: Column) -> Vector:
        """Other values, with these names and this shape."""
        if len(column) != len(self):
            return Vector(column)
        return Vector(column, self.names, self.axes, self.is_table)

    def take(self, places: Array) -> Vector:
        return Vector(taken(self.column, places), _labels_at(self.names, places, "<NA>"))

    def element(self, place: int) -> Vector:
        """Without its name."""
        return Vector(taken(self.column, np.array([place])))


@record
class Tosses(Vector):
    """The number of heads, which remembers how they fell."""

    heads: Array = field(default_factory=lambda: np.zeros(0, bool))
    chance: float = 0.5


@record
class Frame:
    columns: Mapping[str, Column]
    length: int
    row_names: Labels | None = None
    groups: Labels = ()
    source: Any = None  # the Python table or the Result that holds just these columns
    aliases: Mapping[str, str] = field(default_factory=dict)
    repeated: Repeated | None = None  # by the do() that made it

    def __post_init__(self) -> None:
        if self.source is None:
            check_size(self.length * len(self.columns))

    def find(self, name: str) -> Column | None:
        return self.columns.get(name if name in self.columns else self.aliases.get(name, ""))

    def column(self, name: str) -> Column:
        if (found := self.find(name)) is None:
            fix = suggestion(name, self.columns, "columns")
            raise FormulaError(f"There is no column called {name}.", fix)
        return found

    def take(self, rows: Array) -> Frame:
        check_size(len(rows) * len(self.columns))
        columns = {name: taken(column, rows) for name, column in self.columns.items()}
        names = _labels_at(self.row_names, rows, "NA")
        return Frame(columns, len(rows), names, self.groups, aliases=self.aliases)

    def view(self, rows: Array) -> Frame:
        """As `take`, for a glance: only the columns that are read get copied."""
        columns = OnDemand(self.columns, lambda name: taken(self.columns[name], rows))
        return Frame(columns, len(rows), aliases=self.aliases)

    def holding(self, columns: Mapping[str, Column]) -> Frame:
        groups = tuple(name for name in self.groups if name in columns)
        return Frame(columns, self.length, self.row_names, groups, aliases=self.aliases)


@record
class RList:
    """R's list. A test or a summary is one too, with a `kind` and its own printed form."""

    items: tuple[Any, ...]
    names: Labels | None = None
    kind: str = "list"
    printed: Callable[[], str] | None = None

    def __post_init__(self) -> None:
        check_size(self.size)

    @cached_property
    def size(self) -> int:
        """With those of the lists inside it, which may be one list many times over."""
        return sum(max(size_of(item), 1) for item in self.items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def pairs(self) -> list[tuple[str, Any]]:
        """Each item with its name, which may be empty."""
        return list(zip(self.names or [""] * len(self), self.items, strict=True))

    @property
    def by_name(self) -> dict[str, Any]:
        return {name: item for name, item in self.pairs if name}

    def get(self, name: str) -> Any:
        """As with `$`, the start of one name will do."""
        names = self.names or ()
        found = [name] if name in names else [n for n in names if n.startswith(name)]
        return self.items[names.index(found[0])] if len(found) == 1 else None

    def take(self, places: Array) -> RList:
        items = tuple(None if i < 0 else self.items[i] for i in places.tolist())
        return RList(items, _labels_at(self.names, places, "<NA>"))


def _labels_at(labels: Labels | None, places: Array, gap: str) -> Labels | None:
    return labels and tuple(gap if i < 0 else labels[i] for i in places.tolist())


@record
class Formula:
    """An expression that is not yet evaluated, with the names that it can see."""

    expr: Call
    names: Names


@record
class Repeated:
    """The body of a `do`, and what its names held when it ran."""

    body: Expr
    names: Names
    then: list[tuple[Names, dict[str, Any]]]


@record
class Closure:
    definition: Call
    names: Names


@record
class Known(Expr):
    """A value that is already worked out, standing where an expression is expected."""

    value: Any
    written: str = "x"

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.written


def check_size(size: float) -> None:
    if not size <= limits.VECTOR_LENGTH:
        raise FormulaError(
            f"This would hold {size:,.0f} values; the limit is {limits.VECTOR_LENGTH:,}."
        )


def size_of(value: Any) -> int:
    """Roughly, how many values it keeps in memory."""
    if isinstance(value, Frame):
        return value.length * len(value.columns)
    if isinstance(value, RList):
        return value.size
    return len(value) if isinstance(value, Vector) else 1


def taken(column: Column, places: Array) -> Column:
    """The place -1 gives a missing value."""
    if len(places) and places.min() < 0:
        column = replace(
            column, values=np.append(column.values, -1 if column.has_levels else np.nan)
        )
    part = column.take(places)
    # A few rows must not carry all the labels of a long column through each later step.
    has_spare_labels = part.kind == "text" and len(part.levels) > 4 * len(part) + 100
    return part.without_unused() if has_spare_labels else part


def complete(columns: Iterable[Column]) -> Array:
    """Whether each row has a value in all of them."""
    return ~np.any([column.missing for column in columns], axis=0)


def rows_by_level(labels: Column) -> list[Array]:
    """Those of each level in turn, used or not. A missing label is in none."""
    sizes = np.bincount(labels.values.astype(int) + 1, minlength=len(labels.levels) + 1)
    return np.split(np.argsort(labels.values, kind="stable"), np.cumsum(sizes)[:-1])[1:]


def recycled(column: Column, length: int) -> Column:
    if len(column) == length:
        return column
    if not len(column):
        raise FormulaError(f"There are no values here, but {length:,} are needed.")
    check_size(length)
    return column.take(np.arange(length) % len(column))


def text(strings: Iterable[str | None]) -> Column:
    places: dict[str, int] = {}
    codes = [-1 if s is None else places.setdefault(s, len(places)) for s in strings]
    check_size(sum(map(len, places)))
    return labelled(np.array(codes, int), list(places))


def joined(columns: Sequence[Column]) -> Column:
    check_size(sum(map(len, columns)))
    return end_to_end(columns)


def vector(values: Any, names: Iterable[str] | None = None) -> Vector:
    """From a Column, or from numbers, logicals or strings, one or many."""
    if not isinstance(values, Column):
        array = np.atleast_1d(np.asarray(values, object if _is_text(values) else None))
        if array.dtype.kind in "OU":
            values = text(array.tolist())
        else:
            values = logical(array) if array.dtype.kind == "b" else numbers(array)
    return Vector(values, None if names is None else tuple(names))


def _is_text(values: Any) -> bool:
    return isinstance(values, list | tuple) and any(isinstance(v, str) for v in values[:1])


def named(values: Mapping[str, Any]) -> Vector:
    return vector(np.array(list(values.values()), float), values)


def matrix(grid: Array, axes: Sequence[Axis], is_table: bool = False) -> Vector:
    names = axes[0].labels if len(axes) == 1 else None
    return Vector(numbers(np.ravel(grid, "F")), names, tuple(axes), is_table)


def labelled_matrix(grid: Array, rows: Sequence[str], columns: Sequence[str]) -> Vector:
    return matrix(grid, [Axis(len(rows), tuple(rows)), Axis(len(columns), tuple(columns))])


def rlist(
    parts: Mapping[str, Any], kind: str = "list", printed: Callable[[], str] | None = None
) -> RList:
    return RList(tuple(map(as_value, parts.values())), tuple(parts), kind, printed)


def frame(columns: Mapping[str, Any], row_names: Iterable[str] | None = None) -> Frame:
    """Lone values are repeated down their columns."""
    own = {name: as_value(values).column for name, values in columns.items()}
    length = max(map(len, own.values()), default=0)
    for name, column in own.items():
        if len(column) != length and (not len(column) or length % len(column)):
            raise FormulaError(f"The column {name} has {len(column):,} values, not {length:,}.")
    rows = None if row_names is None else tuple(row_names)
    return Frame({name: recycled(column, length) for name, column in own.items()}, length, rows)


def as_value(value: Any) -> Any:
    """What a word of the vocabulary returns, as a value of the script."""
    plain = (float, int, str, list, tuple, np.ndarray, np.generic, Column)
    return vector(value) if isinstance(value, plain) else value


def described(value: Any) -> str:
    """For a message."""
    if isinstance(value, Vector):
        kinds = {"number": "numbers", "logical": "logicals", "factor": "categories"}
        return kinds.get(value.column.kind, value.column.kind)
    if isinstance(value, RList):
        return "a list" if value.kind == "list" else f"the result of a {value.kind}"
    others = {
        "Frame": "a data table", "NoneType": "NULL", "Formula": "a formula", "Model": "a model",
        "Plot": "a plot", "Addition": "a part of a plot", "Analysed": "a result",
    }  # fmt: skip
    return others.get(type(value).__name__, "a function")
