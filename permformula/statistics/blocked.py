"""Statistics that compare inside the blocks of `shuffle(within=)`.

The plain ones would mix the effect with the differences between blocks, which can reverse its sign.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from permformula import limits
from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.schemes.blocks import Blocks
from permformula.statistics import combine, order
from permformula.statistics.moments import settled, sum_noise
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import STATISTICS, Inputs

Builder = Callable[..., Quantity]
IN_BLOCKS: dict[str, Builder] = {}  # each takes the inputs, the blocks, and the statistic's options


def in_blocks(*names: str) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        IN_BLOCKS.update(dict.fromkeys(names, build))
        return build

    return register


def refuse_uneven(blocks: Blocks, name: str) -> None:
    """Where each group has the same mix of blocks, any statistic compares like with like."""
    if not blocks.is_balanced:
        raise UnfitError(
            f"The groups have different mixes of the blocks, so {name}() would mix up their "
            "effect with the differences between blocks.",
            "Use mean, prop, t, F, chisq or mean(rank(y)), which compare inside the blocks; "
            "or analyse each block apart with by().",
        )


def _reweighted(inputs: Inputs, blocks: Blocks, name: str) -> Inputs:
    if blocks.stays_balanced or not blocks.same_mix:
        refuse_uneven(blocks, name)
        return inputs
    return replace(inputs, sample=blocks.same_mix)


def _with_same_mix(name: str) -> Builder:
    return lambda inputs, blocks, **options: STATISTICS[name].build(
        _reweighted(inputs, blocks, name), **options
    )


IN_BLOCKS |= {name: _with_same_mix(name) for name in ("median", "quantile", "IQR", "sd", "var")}


def _information(tables: Array, sizes: Array) -> Array:
    """Of the groups' effects, given the blocks: resamples by groups by groups."""
    shared = (tables / sizes) @ tables.transpose(0, 2, 1)
    return tables.sum(axis=2)[:, :, None] * np.eye(tables.shape[1]) - shared


def _inverse(blocks: Blocks) -> Node:
    def inverse(tables: Array) -> Array:
        # The constant is no contrast, so adding it makes the matrix invertible and changes none.
        information = _information(tables, blocks.sizes) + 1 / tables.shape[1]
        is_linked = np.linalg.eigvalsh(information)[:, :1, None] > 1e-9
        return np.linalg.inv(np.where(is_linked, information, np.eye(tables.shape[1]))) / np.where(
            is_linked, 1, np.nan
        )

    if np.isnan(own := inverse(blocks.table[None] * 1.0)).any():
        raise UnfitError(
            "Some groups share no block, even through other groups, so they cannot be compared.",
            "Keep the groups that do with where().",
        )
    tables = blocks.tables
    if isinstance(tables, Node):
        return Node(inverse, tables, roundings=0)
    return Node(np.asarray, own, roundings=0)


def _effects(inputs: Inputs, blocks: Blocks) -> tuple[Node, Node, Node]:
    """Each group's sum less what its blocks predict; its effect; and the inverse information."""
    data, means = inputs.centred, blocks.means(inputs.centred.values)
    noise = sum_noise(inputs.sample, data)

    def excess(sums: Array, tables: Array) -> Array:
        found = sums[:, :, 0] - tables @ means.T
        return found * (np.abs(found) > 4 * noise)

    # The sums are of the values as they are, so that an exact test still finds them on a grid.
    excesses = Node(
        excess, inputs.sample.sums(data.values[None], noise), blocks.tables, noise=noise
    )
    inverse = _inverse(blocks)
    return excesses, Node(_times, inverse, excesses, roundings=4), inverse


def _times(matrices: Array, columns: Array) -> Array:
    return np.einsum("bgh,bhc->bgc", matrices, columns)


