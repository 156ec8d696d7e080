"""Statistics made of others: gaps between groups, arithmetic, and summaries of several values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, as_observed
from permformula.statistics import carried
from permformula.statistics.moments import settled
from permformula.statistics.quantity import Quantity, UnfitError

Operand = Quantity | Array  # an array is a constant, shaped to fit


def side_by_side(nodes: Sequence[Node], axis: int = -1) -> Node:
    def joined(*parts: Array) -> Array:
        if len({part.shape for part in parts}) == 1:
            return np.concatenate(parts, axis)
        shape = list(np.max([part.shape for part in parts], axis=0))
        shape[axis] = 1
        return np.concatenate([np.broadcast_to(p, np.maximum(shape, p.shape)) for p in parts], axis)

    return nodes[0] if len(nodes) == 1 else Node(joined, *nodes, roundings=0)


@lru_cache(maxsize=64)
def pairs(names: tuple[str, ...], neighbours: bool = False) -> tuple[Any, Any, tuple[str, ...]]:
    """What picks the earlier and the later of each pair, and the pairs' names."""
    if neighbours or len(names) == 2:
        return slice(None, -1), slice(1, None), names[1:]
    return *np.triu_indices(len(names), 1), pair_names(names)


def pair_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{later} - {earlier}" for earlier, later in combinations(names, 2))


def gaps(values: Quantity, neighbours: bool = False) -> Quantity:
    """Later minus earlier, for every pair or for neighbours only."""
    earlier, later, items = pairs(values.items, neighbours)
    node, offsets = values.relative or (values.node, np.zeros((1, 1)))
    node = Node(lambda v: v[:, later] - v[:, earlier], node, width=len(items), cost=3 * len(items))
    if offsets.any():
        node = Node(np.add, node, offsets[later] - offsets[earlier])

    def error(own: Callable[[], Node] | None = values.error) -> Node:
        assert own
        return Node(lambda e: np.hypot(e[:, earlier], e[:, later]), own())

    return Quantity(
        node,
        "item" if len(items) > 1 else "whole",
        items,
        neutral=0.0,
        is_linear=values.is_linear,
        is_location=values.is_location,
        spread=values.spread if len(items) == 1 else None,
        error=error if values.error else None,
        interval=lambda: carried.gaps(values, earlier, later),
    )


def ratio(values: Quantity) -> Quantity:
    node = Node(lambda v: v[:, 1:] / v[:, :1], values.node)
    return Quantity(
        node,
        items=values.items[1:],
        neutral=1.0,
        is_ratio=True,
        interval=lambda: carried.ratio(values),
    )


def _sum_of_gaps(values: Array, axis: int, keepdims: bool) -> Array:
    size = values.shape[axis]
    weights = np.arange(1 - size, size, 2.0).reshape(
        -1, *[1] * (values.ndim - 1 - axis % values.ndim)
    )
    return (np.sort(values, axis) * weights).sum(axis, keepdims=keepdims)


REDUCERS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "median": np.median,
    "var": lambda v, **how: np.var(v, ddof=1, **how),
    "sd": lambda v, **how: np.std(v, ddof=1, **how),
    "SAD": _sum_of_gaps,
    "MAD": lambda v, axis, **how: _sum_of_gaps(v, axis, **how) / v.shape[axis],
}
_SPREADS = ("var", "sd", "SAD", "MAD")


def reduced(name: str, values: Quantity) -> Quantity:
    """One number from the values of all the groups, pairs or terms."""
    if name in _SPREADS and len(values.items) < 2:
        raise UnfitError(f"{name}() of a single value is undefined.", "")
    _refuse_rescaled(values)
    source = values.node
    if name in _SPREADS and values.relative:
        source = Node(np.add, *values.relative)
    size = len(values.items)
    node = Node(
        lambda v: REDUCERS[name](v, axis=1, keepdims=True), source, roundings=2, cost=3 * size
    )
    additive = name in ("mean", "sum")
    return Quantity(
        node,
        neutral=0.0 if (additive or name == "median") and _is(values.neutral, 0) else None,
        is_size=values.is_size or name in _SPREADS,
        is_linear=values.is_linear and additive,
        value=None if values.value is None else REDUCERS[name](values.value, axis=0, keepdims=True),
        interval=None
        if name in _SPREADS
        else lambda: carried.reduced(name, REDUCERS[name], values),
    )


def picked(values: Quantity, at: int) -> Quantity:
    one = slice(at, at + 1)
    _refuse_rescaled(values)
    neutral = values.neutral if np.ndim(values.neutral) == 0 else None  # type: ignore[arg-type]
    return Quantity(
        Node(lambda v: v[:, one], values.node),
        items=values.items[one],
        neutral=neutral,
        is_size=values.is_size,
        is_linear=values.is_linear,
        value=None if values.value is None else values.value[one],
        interval=lambda: carried.picked(values.estimate(), one),
    )


