"""Differences in standard deviations: Cohen's d and Hedges's g."""

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.engine.graph import Node
from permformula.statistics import comparisons, sampling
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs, statistic


def _standardised(inputs: Inputs, name: str, factor: Callable[[Array], Array]) -> Quantity:
    """The pooled t, without the sample's size. `factor` is of the degrees of freedom."""
    comparisons.at_most_two(inputs, name)
    t = comparisons.t(inputs, var_equal=True)

    def rescaled(t: Array, n: Array) -> Array:
        freedom = (n - 1).sum(axis=1, keepdims=True)
        return t * np.sqrt((1 / n).sum(axis=1, keepdims=True)) * factor(freedom)

    return Quantity(
        Node(rescaled, t.node, inputs.sample.sizes, roundings=4),
        neutral=0.0,
        spread=1.0,
        classical=t.classical,
        interval=lambda: BootstrapT(freedom=sampling.freedom(inputs).sum()),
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
