"""Differences in standard deviations: Cohen's d and Hedges's g."""

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.method import Method
from permformula.engine.graph import Node
from permformula.statistics import comparisons, sampling
from permformula.statistics.moments import moments
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs, statistic


def _interval(inputs: Inputs, effect: Node) -> Method:
    """The bootstrap t, by Hedges and Olkin's (1985) error, with Welch's for its first part."""
    if sampling.has_design(inputs) or inputs.sample.sampler.is_unbiased:
        return BootstrapT(freedom=sampling.freedom(inputs).sum())

    def error(d: Array, squares: Array, n: Array) -> Array:
        of_means = (squares / (n * (n - 1))).sum(axis=1, keepdims=True)
        freedom = (n - 1).sum(axis=1, keepdims=True)
        return np.sqrt(
            of_means * freedom / squares.sum(axis=1, keepdims=True) + d * d / (2 * freedom)
        )

    parts = moments(inputs.sample, inputs.centred)
    return BootstrapT(Node(error, effect, parts.squares, parts.sizes))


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
