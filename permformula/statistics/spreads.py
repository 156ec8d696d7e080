"""Whether groups differ in spread, wherever their centres lie."""

import numpy as np

from permformula.arrays import EPS, Array
from permformula.confidence.method import Refused
from permformula.engine.graph import Node, as_observed
from permformula.engine.jit import summing_kernel
from permformula.statistics import comparisons, order
from permformula.statistics.classical import f_tails
from permformula.statistics.moments import settled
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs, statistic

_OF_A_TEST = Refused(
    "Levene's F measures evidence, not the size of an effect, so it has no interval.",
    "To test, use shuffle(). For an interval, write ratio(sd(y)) ~ g | resample().",
)


@summing_kernel
def _fill_distances(weights: Array, values: Array, centres: Array, out: Array) -> None:
    """Each resample's sum of the distances from its centre, and of their squares."""
    for b in range(weights.shape[0]):
        total, squares = 0.0, 0.0
        for i in range(weights.shape[1]):
            distance = abs(values[i] - centres[b])
            total += weights[b, i] * distance
            squares += weights[b, i] * distance * distance
        out[0, b], out[1, b] = total, squares


def about_medians(inputs: Inputs) -> Array:
    """The columns, less the observed median of each row's group."""
    return inputs.y - as_observed(order.median(inputs).node)[0].T[:, inputs.sample.labels]


def _distances(inputs: Inputs) -> Node:
    """In the units of `centred`: resamples by groups by powers (1 and 2) by columns."""
    sample, data = inputs.sample, inputs.centred
    rows = [sample.rows_for(group) for group in range(sample.groups)]
    medians = order.median(Inputs(sample, inputs.group_names, data.values)).node
    values = [np.ascontiguousarray(data.values[:, own]) for own in rows]

    def read(medians: Array, *weights: Array) -> Array:
        out = np.empty((sample.groups, len(inputs.y), 2, len(weights[0])))
        for g, c in np.ndindex(out.shape[:2]):
            _fill_distances(weights[g], values[g][c], medians[:, g, c].copy(), out[g, c])
        return out.transpose(3, 0, 2, 1)

    reach = np.abs(data.values).max(axis=1)
    noise = (data.noise + EPS * reach * ~data.on_grid) * sample.cases**0.5
    return Node(
        read,
        medians,
        *(sample.weights(group, own) for group, own in enumerate(rows)),
        noise=np.array([noise, 2 * noise * reach]),
        roundings=sample.cases**0.5,
        cost=sum(own.size for own in values),
    )


@statistic("levene", "Levene's F of {y}, about the medians", aligned=about_medians)
def levene(inputs: Inputs) -> Quantity:
    """Brown and Forsythe's (1974) F of the distances from each group's median.

    Shuffles are of the values less their group's median, as in Boos and Brownie (1989), so that a
    gap between the centres does not pass for spread. Each resample has its own medians.
    """
    k, roundings = comparisons.two_or_more(inputs, "levene"), inputs.sample.cases**0.5

    def ratio(sums: Array, n: Array) -> Array:
        means, squares, total = sums[:, :, 0] / n, sums[:, :, 1], n.sum(axis=1, keepdims=True)
        overall = (n * means).sum(axis=1, keepdims=True) / total
        between = (n * settled(means - overall, overall) ** 2).sum(axis=1, keepdims=True)
        within = settled(squares - n * means**2, squares * roundings).sum(axis=1, keepdims=True)
        return between / (k - 1) / within * (total - k)

    def classical() -> tuple[str, Array]:
        cases = as_observed(Node(np.sum, inputs.sample.sizes))
        return "Brown-Forsythe F test", f_tails(as_observed(node)[0], k - 1, cases - k)

    node = Node(ratio, _distances(inputs), inputs.sample.sizes, roundings=2 + k**0.5)
    return Quantity(
        node, is_size=True, spread=1.0, classical=classical, interval=lambda: _OF_A_TEST
    )
