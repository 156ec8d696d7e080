"""The arithmetic of a statistic: all that is built from its leaves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_numbers
from permformula.data.expressions import evaluate
from permformula.data.functions import ELEMENTWISE
from permformula.data.operators import ARITHMETIC
from permformula.data.scope import Scope
from permformula.engine.graph import Node, as_observed
from permformula.errors import counted, listing
from permformula.language.arguments import bind
from permformula.language.syntax import Call, Expr, Literal
from permformula.statistics import combine
from permformula.statistics.combine import Operand
from permformula.statistics.quantity import Quantity, UnfitError

COMPARERS = ("diff", "ratio", "each", "pairwise")
COMBINERS = frozenset({*COMPARERS, ".gap", "range", "c", "fixed", *combine.REDUCERS, *ELEMENTWISE})


def build(expr: Expr, leaves: dict[Expr, Quantity], scope: Scope) -> Quantity:
    result = _Builder(leaves, scope).operand(expr)
    if not isinstance(result, Quantity):
        raise expr.error("There is no statistic here.", "Write, for example, mean(y) ~ g.")
    return result


def constant(expr: Expr, scope: Scope) -> Array:
    column = evaluate(expr, scope)
    if len(column) != 1 or scope.reads_table(expr):
        raise expr.error(
            f"{expr.label} is a column, and a statistic is needed here.",
            f"Say what to measure, as in mean({expr.text}).",
        )
    return as_numbers(column, expr, "arithmetic")


def fixed(quantity: Quantity) -> Quantity:
    """Its value on the data, in every resample."""
    value = as_observed(quantity.node) if quantity.value is None else quantity.value[None]
    return Quantity(Node(np.asarray, value), quantity.per, quantity.items, is_linear=True)


class _Builder:
    def __init__(self, leaves: dict[Expr, Quantity], scope: Scope) -> None:
        self.leaves, self.scope = leaves, scope

    def operand(self, expr: Expr) -> Operand:
        if expr in self.leaves:
            return self.leaves[expr]
        if not isinstance(expr, Call) or self.leaves.keys().isdisjoint(expr.walk()):
            return constant(expr, self.scope)
        try:
            return self._operator(expr) if expr.is_operator else self._function(expr)
        except UnfitError as error:
            raise expr.error(*error.args) from None

    def _quantity(self, call: Call) -> Quantity:
        return build(bind(call, ("statistic",), needs=1)["statistic"], self.leaves, self.scope)

    def _operator(self, call: Call) -> Operand:
        name = call.function
        if name == "(":
            return self.operand(call.args[0])
        if name in "[$":
            return self._picked(build(call.args[0], self.leaves, self.scope), call.args[1])
        if name not in ARITHMETIC:
            fix = (
                "Compare inside a summary, as in prop(y > 3). To test a value, add | test(null=3)."
            )
            raise call.error(f"{name} cannot be applied to a statistic.", fix)
        result = self.operand(call.args[0])
        if len(call.args) == 1:
            return combine.applied(name, np.negative, result) if name == "-" else result
        for right in map(self.operand, call.args[1:]):
            if isinstance(result, Quantity) or isinstance(right, Quantity):
                result = combine.applied(name, ARITHMETIC[name], result, right)
            else:
                result = result + right  # only sums have more than two parts
        return result

    def _picked(self, values: Quantity, index: Expr) -> Quantity:
        wanted = index.value if isinstance(index, Literal) else None
        names = [item.strip("()") for item in values.items]
        if isinstance(wanted, str) and wanted.strip("()") in names:
            return combine.picked(values, names.index(wanted.strip("()")))
        if isinstance(wanted, float) and wanted in range(1, len(names) + 1):
            return combine.picked(values, int(wanted) - 1)
        fix = (
            f"Give a position from 1 to {len(names)}, or one of {listing(values.items, 'or')} in "
            "quotes."
        )
        raise index.error(f"There is no value {index.text} here.", fix)

    def _function(self, call: Call) -> Quantity:
        name = call.function
        if name == "c":
            return self._joined(call)
        values = self._quantity(call)
        if name in ELEMENTWISE:
            return combine.applied(name, ELEMENTWISE[name], values)
        if name == "range":
            return combine.joined(
                [combine.reduced(end, values) for end in ("min", "max")], ("min", "max")
            )
        if name in combine.REDUCERS:
            return combine.reduced(name, values)
        if name not in COMBINERS:
            raise call.error(f"{name}() cannot be applied to a statistic.")
        if name == "fixed":
            return fixed(values)
        if name == "each":
            return replace(values, per="item")
        if name == "pairwise" and values.effect and values.effect.neutral is not None:
            return values  # t() is of each pair already
        count = len(values.items)
        if count < 2 and values.per == "group" and values.items[0]:
            raise call.too_little(
                f"There is only one group, {values.items[0]}, so there is nothing to compare."
            )
        if count < 2 and name == ".gap":
            raise call.error("There is only one group, so there is nothing to compare.")
        if count < 2:
            raise call.error(
                f"{name}() needs a value for each of several groups.", f"Write {name}(mean(y)) ~ g."
            )
        if name == "pairwise":
            return replace(combine.gaps(values), items=combine.pair_names(values.items))
        if count > 2 and (name != "diff" or values.per == "group"):
            raise call.error(
                f"This compares two groups, but there are {counted(count, 'group')}: "
                f"{listing(values.items)}.",
                "For every pair write pairwise(mean(y)) ~ g, or keep two with where().",
            )
        return combine.ratio(values) if name == "ratio" else combine.gaps(values, neighbours=True)

    def _joined(self, call: Call) -> Quantity:
        named = {arg.label: arg for arg in call.args} | call.keywords
        parts = [compared(build(arg, self.leaves, self.scope)) for arg in named.values()]
        items = [
            f"{name}.{item}" if len(part.items) > 1 or (part.per == "item" and item) else name
            for name, part in zip(named, parts, strict=True)
            for item in part.items
        ]
        return replace(combine.joined(parts, items), per="item")


def compared(quantity: Quantity) -> Quantity:
    """A value for each group stands for their difference, or their mean absolute gap."""
    if quantity.per != "group" or len(quantity.items) < 2:
        return quantity
    gaps = combine.gaps(quantity)
    if len(gaps.items) == 1:
        return gaps
    size = Node(lambda v: np.abs(v).mean(axis=1, keepdims=True), gaps.node, roundings=2)
    return Quantity(size, is_size=True)