@in_blocks("mean")
def mean(inputs: Inputs, blocks: Blocks, trim: float = 0.0) -> Quantity:
    """Means adjusted for the blocks. Their gaps are the coefficients of `lm(y ~ g + block)`."""
    if trim:
        return order.trimmed_mean(_reweighted(inputs, blocks, "mean"), trim)
    if inputs.weights is not None or blocks.stays_balanced:
        refuse_uneven(blocks, "mean")
        return STATISTICS["mean"].build(inputs)
    effects = Node(np.divide, _effects(inputs, blocks)[1], inputs.centred.scale)
    overall = inputs.y.mean(axis=1)

    def adjusted(effects: Array, sizes: Array) -> Array:
        return overall + effects - (sizes * effects).sum(axis=1, keepdims=True) / len(blocks.codes)

    node = Node(adjusted, effects, inputs.sample.sizes)
    if inputs.sample.groups == 2 and blocks.same_mix:  # then their ratio is Mantel and Haenszel's
        sums = blocks.same_mix.sums(inputs.y[None], roundings=len(blocks.codes) ** 0.5)
        node = Node(lambda sums, sizes: sums[:, :, 0] / sizes, sums, inputs.sample.sizes)
    return Quantity(
        node,
        "group",
        inputs.group_names,
        is_linear=blocks.sample.has_even_units,
        is_location=True,
        relative=(effects, np.zeros((1, 1))),
    )


@in_blocks("prop")
def proportion(inputs: Inputs, blocks: Blocks) -> Quantity:
    return replace(mean(inputs, blocks), is_location=False)


@in_blocks("odds")
def odds(inputs: Inputs, blocks: Blocks) -> Quantity:
    own = _reweighted(inputs, blocks, "odds")
    both = own.sample.sums(np.array([own.y, 1 - own.y]), roundings=len(blocks.codes) ** 0.5)
    return Quantity(
        Node(lambda sums: sums[:, :, 0] / sums[:, :, 1], both), "group", own.group_names
    )


def _residual_variance(
    inputs: Inputs, blocks: Blocks, excesses: Node, effects: Node
) -> tuple[Node, Node]:
    """The groups' sum of squares, and the mean square that they and the blocks leave."""
    total = (blocks.centred(inputs.centred.values) ** 2).sum(axis=1)
    freedom = len(blocks.codes) - len(blocks.sizes) - inputs.sample.groups + 1
    explained = Node(lambda a, b: (a * b).sum(axis=1, keepdims=True), excesses, effects)
    rounding = total * len(blocks.codes) ** 0.5
    return explained, Node(
        lambda own: settled(total - own, rounding) / np.float64(freedom),
        explained,
        noise=EPS * total,
    )


@in_blocks("F")
def f(inputs: Inputs, blocks: Blocks, var_equal: bool = True) -> Quantity:
    """That of the groups in `lm(y ~ block + g)`."""
    if not var_equal:
        refuse_uneven(blocks, "F")
        return STATISTICS["F"].build(replace(inputs, y=blocks.centred(inputs.y)), var_equal=False)
    explained, left = _residual_variance(inputs, blocks, *_effects(inputs, blocks)[:2])
    node = Node(lambda a, b: a / (inputs.sample.groups - 1) / b, explained, left, roundings=4)
    return Quantity(node, is_size=True, spread=1.0)


@in_blocks("t")
def t(inputs: Inputs, blocks: Blocks, var_equal: bool = False, mu: float = 0.0) -> Quantity:
    """That of each gap in `lm(y ~ g + block)`; in pairs, the paired t.

    Two groups may differ in spread: their error is HC2, which in one block is Welch's.
    """
    excesses, effects, inverse = _effects(inputs, blocks)
    earlier, later, items = combine.pairs(inputs.group_names)
    gaps = Node(lambda own: own[:, later] - own[:, earlier], effects)
    if var_equal or len(items) > 1 or not blocks.sample.has_even_units:
        first, second = np.triu_indices(inputs.sample.groups, 1)

        def variance(v: Array, left: Array) -> Array:
            return (v[:, first, first] + v[:, second, second] - 2 * v[:, first, second])[
                :, :, None
            ] * left

        variances = Node(
            variance, inverse, _residual_variance(inputs, blocks, excesses, effects)[1]
        )
    else:
        variances = _robust_variance(inputs, blocks, gaps)
    return Quantity(
        Node(
            lambda gap, variance: (gap - mu * inputs.centred.scale) / np.sqrt(variance),
            gaps,
            variances,
        ),
        "item" if len(items) > 1 else "whole",
        items if len(items) > 1 else ("",),
        neutral=0.0,
        spread=1.0,
        effect=combine.gaps(mean(inputs, blocks)),
    )


