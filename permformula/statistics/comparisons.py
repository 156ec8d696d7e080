"""Statistics that compare the groups themselves: t, F and Kolmogorov-Smirnov."""

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, as_observed
from permformula.engine.jit import kernel
from permformula.statistics import combine, summaries
from permformula.statistics.classical import chi_square_tails, f_tails, t_tails, upper_tail, z_tails
from permformula.statistics.moments import moments, partition, settled
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import STATISTICS, Inputs, statistic


@statistic("t", "t statistic of {y}", options={"var.equal": False, "mu": 0.0}, takes_fractions=True)
def t(inputs: Inputs, var_equal: bool = False, mu: float = 0.0) -> Quantity:
    """Of one mean, or of each pair of means; Welch's unless the variances are called equal."""
    data, parts = inputs.centred, moments(inputs.sample, inputs.centred)
    alone, means = inputs.sample.groups == 1, summaries.mean(inputs)
    earlier, later, items = combine.pairs(inputs.group_names)

    def gap(means: Array) -> Array:
        if alone:
            return settled(means + (data.centre - mu * data.scale), np.abs(means))
        first, second = means[:, earlier], means[:, later]
        return settled(second - first, np.abs(first)) - mu * data.scale

    def error_and_freedom(squares: Array, n: Array) -> tuple[Array, Array]:
        if var_equal and not alone:
            freedom = n[:, earlier] + n[:, later] - 2
            pooled = (squares[:, earlier] + squares[:, later]) / freedom
            return pooled * (1 / n[:, earlier] + 1 / n[:, later]), freedom
        own = squares / (n * (n - 1))
        return (own, n - 1) if alone else (own[:, earlier] + own[:, later], np.nan * n[:, :1])

    def classical() -> tuple[str, Array]:
        squares, n = (as_observed(Node(np.asarray, part)) for part in (parts.squares, parts.sizes))
        variance, freedom = error_and_freedom(squares, n)
        name = "one-sample t test" if alone else "pooled t test"
        if not (alone or var_equal):
            shares = (squares / (n * (n - 1))) ** 2 / (n - 1)
            name, freedom = "Welch t test", variance**2 / (shares[:, earlier] + shares[:, later])
        return name, t_tails(as_observed(node)[0], freedom[0])

    gaps = Node(gap, parts.means)
    errors = Node(lambda ss, n: np.sqrt(error_and_freedom(ss, n)[0]), parts.squares, parts.sizes)
    node = Node(np.divide, gaps, errors)
    several = len(items) > 1
    return Quantity(
        node,
        "item" if several else "whole",
        items if several else ("",),
        neutral=0.0,
        spread=1.0,
        classical=classical,
        pivot=lambda: Node(
            lambda g, e, observed: (g - observed) / e, gaps, errors, as_observed(gaps)
        ),
        effect=means if alone else combine.gaps(means),
        tested_effect=mu,
    )


def two_or_more(inputs: Inputs, name: str) -> int:
    if inputs.sample.groups < 2:
        usage = second.usage if (second := STATISTICS[name].second) else f"{name}(y) ~ g"
        raise UnfitError(f"{name}() compares groups, and there are none.", f"Write {usage}.")
    return inputs.sample.groups


def at_most_two(inputs: Inputs, name: str) -> None:
    if inputs.sample.groups > 2:
        raise UnfitError(
            f"{name}() compares two groups.", f"For each pair, write pairwise({name}(y)) ~ g."
        )


