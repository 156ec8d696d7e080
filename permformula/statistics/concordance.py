"""How often a case of one kind outscores one of another: the AUC, and Cliff's delta."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.method import Method
from permformula.engine.graph import Node
from permformula.engine.jit import kernel
from permformula.rounding import midranks, tie_codes
from permformula.schemes.blocks import Blocks
from permformula.schemes.sample import Sample
from permformula.statistics import blocked, combine, comparisons, sampling, summaries
from permformula.statistics.quantity import Quantity, TooFewError
from permformula.statistics.table import Inputs, Second, statistic

U = np.uint64
Side = tuple[int, Array]  # a group, and the rows of it that count


@kernel
def _fill_wins(lower: Array, upper: Array, below: Array, up_to: Array, out: Array) -> None:
    """Row j of `upper` beats the first `below[j]` of `lower`, and ties with more `up_to[j]`.

    Both are rows by resamples, and in order. `out` gets the wins, winners and losers, all doubled
    but the winners.
    """
    wins, winners, losers, beaten, reached = out[0], out[1], out[2], 0, 0
    for j in range(len(below)):
        while beaten < below[j] or reached < up_to[j]:
            row, halves = reached, 1
            if beaten == reached and beaten < below[j]:
                halves, beaten, reached = 2, beaten + 1, reached + 1
            elif beaten < min(below[j], reached):
                row, beaten = beaten, beaten + 1
            else:
                reached += 1
            for b in range(len(wins)):
                losers[b] += halves * float(lower[U(row), b])
        for b in range(len(wins) if j < len(upper) else 0):
            wins[b] += upper[j, b] * losers[b]
            winners[b] += upper[j, b]


def _wins(sample: Sample, ranks: Array, lower: Side, upper: Side) -> Node:
    """The share of pairs in which `upper` has the higher rank. Ties count half."""
    losing, winning = (rows[np.argsort(ranks[rows], kind="stable")] for _, rows in (lower, upper))
    below, up_to = (  # a last step passes all the losers, to count them
        np.append(ranks[losing].searchsorted(ranks[winning], side), len(losing))
        for side in ("left", "right")
    )

    def read(first: Array, second: Array) -> Array:
        out = np.zeros((3, len(first)))
        _fill_wins(np.ascontiguousarray(first.T), np.ascontiguousarray(second.T), below, up_to, out)
        return (out[0] / (out[1] * out[2])).reshape(-1, 1, 1)

    weights = sample.weights(lower[0], losing, "F"), sample.weights(upper[0], winning, "F")
    return Node(read, *weights, roundings=2, width=len(ranks) / 8, cost=len(ranks) / 2, batch=64)


def _interval(inputs: Inputs, share: Node, groups: Array, is_upper: Array) -> Method:
    """With no overlap, the trials are the rarer kind's cases (Birnbaum and Klose, 1957)."""
    cells = 2 * groups.astype(np.int64) + is_upper
    m, n = np.bincount(cells, sampling.row_counts(inputs)).reshape(-1, 2, 1).transpose(1, 0, 2)
    rarer = np.minimum(m, n)
    units = np.maximum(rarer * sampling.even_units(inputs).sum() / (m + n).sum(), 1)
    return sampling.score_limits(share, 3 * m * n / (m + n), rarer, units, step=0.25)


def _inside_blocks(inputs: Inputs, blocks: Blocks) -> Quantity:
    """Of pairs that share a block, with each block weighted as for a difference of means."""
    starts = blocks.sizes.cumsum() - blocks.sizes
    ranks = [midranks(tie_codes(blocks.codes * (y.max() + 1.0) + y)) for y in inputs.y]
    scores = (np.array(ranks) - starts[blocks.codes]) / blocks.sizes[blocks.codes]
    gap = combine.gaps(blocked.mean(replace(inputs, y=scores, noise=0.0), blocks))
    return Quantity(Node(np.add, gap.node, 0.5), neutral=0.5, is_linear=gap.is_linear, spread=1.0)


def _between_groups(inputs: Inputs) -> Quantity:
    """The chance that a case of the second group outscores one of the first."""
    if inputs.blocks:
        return _inside_blocks(inputs, inputs.blocks)
    sample, counts = inputs.sample, inputs.sample.sampler.units.counts
    ranked = replace(inputs, y=np.array([midranks(y, counts) for y in inputs.y]), noise=0.0)
    cases = sampling.cases(inputs).sum()
    if (
        sample.mixes and sample.sampler.permutes
    ):  # a shuffle changes no ranks, so this is Wilcoxon's sum
        gap = combine.gaps(summaries.mean(ranked))
        node, is_linear = Node(lambda gap: 0.5 + gap / cases, gap.node), gap.is_linear
    else:
        lower, upper = ((group, sample.rows_for(group)) for group in (0, 1))
        node = combine.side_by_side([_wins(sample, y, lower, upper) for y in inputs.y])
        is_linear = False
    return Quantity(
        node,
        neutral=0.5,
        is_linear=is_linear,
        spread=1.0,
        classical=lambda: ("Wilcoxon z test", comparisons.score_tails(ranked, cases, cases - 1)),
        interval=lambda: _interval(inputs, node, 0 * sample.labels, sample.labels),
    )


@statistic("cliffs_delta", "Cliff's delta of {y}", "ranks")
def cliffs_delta(inputs: Inputs) -> Quantity:
    """Cliff's (1993): the share of pairs that the second group wins, less the share it loses."""
    comparisons.two_or_more(inputs, "cliffs_delta")
    comparisons.at_most_two(inputs, "cliffs_delta")
    share = _between_groups(inputs)
    delta = combine.applied("-", np.subtract, share, np.array([0.5]))
    delta = combine.applied("*", np.multiply, delta, np.array([2.0]))
    return replace(delta, spread=1.0, classical=share.classical)


@statistic(
    "auc",
    "area under the ROC curve of {y} for {x}",
    "ranks",
    second=Second("successes", "auc(won, score)", comes_first=True, can_group=True),
)
def area_under_curve(inputs: Inputs) -> Quantity:
    """The chance that a success outscores a failure (Bamber, 1975)."""
    if inputs.x is None:
        return _between_groups(inputs)
    if inputs.blocks:
        blocked.refuse_uneven(inputs.blocks, "auc")
    sample, won, nodes = inputs.sample, inputs.x == 1, []
    for group, name in enumerate(inputs.group_names):
        if len(np.unique(won[sample.labels == group])) < 2:
            raise TooFewError(
                f"auc() needs both successes and failures, and {name or 'this'} has only one kind."
            )
        rows = sample.rows_for(group)
        sides = (group, rows[~won[rows]]), (group, rows[won[rows]])
        nodes.append(combine.side_by_side([_wins(sample, y, *sides) for y in inputs.y]))
    node = combine.side_by_side(nodes, axis=1)
    return Quantity(
        node,
        "group",
        inputs.group_names,
        neutral=0.5,
        interval=lambda: _interval(inputs, node, sample.labels, won),
    )


blocked.IN_BLOCKS["cliffs_delta"] = lambda inputs, blocks: cliffs_delta(inputs)
blocked.IN_BLOCKS["auc"] = lambda inputs, blocks: area_under_curve(inputs)
