"""Times to an event, some of them censored: the log-rank test."""

import numpy as np

from permformula.arrays import EPS, Array
from permformula.confidence.method import Refused
from permformula.engine.graph import Node, as_observed
from permformula.engine.jit import kernel
from permformula.records import record
from permformula.statistics import blocked, comparisons
from permformula.statistics.classical import chi_square_tails, z_tails
from permformula.statistics.quantity import Quantity, TooFewError
from permformula.statistics.table import Inputs, Second, statistic

_OF_A_TEST = Refused(
    "The log-rank statistic measures evidence, not the size of an effect, so it has no interval.",
    "To test, use shuffle().",
)


@kernel
def _fill_scores(weights: Array, events: Array, times: Array, blocks: Array, out: Array) -> None:
    """Each row's event, less its block's Nelson-Aalen hazard up to its time."""
    for b in range(len(out)):
        for block in range(len(blocks) - 1):
            first, end, hazard, at_risk = blocks[block], blocks[block + 1], 0.0, 0.0
            for i in range(first, end):
                at_risk += weights[b, i]
            while first < end:
                last, deaths, leaving = first, 0.0, 0.0
                while last < end and times[last] == times[first]:
                    deaths += weights[b, last] * events[last]
                    leaving += weights[b, last]
                    last += 1
                if deaths:
                    hazard += deaths / at_risk
                for i in range(first, last):
                    out[b, i] = events[i] - hazard
                first, at_risk = last, at_risk - leaving


@record
class _FollowUp:
    """The rows by block, and then by time."""

    order: Array
    times: Array
    events: Array
    blocks: Array  # where each starts, and then the end

    @classmethod
    def of(cls, times: Array, events: Array, blocks: Array) -> "_FollowUp":
        order = np.lexsort((times, blocks))
        starts = np.flatnonzero(np.diff(blocks[order], prepend=-1))
        return cls(order, times[order], events[order], np.append(starts, len(order)))

    def scored(self, weights: Array) -> tuple[Array, Array]:
        """From resamples by groups by rows: the scores, and the covariance of the groups' sums."""
        pooled = weights.sum(axis=1)
        scores = np.empty(pooled.shape)
        _fill_scores(pooled, self.events, self.times, self.blocks, scores)
        sizes = np.add.reduceat(weights, self.blocks[:-1], axis=2)
        squares = np.add.reduceat(pooled * scores**2, self.blocks[:-1], axis=1)
        return scores, _covariance(sizes, squares / np.maximum(sizes.sum(axis=1) - 1, 1))

    def textbook(self, weights: Array) -> Array:
        """Of one block: Mantel's (1966) covariance, from the table at each time."""
        starts = np.flatnonzero(np.diff(self.times, prepend=-1))
        at_risk = weights[..., ::-1].cumsum(axis=2)[..., ::-1][..., starts]
        deaths, n = np.add.reduceat(weights.sum(axis=1) * self.events, starts, 1), at_risk.sum(1)
        return _covariance(at_risk, deaths * (n - deaths) / (n * np.maximum(n - 1, 1)))


def _covariance(sizes: Array, variances: Array) -> Array:
    """Of the groups' sums, where each of some sets is shuffled. Sets are on the last axis."""
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    scaled = sizes * variances[:, None]
    return scaled.sum(axis=2)[:, :, None] * np.eye(sizes.shape[1]) - scaled @ shares.swapaxes(1, 2)


def _standardised(sums: Array, covariance: Array) -> Array:
    """The z of the second of two groups; for more, a chi-square."""
    if sums.shape[1] == 2:
        return (sums[:, 1] / np.sqrt(covariance[:, 1, 1]))[:, None, None]
    inverse = np.linalg.pinv(covariance, 1e-10, hermitian=True)
    value = (sums[:, None] @ inverse @ sums[:, :, None]).clip(0)
    return np.where(covariance.any(axis=(1, 2), keepdims=True), value, np.nan)


@statistic(
    "logrank",
    "log-rank statistic of {y}",
    "ranks",
    second=Second("successes", "logrank(time, status) ~ g"),
)
def logrank(inputs: Inputs) -> Quantity:
    """Peto and Peto's (1972) scores, summed in each group, over their permutation variance.

    In blocks, each has its own hazard and variance: the stratified test.
    """
    assert inputs.x is not None
    sample, k = inputs.sample, comparisons.two_or_more(inputs, "logrank")
    if not inputs.x.any():
        raise TooFewError("There are no events, so there is nothing to compare.")
    blocks = np.zeros(len(inputs.x), int) if sample.blocks is None else sample.blocks
    rows = _FollowUp.of(inputs.y[0], inputs.x, blocks)
    # Rows that keep their groups have one count each, which says nothing of the group.
    inside = sample.mixes | (sample.labels[rows.order] == np.arange(k)[:, None])
    weights = Node(
        lambda *each: np.stack(each, axis=1, dtype=float) * inside,
        *(sample.weights(group, rows.order) for group in range(k)),
        roundings=0,
        width=k * len(rows.order),
    )

    def rescored(weights: Array) -> Array:
        scores, covariance = rows.scored(weights)
        return _standardised((weights * scores[:, None]).sum(axis=2), covariance)

    def classical() -> tuple[str, Array]:
        seen = as_observed(weights)
        covariance, sums = rows.textbook(seen), seen @ rows.scored(seen)[0][0]
        value, freedom = _standardised(sums, covariance)[0], np.linalg.matrix_rank(covariance[0])
        return "log-rank test", z_tails(value) if k == 2 else chi_square_tails(value, freedom)

    noise = 16 * EPS * sample.cases
    is_fixed = sample.mixes and sample.sampler.permutes and sample.has_even_units
    if is_fixed:  # a shuffle changes neither the scores nor their variance
        scores, covariance = rows.scored(as_observed(weights))
        sums = sample.sums(scores[None, :, rows.order.argsort()], noise)
        node = Node(lambda sums: _standardised(sums[:, :, 0, 0], covariance), sums, cost=k * k)
    else:
        node = Node(rescored, weights, noise=noise, roundings=16, cost=10 * weights.width)
    return Quantity(
        node,
        neutral=0.0 if k == 2 else None,
        is_size=k > 2,
        is_linear=is_fixed and k == 2,
        spread=1.0,
        classical=classical,
        interval=lambda: _OF_A_TEST,
    )


blocked.IN_BLOCKS["logrank"] = lambda inputs, blocks: logrank(inputs)
