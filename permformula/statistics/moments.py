"""The linear core: means and sums of squares of each group, from resampled sums."""

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.records import record
from permformula.schemes.sample import Sample
from permformula.statistics.centring import Centred


@record
class Moments:
    """In the units of a `Centred`; each is resamples by groups by columns."""

    sizes: Array | Node
    means: Node  # measured from the first group's centre
    squares: Node  # about each group's own mean


def sum_noise(sample: Sample, data: Centred) -> Array:
    """The rounding error of a sum of the values."""
    root, cases = np.sqrt(data.squares), sample.cases
    reach = cases / data.values.shape[1] ** 0.5  # times the root, it bounds the sum of sizes
    # Sums of whole numbers are exact, but their null mean, which the tails mirror in, is not.
    exact_up_to = 2.0**52 / reach if sample.sampler.units.strata is None else -1.0
    inexact = np.logical_or(data.noise, root > exact_up_to)
    return data.noise * cases**0.5 + root * (inexact * (EPS / 2 * reach * cases**0.5) + EPS)


def moments(sample: Sample, data: Centred) -> Moments:
    roundings = 1 + sample.cases**0.5 / 2
    noise = np.array([sum_noise(sample, data), 2 * data.noise * np.sqrt(data.squares)])
    sums = sample.sums(np.array([data.values, data.values**2]), noise, roundings)
    offsets = data.centre - data.centre[0]

    def about_the_mean(sums: Array, sizes: Array) -> Array:
        return settled(sums[:, :, 1] - sums[:, :, 0] ** 2 / sizes, sums[:, :, 1] * roundings)

    means = Node(lambda sums, sizes: sums[:, :, 0] / sizes + offsets, sums, sample.sizes)
    return Moments(sample.sizes, means, Node(about_the_mean, sums, sample.sizes))


def partition(sample: Sample, data: Centred) -> tuple[Node, Node]:
    """The squares between the groups, and within them."""
    if not sample.sampler.permutes:
        parts = moments(sample, data)

        def about_overall(means: Array, n: Array) -> Array:
            cases = n.sum(axis=1, keepdims=True)
            return _between(means, n, (n * means).sum(axis=1, keepdims=True) / cases)

        within = Node(lambda squares: squares.sum(axis=1, keepdims=True), parts.squares)
        return Node(about_overall, parts.means, parts.sizes, roundings=sample.groups**0.5), within
    # A permutation keeps the mean and the total, so no squares are resampled.
    noise, counts = sum_noise(sample, data), sample.sampler.units.counts
    counts = np.ones(1) if counts is None else counts
    counts = counts if sample.present is None else sample.present
    cases = sample.cases if sample.present is None else sample.present.sum(axis=1)
    mean = (data.values * counts).sum(axis=1) / cases
    total = ((data.values - mean[:, None]) ** 2 * counts).sum(axis=1)
    sums = sample.sums(data.values[None], noise)
    means = Node(lambda sums, n: sums[:, :, 0] / n, sums, sample.sizes)
    between = Node(_between, means, sample.sizes, mean, roundings=sample.groups**0.5)
    return between, Node(
        lambda between: settled(total - between, total * sample.cases**0.5),
        between,
        noise=EPS * total + 2 * data.noise * total**0.5,
    )


def _between(means: Array, n: Array, overall: Array) -> Array:
    gaps = means - overall
    gaps *= gaps
    between = (gaps * n).sum(axis=1, keepdims=True)
    return between * (between > n.sum(axis=1, keepdims=True) * (16 * EPS * overall) ** 2)


def settled(difference: Array, size: Array | float) -> Array:
    """Zero where a difference of numbers of this size is only their rounding."""
    is_real = np.abs(difference) > 16 * EPS * size
    return difference if is_real.all() else difference * is_real
