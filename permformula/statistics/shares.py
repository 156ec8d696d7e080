"""Proportions, odds and tables of counts."""

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.confidence.derived import Transformed
from permformula.engine.graph import Node, as_observed
from permformula.statistics import summaries
from permformula.statistics.classical import chi_square_tails
from permformula.statistics.moments import settled
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import Inputs, statistic


@statistic("prop", "proportion of {y}", "successes", weighs=True, takes_fractions=True)
def proportion(inputs: Inputs) -> Quantity:
    return replace(summaries.mean(inputs), is_location=False)


@statistic("count", "count of {y}", "successes", weighs=True, takes_fractions=True)
def count(inputs: Inputs) -> Quantity:
    return summaries.total(inputs)


@statistic("odds", "odds of {y}", "successes", takes_fractions=True)
def odds(inputs: Inputs) -> Quantity:
    def ratio(yes: Array, n: Array) -> Array:
        if inputs.sample.sampler.is_fractional:
            return yes / settled(n - yes, n * inputs.sample.cases)
        return np.rint(yes) / np.rint(n - yes)

    return Quantity(
        Node(ratio, count(inputs).node, inputs.sample.sizes),
        "group",
        inputs.group_names,
        interval=lambda: Transformed(proportion(inputs).estimate(), lambda p: p / (1 - p)),
    )


def _table(inputs: Inputs) -> Node:
    """Counts: resamples by groups by levels by columns. The last level is what the others leave."""
    levels, sample = max(2, int(inputs.y.max()) + 1, len(inputs.levels)), inputs.sample
    if levels * inputs.y.size * (sample.groups if sample.riding else 1) > limits.DESIGN_CELLS:
        raise UnfitError(
            f"A table of {levels:,} levels is past the limit here.", "Merge the rare ones."
        )
    if levels * sample.groups > limits.TABLE_CELLS:
        cause = (
            f"This table has {levels * sample.groups:,} cells; the limit is {limits.TABLE_CELLS:,}."
        )
        raise UnfitError(cause, "Merge the rare levels.")
    sums = sample.sums(inputs.y == np.arange(levels - 1)[:, None, None])

    def completed(sums: Array, sizes: Array) -> Array:
        sums = np.rint(sums) if len(sums) > 1 else sums  # a lone draw may be the average one
        rest = sizes[:, :, None] - sums.sum(axis=2, keepdims=True)
        return np.concatenate([sums, settled(rest, sizes[:, :, None])], axis=2)

    return Node(completed, sums, sample.sizes)


@statistic("chisq", "chi-square statistic of {y}", "labels", options={"p": ()})
def chi_square(inputs: Inputs, p: tuple[float, ...] = ()) -> Quantity:
    """Pearson's, for independence of the groups, or for fit to the shares `p`."""
    table, groups = _table(inputs), inputs.sample.groups
    if inputs.y.max() == 0 and len(inputs.levels) < 2:
        raise UnfitError("chisq() needs at least two levels, and this has one.", "")
    if p and groups > 1:
        raise UnfitError("p= is for the fit of one column, with no groups.", "Remove it.")

    sample = inputs.sample
    keeps_margins = sample.sampler.permutes and groups > 1 and not isinstance(sample.sizes, Node)

    def pearson(counts: Array) -> Array:
        tables = counts[:1] if keeps_margins else counts
        sizes = tables.sum(axis=2, keepdims=True)
        shares = tables.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
        if groups == 1:
            shares = np.array(p)[:, None] if p else np.float64(1 / counts.shape[2])
        expected = sizes * shares
        terms = counts - expected
        terms *= terms
        terms *= 1 / np.where(expected > 0, expected, np.inf)  # an empty margin adds 0
        return terms.sum(axis=(1, 2))[:, None]

    def classical() -> tuple[str, Array]:
        used = as_observed(table)[0].any(axis=0)
        freedom = (used.sum(axis=0) - 1) * (groups - 1) if groups > 1 else len(used) - 1
        return "chi-square test", chi_square_tails(as_observed(node)[0], freedom)

    cells = groups * len(inputs.levels)
    node = Node(pearson, table, roundings=2 + cells**0.5, cost=10 * cells)
    return Quantity(node, is_size=True, classical=classical)


@statistic("tally", "tally of {y}", "labels", options={"format": "count", "joint": True})
def tally(inputs: Inputs, format: str, joint: bool) -> Quantity:
    """Shares are of the whole table if it is `joint`, and otherwise of each group."""
    spelled = [name for name in ("count", "proportion", "percent") if name.startswith(format)]
    if len(spelled) != 1:
        raise UnfitError(f'There is no format "{format}".', "Use count, proportion or percent.")

    def cells(counts: Array) -> Array:
        if spelled != ["count"]:
            counts = counts / counts.sum(axis=(1, 2) if joint else 2, keepdims=True)
        counts = counts[:, :, : len(inputs.levels)] * (100 if spelled == ["percent"] else 1)
        return counts.reshape(len(counts), -1, counts.shape[-1])

    table = _table(inputs)
    items = tuple(f"{a}.{g}" if g else a for g in inputs.group_names for a in inputs.levels)
    return Quantity(Node(cells, table), "item", items, is_linear=True)
