"""The default interval of arithmetic on statistics, from the intervals that they declare."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT, Widened
from permformula.confidence.derived import Combined, Joined, Picked, Ranked, Transformed
from permformula.confidence.method import Estimate, Method, Refused
from permformula.engine.graph import Node, as_observed
from permformula.statistics.quantity import Quantity

_UNORDERED = ("sin", "cos", "%%")  # an interval's ends do not tell what these make of it


def _freedom(method: Method) -> Array | float:
    return method.freedom if isinstance(method, BootstrapT) else np.inf


def _of_several(methods: Sequence[Method], is_linear: bool) -> Method:
    for method in methods:
        if isinstance(method, Refused):
            return method
    if is_linear and all(method.is_linear for method in methods):
        return BootstrapT(freedom=min(float(np.min(_freedom(method))) for method in methods))
    return Widened()


def _of_two(
    first: Estimate, second: Estimate, function: Callable[..., Array], are_groups: bool
) -> Method | None:
    one, other = first.method.score(), second.method.score()
    if not (one and other):
        return None
    return Combined(replace(first, method=one), replace(second, method=other), function, are_groups)


def _some(values: Estimate, items: slice) -> Estimate:
    return Estimate(Node(lambda v: v[:, items], values.node), picked(values, items))


def picked(values: Estimate, items: slice) -> Method:
    return values.method if isinstance(values.method, Refused) else Picked(values, items)


def joined(parts: Sequence[Quantity]) -> Method:
    estimates = [part.estimate() for part in parts]
    refusals = (own.method for own in estimates if isinstance(own.method, Refused))
    return next(refusals, Joined(estimates))


def gaps(quantity: Quantity, earlier: slice | Array, later: slice | Array) -> Method:
    values = quantity.estimate()
    method = values.method
    if isinstance(method, BootstrapT) and method.error and values.separate:
        errors = Node(lambda e: np.hypot(e[:, earlier], e[:, later]), method.error)
        return BootstrapT(errors, _welch(method, earlier, later))
    if isinstance(method, BootstrapT) and values.separate and np.ndim(method.freedom):
        doubts = 1 / np.asarray(method.freedom)  # Welch's, were the errors equal
        return BootstrapT(freedom=4 / (doubts[earlier] + doubts[later]))
    if isinstance(earlier, slice) and isinstance(later, slice):
        found = _of_two(_some(values, later), _some(values, earlier), np.subtract, values.separate)
        return found or _of_several([method], is_linear=True)
    return _of_several([method], is_linear=True)


def _welch(method: BootstrapT, earlier: slice | Array, later: slice | Array) -> Array:
    assert method.error
    variances = as_observed(method.error)[0] ** 2
    doubts = variances**2 / method.freedom
    return (variances[earlier] + variances[later]) ** 2 / (doubts[earlier] + doubts[later])


def ratio(quantity: Quantity) -> Method:
    values = quantity.estimate()
    if isinstance(method := values.method, Transformed) and method.function is np.exp:
        logs = Node(lambda v: v[:, 1:] - v[:, :1], method.base.node)
        return Transformed(Estimate(logs, _of_several([method.base.method], True)), np.exp)
    first, second = _some(values, slice(1, 2)), _some(values, slice(0, 1))
    found = _of_two(first, second, np.divide, values.separate)
    return found or _of_several([values.method], is_linear=False)


def reduced(name: str, reducer: Callable[..., Array], quantity: Quantity) -> Method:
    values = quantity.estimate()
    if name in ("mean", "sum") or isinstance(values.method, Refused):
        return _of_several([values.method], is_linear=True)
    return Ranked(values, reducer)


def applied(
    name: str, function: Callable[..., Array], operands: Sequence[Quantity | Array]
) -> Method:
    quantities = [operand for operand in operands if isinstance(operand, Quantity)]
    estimates = [quantity.estimate() for quantity in quantities]
    methods = [estimate.method for estimate in estimates]
    if name in _UNORDERED or any(isinstance(method, Refused) for method in methods):
        return _of_several(methods, is_linear=False)
    if len(estimates) == 1:

        def of_it(values: Array) -> Array:
            return function(*(values if isinstance(o, Quantity) else o for o in operands))

        is_linear = name in ("+", "-", "*") or (name == "/" and operands[0] is quantities[0])
        return Transformed(estimates[0], of_it, is_linear and methods[0].is_linear)
    found = None
    if len(quantities[0].items) == len(quantities[1].items):
        found = _of_two(estimates[0], estimates[1], function, are_groups=False)
    return found or _of_several(methods, is_linear=name in ("+", "-"))


def redone(quantity: Quantity) -> Method:
    """Where each resample works its values out again, no formula for the plain summary holds."""
    return _of_several([quantity.estimate().method], is_linear=True)