@statistic("F", "F statistic of {y}", options={"var.equal": True})
def f(inputs: Inputs, var_equal: bool = True) -> Quantity:
    """As in a one-way ANOVA, or Welch's (1951) where variances may differ."""
    k, sizes = two_or_more(inputs, "F"), inputs.sample.sizes

    def pooled(between: Array, within: Array, n: Array) -> tuple[Array, Array]:
        freedom = n.sum(axis=1, keepdims=True) - k
        return between * (freedom / (k - 1)) / within, freedom

    def welch(means: Array, squares: Array, n: Array) -> tuple[Array, Array]:
        weights = n * (n - 1) / squares
        total = weights.sum(axis=1, keepdims=True)
        overall = (weights * means).sum(axis=1, keepdims=True) / total
        gaps = settled(means - overall, np.abs(overall))
        between = (weights * gaps**2).sum(axis=1, keepdims=True) / (k - 1)
        unevenness = ((1 - weights / total) ** 2 / (n - 1)).sum(axis=1, keepdims=True) / (k * k - 1)
        return between / (1 + 2 * (k - 2) * unevenness), 1 / (3 * unevenness)

    def classical() -> tuple[str, Array]:
        value, freedom = as_observed(Node(ratio_and_freedom, *sources, sizes))
        return "ANOVA F test" if var_equal else "Welch F test", f_tails(value[0], k - 1, freedom[0])

    if var_equal:
        sources = partition(inputs.sample, inputs.centred)
    else:
        parts = moments(inputs.sample, inputs.centred)
        sources = parts.means, parts.squares
    ratio_and_freedom = pooled if var_equal else welch
    node = Node(lambda *args: ratio_and_freedom(*args)[0], *sources, sizes, roundings=2 + k**0.5)
    return Quantity(node, is_size=True, spread=1.0, classical=classical)


def score_tails(inputs: Inputs, cases: int, multiple: int) -> Array:
    """The large-sample tests on proportions and on ranks: a multiple of the share explained."""
    k, ratio = inputs.sample.groups, as_observed(f(inputs).node)[0]
    value = multiple / (1 + (cases - k) / ((k - 1) * ratio))
    if k > 2:
        return chi_square_tails(value, k - 1)
    return z_tails(np.sign(as_observed(t(inputs, var_equal=True).node)[0]) * np.sqrt(value))


@kernel
def _fill_widest_gap(first: Array, second: Array, is_last_tie: Array, out: Array) -> None:
    for b in range(first.shape[0]):
        m, n = 0, 0
        for i in range(first.shape[1]):
            m, n = m + first[b, i], n + second[b, i]
        gap, widest = 0, 0
        for i in range(first.shape[1]):
            gap += first[b, i] * n - second[b, i] * m
            widest = max(widest, abs(gap) * is_last_tie[i])
        out[b] = widest / (m * n)


@statistic("ks", "Kolmogorov-Smirnov distance of {y}", "ranks", sorts=True)
def kolmogorov_smirnov(inputs: Inputs) -> Quantity:
    sample = inputs.sample
    two_or_more(inputs, "ks")
    at_most_two(inputs, "ks")
    if sample.cases > 6e9:
        raise UnfitError("ks() takes at most 6 billion cases.", "")

    def distance(order: Array, ranks: Array) -> Node:
        is_last_tie = np.append(ranks[1:] != ranks[:-1], True).view(np.uint8)
        inside = [np.isin(order, sample.rows_for(g)).view(np.uint8) for g in (0, 1)]

        def read(*weights: Array) -> Array:
            if sample.riding or weights[0].dtype.kind == "f":
                weights = tuple(
                    (w * own).astype(np.int64) for w, own in zip(weights, inside, strict=True)
                )
            out = np.empty(len(weights[0]))
            _fill_widest_gap(*weights, is_last_tie, out)
            return out.reshape(-1, 1, 1)

        return Node(read, sample.weights(0, order), sample.weights(1, order), cost=len(order))

    def classical() -> tuple[str, Array]:
        from scipy.special import kolmogorov

        m, n = as_observed(Node(np.asarray, sample.sizes)).ravel()
        chance = kolmogorov(np.sqrt(m * n / (m + n)) * as_observed(node)[0])
        return "large-sample Kolmogorov-Smirnov test", upper_tail(chance)

    orders = np.argsort(inputs.y, kind="stable")
    node = combine.side_by_side([distance(o, y[o]) for o, y in zip(orders, inputs.y, strict=True)])
    return Quantity(node, is_size=True, classical=classical)
