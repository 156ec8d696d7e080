"""Differences in standard deviations: Cohen's d and Hedges's g."""

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.method import Method
from permformula.engine.graph import Node
from permformula.statistics import comparisons, sampling
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs, statistic

SMALL = 120  # degrees of freedom, past which the allowance for a small sample fades


def _error(d: Array, sums: Array, n: Array) -> Array:
    """By the delta method, from the sums of four powers.

    Small samples understate their kurtosis. So their error is at least that of normal data (Hedges
    and Olkin, 1985), and their squared skewness is added to the kurtosis.
    """

    def total(values: Array) -> Array:
        return values.sum(axis=1, keepdims=True)

    one, two, three, four = sums.transpose(2, 0, 1, 3)
    mean, freedom = one / n, total(n - 1)
    squares = two - mean * one
    variance = total(squares) / freedom
    cubes = (three - 3 * mean * two + 2 * mean**2 * one) / variance**1.5
    fourths = four - 4 * mean * three + 6 * mean**2 * two - 3 * mean**3 * one
    signs, slope = np.array([[-1], [1]])[-sums.shape[1] :], d / (2 * freedom)
    of_means = total(squares / (n * (n - 1))) / variance
    of_spread = slope**2 * total((n * fourths - squares**2) / (n - 1)) / variance**2
    of_spread -= 2 * slope * total(signs * cubes / (n - 1))
    caution = np.fmax(d * slope - of_spread, 0) + (slope * total(cubes)) ** 2 / freedom
    return np.sqrt(of_means + of_spread + caution * np.minimum(SMALL / freedom, 1))


def _interval(inputs: Inputs, effect: Node) -> Method:
    if sampling.has_design(inputs) or inputs.sample.sampler.is_unbiased:
        return BootstrapT(freedom=sampling.freedom(inputs).sum())
    sums = inputs.sample.sums(inputs.centred.values ** np.arange(1, 5)[:, None, None])
    return BootstrapT(Node(_error, effect, sums, inputs.sample.sizes))


def _standardised(inputs: Inputs, name: str, factor: Callable[[Array], Array]) -> Quantity:
    """The pooled t, without the sample's size. `factor` is of the degrees of freedom."""
    comparisons.at_most_two(inputs, name)
    t = comparisons.t(inputs, var_equal=True)

    def rescaled(t: Array, n: Array) -> Array:
        freedom = (n - 1).sum(axis=1, keepdims=True)
        return t * np.sqrt((1 / n).sum(axis=1, keepdims=True)) * factor(freedom)

    node = Node(rescaled, t.node, inputs.sample.sizes, roundings=4)
    return Quantity(
        node,
        neutral=0.0,
        spread=1.0,
        classical=t.classical,
        interval=lambda: _interval(inputs, node),
    )


@statistic("cohens_d", "Cohen's d of {y}")
def cohens_d(inputs: Inputs) -> Quantity:
    """Cohen's (1988): the gap in means over the pooled SD, or one column's mean over its SD."""
    return _standardised(inputs, "cohens_d", np.ones_like)


@statistic("hedges_g", "Hedges's g of {y}")
def hedges_g(inputs: Inputs) -> Quantity:
    """Cohen's d without its bias on normal data, by Hedges's (1981) exact factor."""
    from scipy.special import poch

    return _standardised(inputs, "hedges_g", lambda f: poch((f - 1) / 2, 0.5) / np.sqrt(f / 2))
