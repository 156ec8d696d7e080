"""One number for each group, from its sums."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.derived import Transformed
from permformula.confidence.exact import Proportion
from permformula.confidence.method import Method
from permformula.engine.graph import Node
from permformula.statistics import sampling, weighted
from permformula.statistics.moments import moments, settled, sum_noise
from permformula.statistics.order import trimmed_mean
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import Inputs, statistic


def _totals(inputs: Inputs) -> tuple[Node, Node]:
    """Sums about the centre, and the same with it put back."""
    data, sample = inputs.centred, inputs.sample
    noise = sum_noise(sample, data)
    sums = sample.sums(data.values[None], noise)

    def whole(sums: Array, sizes: Array) -> Array:
        totals = sums[:, :, 0] + sizes * data.centre
        inexact = np.count_nonzero(data.noise)
        return totals * (np.abs(totals) > 4 * noise) if inexact else totals  # zeros stay zero

    return sums, Node(whole, sums, sample.sizes)


def _is_yes_or_no(inputs: Inputs) -> bool:
    return bool(((inputs.y == 0) | (inputs.y == 1)).all())


def _error_of_mean(inputs: Inputs, sums: Node) -> Node:
    data, roundings = inputs.centred, 1 + inputs.sample.cases**0.5 / 2

    def error(sums: Array, squares: Array, n: Array) -> Array:
        about_mean = settled(
            squares[:, :, 0] - sums[:, :, 0] ** 2 / n, squares[:, :, 0] * roundings
        )
        return np.sqrt(about_mean / (n * (n - 1))) / data.scale

    return Node(error, sums, inputs.sample.squares(data.values, sums), inputs.sample.sizes)


def _interval_of_mean(inputs: Inputs, node: Node, sums: Node | None = None) -> Method:
    if _is_yes_or_no(inputs):
        return Proportion(sampling.trials(inputs, lambda: node))
    if not sums or sampling.has_design(inputs) or inputs.sample.sampler.units.is_stratified:
        return BootstrapT(freedom=sampling.freedom(inputs))
    return BootstrapT(_error_of_mean(inputs, sums), sampling.cases(inputs) - 1)


def _interval_of_sum(inputs: Inputs) -> Method:
    if _is_yes_or_no(inputs) and inputs.weights is None and inputs.sample.has_even_units:
        cases = sampling.cases(inputs)
        return Transformed(mean(inputs).estimate(), lambda share: share * cases)
    return BootstrapT(freedom=sampling.freedom(inputs))


@statistic("mean", "mean of {y}", options={"trim": 0.0}, weighs=True, takes_fractions=True)
def mean(inputs: Inputs, trim: float = 0.0) -> Quantity:
    if trim and inputs.weights is not None:
        raise UnfitError("A trimmed mean takes no weights.", "Remove trim= or weights=.")
    if trim:
        return trimmed_mean(inputs, trim)
    if inputs.weights is not None:
        found = weighted.mean(inputs)
        return replace(found, interval=lambda: _interval_of_mean(inputs, found.node))
    (sums, totals), data, sample = _totals(inputs), inputs.centred, inputs.sample
    about_centre = Node(lambda sums, n: sums[:, :, 0] / (n * data.scale), sums, sample.sizes)
    node = Node(lambda totals, n: totals / (n * data.scale), totals, sample.sizes)
    return Quantity(
        node,
        "group",
        inputs.group_names,
        is_linear=not isinstance(sample.sizes, Node),
        is_location=True,
        spread=data.spread,
        relative=(about_centre, (data.centre - data.centre[0]) / data.scale),
        error=(lambda: _error_of_mean(inputs, sums)) if sample.unit_of_row is None else None,
        interval=lambda: _interval_of_mean(inputs, node, sums),
    )


@statistic("sum", "sum of {y}", weighs=True, takes_fractions=True)
def total(inputs: Inputs) -> Quantity:
    if inputs.weights is not None:
        return replace(weighted.total(inputs), interval=lambda: _interval_of_sum(inputs))
    (sums, totals), data, sizes = _totals(inputs), inputs.centred, inputs.sample.sizes
    quantity = Quantity(
        Node(np.divide, totals, data.scale),
        "group",
        inputs.group_names,
        is_linear=True,
        spread=data.spread,
        interval=lambda: _interval_of_sum(inputs),
    )
    if isinstance(sizes, Node) or np.ptp(sizes):
        return quantity
    about_centre = Node(lambda sums: sums[:, :, 0] / data.scale, sums)
    return replace(
        quantity, relative=(about_centre, (data.centre - data.centre[0]) * sizes[0] / data.scale)
    )


@statistic("length", "number of rows", "presence")
def length(inputs: Inputs) -> Quantity:
    node = Node(np.multiply, inputs.sample.sizes, np.ones(len(inputs.y)))
    return Quantity(node, "group", inputs.group_names, is_linear=True)


def _variance(inputs: Inputs) -> Node:
    parts = moments(inputs.sample, inputs.centred)
    return Node(lambda ss, n: np.where(n > 1, ss / (n - 1), np.nan), parts.squares, parts.sizes)


def _spread(inputs: Inputs, node: Node) -> Quantity:
    return Quantity(
        node, "group", inputs.group_names, interval=lambda: sampling.t_on_log_scale(inputs, node)
    )


@statistic("var", "variance of {y}", takes_fractions=True)
def variance(inputs: Inputs) -> Quantity:
    scale = inputs.centred.scale
    return _spread(inputs, Node(lambda v: v / scale / scale, _variance(inputs)))


@statistic("sd", "standard deviation of {y}", takes_fractions=True)
def deviation(inputs: Inputs) -> Quantity:
    scale = inputs.centred.scale
    return _spread(inputs, Node(lambda v: np.sqrt(v) / scale, _variance(inputs)))