def _robust_variance(inputs: Inputs, blocks: Blocks, gaps: Node) -> Node:
    """A row's lever and leverage depend on its block and group alone, so a few sums give it."""
    y = blocks.centred(inputs.centred.values)
    levers = np.arange(2)[:, None] - (blocks.table[1] / blocks.sizes)[blocks.codes]
    inside = inputs.sample.labels == np.arange(2)[:, None]
    information = (levers**2 * inside).sum()
    free = 1 - 1 / blocks.sizes[blocks.codes] - levers**2 / information
    amounts = levers**2 / np.where(free > 1e-12, free, np.inf)
    features = [own[:, None] * power for own, power in ((amounts, y**2), (amounts * levers, y))]
    sums = inputs.sample.sums(np.concatenate(features), roundings=1 + len(blocks.codes) ** 0.5)
    constant = (amounts * levers**2 * inside).sum()

    def variance(sums: Array, gap: Array) -> Array:
        squares, products = (sums[:, :1, at] + sums[:, 1:, at + 1] for at in (0, 2))
        spread = squares - 2 * gap * products + gap**2 * constant
        return settled(spread, squares * len(blocks.codes) ** 0.5) / information**2

    return Node(variance, sums, gaps)


@in_blocks("chisq")
def chi_square(inputs: Inputs, blocks: Blocks, p: tuple[float, ...] = ()) -> Quantity:
    """Cochran, Mantel and Haenszel's, of general association (Landis, Heyman and Koch, 1978)."""
    STATISTICS["chisq"].build(inputs, p=p)  # for its checks
    if (cells := inputs.sample.groups * (int(inputs.y.max()) + 1)) > limits.TERMS:
        raise UnfitError(
            f"In blocks, a table may have {limits.TERMS:,} cells, and this has {cells:,}.", ""
        )
    each = [_association(inputs, blocks, codes) for codes in inputs.y]
    return Quantity(combine.side_by_side(each), is_size=True)


def _association(inputs: Inputs, blocks: Blocks, codes: Array) -> Node:
    levels = (codes == np.arange(max(1, int(codes.max())))[:, None]) * 1.0  # all but the last
    shares = blocks.means(levels).T
    spreads = shares[:, :, None] * (np.eye(len(levels)) - shares[:, None])
    spreads *= (blocks.sizes / np.maximum(blocks.sizes - 1, 1))[:, None, None]

    def precision(tables: Array) -> Array:
        own = tables[:, 1:].transpose(0, 2, 1)
        between = own[..., None] * (
            np.eye(own.shape[2]) - own[:, :, None] / blocks.sizes[:, None, None]
        )
        covariance = np.einsum("bkgh,klm->bglhm", between, spreads, optimize=True)
        size = own.shape[2] * len(levels)
        return np.linalg.pinv(covariance.reshape(-1, size, size), 1e-10, hermitian=True)

    def statistic(counts: Array, tables: Array, precision: Array) -> Array:
        gaps = (counts[..., 0] - tables @ shares)[:, 1:].reshape(len(counts), 1, -1)
        return (gaps @ precision * gaps).sum(axis=2, keepdims=True)

    tables: Any = blocks.tables
    precisions = (
        Node(precision, tables, roundings=0) if isinstance(tables, Node) else precision(tables)
    )
    return Node(
        statistic,
        inputs.sample.sums(levels[:, None]),
        tables,
        precisions,
        noise=1e-12,
        roundings=1000,
    )


@in_blocks("slope")
def slope(inputs: Inputs, blocks: Blocks) -> Quantity:
    return STATISTICS["slope"].build(inputs)  # it centres in the blocks


@in_blocks("cor")
def correlation(inputs: Inputs, blocks: Blocks, method: str) -> Quantity:
    """Of what is left of each column, or of its ranks, once the blocks' means are taken out."""
    if method == "kendall" or (method == "spearman" and not inputs.sample.sampler.permutes):
        raise UnfitError(
            f"{method.title()}'s correlation would mix the blocks' differences with the relation "
            "inside them.",
            "Write cor(rank(y)) ~ rank(x).",
        )
    return STATISTICS["cor"].build(inputs, method=method)
