"""Making vectors and lists, and taking them apart."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, logical
from permformula.errors import FormulaError
from permformula.session.coercion import as_rlist, as_vector, flattened
from permformula.session.values import Frame, RList, Vector, check_size, size_of, text, vector
from permformula.session.vocabulary import Count, Site, Values, word


@word("c")
def combine(values: Values) -> Any:
    if all(isinstance(value, Vector | None) for _, value in values):
        return flattened(values) if any(value is not None for _, value in values) else None
    check_size(sum(size_of(value) for _, value in values))
    items: Values = []
    for name, value in values:
        parts = (
            as_rlist(value) if isinstance(value, Vector | RList | Frame | None) else RList((value,))
        )
        items += zip(parts.names or [name] * len(parts), parts.items, strict=True)
    return make_list(items)


@word("list")
def make_list(values: Values) -> RList:
    names = tuple(name for name, _ in values)
    return RList(tuple(value for _, value in values), names if any(names) else None)


@word("unlist")
def unlist(x: Any, use_names: bool = True) -> Vector:
    own = flattened([("", x)])
    return own if use_names else Vector(own.column)


@word("as.list")
def as_list(x: RList) -> RList:
    return RList(x.items, x.names)


@word("as.vector unname")
def unname(x: Vector) -> Column:
    return x.column


@word("as.character")
def as_character(x: Vector) -> Column:
    return text(x.column.as_labels().shown())


@word("as.logical")
def as_logical(x: Vector) -> Column:
    if not x.column.has_levels:
        return logical(x.column.floats != 0, x.column.missing)
    words = np.char.upper(x.strings)
    return logical(np.isin(words, ["TRUE", "T"]), ~np.isin(words, ["TRUE", "T", "FALSE", "F"]))


@word("numeric integer double logical character")
def empty(site: Site, length: Count = 0) -> Any:
    if site.word == "character":
        return text([""] * length)
    return np.zeros(length, bool if site.word == "logical" else float)


@word("vector")
def empty_of(site: Site, mode: str = "logical", length: Count = 0) -> Any:
    if mode not in ("list", "numeric", "integer", "double", "logical", "character"):
        raise FormulaError(f'There is no kind of vector called "{mode}".')
    return RList((None,) * length) if mode == "list" else site.apply(mode, length)


@word("seq seq.int")
def sequence(
    from_: Array | None = None,
    to: float | None = None,
    by: float | None = None,
    length_out: Count | None = None,
    along_with: Any = None,
) -> Array:
    if along_with is not None:
        length_out = length(along_with)
    if from_ is not None and to is None and by is None and length_out is None:
        to = from_[0] if len(from_) == 1 else len(from_)  # seq(5), or seq(x)
        from_ = None
    first = 1.0 if from_ is None else from_.item()
    if length_out is not None:
        if to is not None and from_ is not None:
            return np.linspace(first, to, length_out)
        steps = np.arange(length_out) * (1.0 if by is None else by)
        return first + steps if to is None else to - steps[::-1]
    last = 1.0 if to is None else to
    step = np.copysign(1, last - first) if by is None else by
    if last != first and (last - first) * step <= 0:
        raise FormulaError("The steps of this sequence never reach its end.")
    check_size(count := (last - first) / step if last != first else 0)
    return first + step * np.arange(int(count + 1e-10) + 1)


@word("seq_len")
def seq_len(length_out: Count) -> Array:
    return np.arange(length_out) + 1


@word("seq_along")
def seq_along(x: Any) -> Array:
    return seq_len(length(x))


@word("rep rep_len")
def repeat(
    site: Site, x: Any, times: Array | None = None, length_out: Count | None = None, each: Count = 1
) -> Any:
    x = x if isinstance(x, RList) else as_vector(x)
    check_size(len(x) * each)
    places = np.arange(len(x)).repeat(each)
    if site.word == "rep_len" and times is not None:
        length_out = int(times.item())
    if length_out is not None:
        check_size(length_out)
        return x.take(np.resize(places, length_out))
    if times is None:
        return x.take(places)
    if len(times) not in (1, len(places)) or not (times >= 0).all():
        raise FormulaError("rep() takes one count, or one for each value.")
    check_size(times.sum() * (len(places) if len(times) == 1 else 1))
    counts = (times + 1e-9).astype(int)
    return x.take(np.tile(places, counts[0]) if len(times) == 1 else places.repeat(counts))


@word("length")
def length(x: Any) -> int:
    if isinstance(x, Frame):
        return len(x.columns)
    if isinstance(x, Vector | RList):
        return len(x)
    return 0 if x is None else 1


@word("names")
def names(x: Any) -> Any:
    x = getattr(x, "parts", x)  # of a model or a result
    own = tuple(x.columns) if isinstance(x, Frame) else getattr(x, "names", None)
    return text(own) if isinstance(own, tuple) else None


@word("names<- setNames set_names")
def set_names(x: Any, value: Any) -> Any:
    given = as_vector(value).strings
    if given and len(given) != length(x):
        raise FormulaError(f"There are {len(given):,} names for {length(x):,} values.")
    if isinstance(x, Frame):
        if len(set(given)) < len(x.columns):
            raise FormulaError("Each column needs a name of its own.")
        return x.holding(dict(zip(given, x.columns.values(), strict=True)))
    if isinstance(x, Vector) and len(x.axes) == 1:
        x = replace(x, axes=(replace(x.axes[0], labels=tuple(given) or None),))
    return replace(x, names=tuple(given) or None)


@word("rev")
def reverse(x: Any) -> Any:
    if isinstance(x, Frame):
        return x.holding(dict(reversed([*x.columns.items()])))
    x = x if isinstance(x, RList) else as_vector(x)
    return x.take(np.arange(len(x))[::-1])


@word("append")
def append(x: Any, values: Any) -> Any:
    return combine([("", x), ("", values)])


@word("class")
def class_of(x: Any) -> str:
    if isinstance(x, Vector) and x.axes:
        return "table" if x.is_table else "matrix"
    if isinstance(x, Vector):
        return {"number": "numeric", "text": "character", "date": "Date"}.get(
            x.column.kind, x.column.kind
        )
    kinds = {"Frame": "data.frame", "RList": "list", "NoneType": "NULL", "Formula": "formula"}
    return (kinds | {"Model": "lm", "Plot": "ggplot"}).get(type(x).__name__, "function")


@word("is.null is.numeric is.character is.factor is.logical is.data.frame is.function is.list")
def is_of_class(site: Site, x: Any) -> bool:
    own = Vector(x.column) if isinstance(x, Vector) else x
    return class_of(own).lower() == site.word.removeprefix("is.")


@word("isTRUE")
def is_true(x: Any) -> bool:
    return isinstance(x, Vector) and x.column.kind == "logical" and x.strings == ["TRUE"]


@word("identical all.equal")
def identical(site: Site, x: Vector, y: Vector) -> bool:
    if len(x) != len(y) or class_of(Vector(x.column)) != class_of(Vector(y.column)):
        return False
    if x.column.has_levels or site.word == "identical":
        return x.strings == y.strings
    return np.allclose(x.column.floats, y.column.floats, rtol=1.5e-8, atol=0, equal_nan=True)


@word("lengths")
def lengths(x: RList) -> Vector:
    return vector(list(map(length, x.items)), x.names)