def joined(parts: Sequence[Quantity], items: Sequence[str]) -> Quantity:
    """Several quantities as the items of one, which keeps what is known of them all."""
    if len(parts) == 1:
        return replace(parts[0], items=tuple(items))

    def nodes(name: str) -> Callable[[], Node] | None:
        makers = [getattr(part, name) for part in parts]
        return (lambda: side_by_side([make() for make in makers], axis=1)) if all(makers) else None

    def arrays(name: str) -> Array | None:
        known = [getattr(part, name) for part in parts]
        if any(
            value is None or len(part.items) > 1 for value, part in zip(known, parts, strict=True)
        ):
            return None
        return np.vstack(np.broadcast_arrays(*known))

    def classical() -> tuple[str, Array]:
        names, tails = zip(*(part.classical() for part in parts if part.classical), strict=True)
        return names[0], np.concatenate(tails, axis=1)

    flags: dict[str, Any] = {
        n: all(getattr(p, n) for p in parts) for n in ("is_size", "is_location")
    }
    effects = [part.effect for part in parts if part.effect]
    return Quantity(
        side_by_side([part.node for part in parts], axis=1),
        "item",
        tuple(items),
        neutral=0.0 if all(_is(part.neutral, 0) for part in parts) else None,
        spread=arrays("spread"),
        value=arrays("value"),
        error=nodes("error"),
        pivot=nodes("pivot"),
        classical=classical if all(part.classical for part in parts) else None,
        effect=joined(effects, items) if len(effects) == len(parts) else None,
        tested_effect=np.vstack([np.full((len(p.items), 1), p.tested_effect) for p in parts]),
        stands_alone=any(part.stands_alone for part in parts),
        interval=lambda: carried.joined(parts),
        **flags,
    )


def _observed(operand: Operand) -> Array:
    if not isinstance(operand, Quantity):
        return operand
    return as_observed(operand.node)[0] if operand.value is None else operand.value


def _is(value: Any, number: float) -> bool:
    return value is not None and not isinstance(value, Quantity) and bool(np.all(value == number))


def _refuse_rescaled(quantity: Quantity) -> None:
    if quantity.stands_alone:
        raise UnfitError(
            "A shuffle tests one coefficient by its t, so arithmetic on it cannot be shuffled.",
            "For an interval write | resample(); to test a value, add | test(null=0).",
        )


def applied(name: str, function: Callable[..., Array], *operands: Operand) -> Quantity:
    """An operator or a function of numbers, value by value."""
    quantities = [operand for operand in operands if isinstance(operand, Quantity)]
    widest = max(quantities, key=lambda quantity: (len(quantity.items), quantity.per == "group"))
    for quantity in quantities:
        _refuse_rescaled(quantity)
        if len(quantity.items) not in (1, len(widest.items)):
            raise UnfitError("The two sides have different numbers of values.", "")
        if widest.per == "group" and len(widest.items) > 1 and quantity.per != "group":
            raise UnfitError(
                "This mixes a comparison of the groups with a value for each group.",
                "Combine the groups' values first, as in diff(mean(y)) / mean(sd(y)).",
            )
    inputs = [o.node if isinstance(o, Quantity) else o for o in operands]
    if name == "-" and len(operands) == 2:
        function = lambda a, b: settled(a - b, np.minimum(np.abs(a), 1e300) / 8)  # noqa: E731
    result = Quantity(
        Node(function, *inputs),
        widest.per,
        widest.items,
        interval=lambda: carried.applied(name, function, operands),
        separate=all(quantity.separate for quantity in quantities),
    )
    if any(quantity.value is not None for quantity in quantities):
        with np.errstate(all="ignore"):
            result = replace(result, value=function(*map(_observed, operands)))
    return replace(result, **_inherited(name, function, operands, quantities))


def _inherited(
    name: str,
    function: Callable[..., Array],
    operands: Sequence[Operand],
    quantities: list[Quantity],
) -> dict[str, Any]:
    """What stays known about the null distribution."""
    first, lone = quantities[0], len(quantities) == 1
    constant = next((o for o in operands if not isinstance(o, Quantity)), np.ones(1))
    neutrals = [o.neutral if isinstance(o, Quantity) else o for o in operands]
    with np.errstate(all="ignore"):
        neutral = None if any(n is None for n in neutrals) else function(*neutrals)
    rising = (
        bool((constant > 0).all()) and (name != "-" or len(operands) == 2) and operands[0] is first
    )
    any_ratio = any(quantity.is_ratio for quantity in quantities)
    if name in "+-" or (lone and (name == "*" or (name == "/" and operands[0] is first))):
        keeps_ratio = any_ratio and name in "*/" and (constant > 0).all()
        return {
            "neutral": neutral if keeps_ratio or not any_ratio else None,
            "is_ratio": keeps_ratio,
            "is_linear": all(quantity.is_linear for quantity in quantities),
            "is_size": all(q.is_size for q in quantities)
            and (name == "+" or (lone and (rising or (name == "*" and (constant > 0).all())))),
        }
    if _is(first.neutral, 0) and (name == "abs" or (name == "^" and _is(operands[1], 2))):
        return {"is_size": True}
    if first.is_size and lone and rising and name in ("sqrt", "log", "abs", "^"):
        return {"is_size": True}
    if first.is_ratio and lone and name in ("log", "log2", "log10", "sqrt", "/", "^"):
        return {"neutral": neutral, "is_ratio": not name.startswith("log")}
    if name == "exp" and first.neutral is not None and not first.is_ratio:
        return {"neutral": neutral, "is_ratio": True}
    if name == "/" and _is(neutrals[0], 0) and neutrals[1] is None:  # a standardised difference
        return {"neutral": 0.0}
    return {"neutral": 0.0} if name == "atanh" and _is(first.neutral, 0) else {}
