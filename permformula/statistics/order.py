"""Order statistics. The data is sorted once; a resample only says how often each row counts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from permformula.arrays import EPS, Array
from permformula.confidence.exact import OrderStatistics
from permformula.confidence.method import Method, Refused
from permformula.engine.graph import Node, as_observed
from permformula.engine.jit import helper, summing_kernel
from permformula.schemes.draws import Band, LeftOut
from permformula.schemes.sample import Sample
from permformula.schemes.stack import StackSample
from permformula.statistics import carried, sampling, weighted
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import Inputs, statistic

Window = Callable[[Array], tuple[Array, Array]]  # from a group's size to a start and a length
U = np.uint64
LONG = 500  # cases in each group, from which a quantile's error has a formula close enough
_OF_AN_EXTREME = Refused(
    "No resample goes past the data, so the resamples give no interval for a minimum or a maximum.",
    "Ask for a quantile, as in quantile(y, 0.95).",
)


@helper
def _reach(weights: Array, b: int, row: np.uint64, ahead: float) -> tuple[np.uint64, float]:
    """The row at the point so far `ahead` of this row's start, and how far into it that is."""
    rows = U(weights.shape[1])
    for length in (U(256), U(16)):  # pass over whole stretches
        while row + length < rows:
            stretch = 0
            for j in range(length):
                stretch += weights[b, row + U(j)]
            if stretch > ahead:
                break
            row, ahead = row + length, ahead - stretch
    while row + U(1) < rows and weights[b, row] <= ahead:
        row, ahead = row + U(1), ahead - weights[b, row]
    return row, ahead


@summing_kernel
def _fill_window_means(
    weights: Array, values: Array, starts: Array, lengths: Array, out: Array
) -> None:
    """Lay the resample out in order, each case one unit wide, and average over a window.

    `values` has a row for each resample, or one for them all.
    """
    for b in range(weights.shape[0]):
        v = min(b, len(values) - 1)
        skipped, length = np.floor(starts[b] + 5e-13), lengths[b]
        low = np.rint((starts[b] - skipped) * 1e12) / 1e12  # 2.9999999999999996 means 3
        first, before = _reach(weights, b, U(0), skipped)
        if before + low > weights[b, first]:  # only where the weights are fractions
            (first, before), low = _reach(weights, b, first, before + low), 0.0
        last, into = _reach(weights, b, first, (before + low + length) * (1 - EPS))  # just inside
        head = min(weights[b, first] - before - low, length)
        total, inside = head * values[v, first], 0
        for i in range(first + U(1), last):
            total, inside = total + weights[b, i] * values[v, i], inside + weights[b, i]
        total += (length - inside - head) * values[v, last]
        out[b] = total / length if length > 0 and into < weights[b, last] else np.nan


@summing_kernel
def _fill_deviations(weights: Array, values: Array, skipped: int, law: Array, out: Array) -> None:
    """Of the resample's value at a random rank. `law[i]` is the chance of `skipped + i` or less."""
    for b in range(weights.shape[0]):
        row, ahead = _reach(weights, b, U(0), float(skipped))
        origin, at, first, second, passed = values[row], -int(ahead), 0.0, 0.0, 0.0
        while passed < 1 and row < U(len(values)):
            at += int(weights[b, row])
            reached, gap = law[min(at, len(law) - 1)], values[row] - origin
            first, second = first + (reached - passed) * gap, second + (reached - passed) * gap**2
            passed, row = reached, row + U(1)
        out[b] = np.sqrt(max(second - first * first, 0.0))


def _error_of_quantile(inputs: Inputs, share: float) -> Node:
    """Maritz and Jarrett's (1978): what endless inner resamples would give."""
    from scipy.special import betainc

    sample, drawn, runs = inputs.sample, [], []
    for group, n in enumerate(sampling.cases(inputs)[:, 0]):
        rank, reach = 1 + (n - 1) * share, 10 + 6 * np.sqrt(n * share * (1 - share))
        ranks = np.arange(int(max(rank - reach, 0)), int(min(rank + reach, n)) + 1)
        law, rows = betainc(rank, n + 1 - rank, ranks / n), sample.rows_for(group)
        for column in inputs.y:
            order = rows[np.argsort(column[rows], kind="stable")]
            drawn.append(sample.weights(group, order))
            runs.append((column[order], ranks[0], (law - law[0]) / (law[-1] - law[0])))

    def read(*weights: Array) -> Array:
        out = np.empty((len(runs), len(weights[0])))
        for own, run, found in zip(weights, runs, out, strict=True):
            _fill_deviations(own, *run, found)
        return out.reshape(sample.groups, len(inputs.y), -1).transpose(2, 0, 1)

    return Node(read, *drawn, cost=len(inputs.y) * len(sample.labels) / 4)


def _windowed(inputs: Inputs, window: Window, is_narrow: bool = True) -> Quantity:
    data, sample = inputs.centred, inputs.sample
    # Off the grid, centring would round away small values, and there are no sums to protect.
    values = np.where(data.on_grid[:, None], data.values, inputs.y * data.scale[:, None])
    centre = data.centre * data.on_grid
    windows = Node(lambda n: np.array(window(n[:, :, 0].T)), sample.sizes, roundings=0)
    if isinstance(sample, StackSample):  # each resample has values of its own
        each = [sample.sorted(group, values) for group in range(sample.groups)]
        bands: list[Node | Band] = [(0, 0, weights) for weights, own in each for _ in own]
        ordered, orders = [column for _, own in each for column in own], []
    else:
        orders = _orders(sample, values)
        ordered = [values[at % len(values)][None, order] for at, order in enumerate(orders)]
        narrow = windows if is_narrow else None
        bands = [sample.around(at // len(values), own, narrow) for at, own in enumerate(orders)]

    def read(windows: Array, *bands: Band) -> Array:
        out = np.empty((sample.groups, len(values), len(bands[0][2])))
        starts, lengths = np.empty((2, *out[:, 0].shape))
        starts[:], lengths[:] = windows
        for at, (g, c) in enumerate(np.ndindex(out.shape[:2])):
            skipped, before, weights = bands[at]
            own = ordered[at][:, skipped:]
            _fill_window_means(weights, own, starts[g] - before, lengths[g], out[g, c])
        return out.transpose(2, 0, 1)

    lengths = np.array([run.shape[1] for run in ordered])
    quartiles = [run[0, [n // 4, -1 - n // 4]] for run, n in zip(ordered, lengths, strict=True)]
    typical = np.abs(quartiles).max(axis=1)
    noise = EPS * 4 * typical.reshape(sample.groups, -1) + inputs.noise * data.scale * ~data.on_grid
    node = Node(read, windows, *bands, noise=noise, roundings=4, cost=lengths.sum() / 4)
    if sample.unit_of_row is None:
        node.without_one = lambda: _without_one(inputs, window, orders, ordered)
    return Quantity(
        Node(lambda v: (v + centre) / data.scale, node),
        "group",
        inputs.group_names,
        is_location=True,
        relative=(Node(np.divide, node, data.scale), (centre - centre[0]) / data.scale),
    )


def _orders(sample: Sample, values: Array) -> list[Array]:
    """For each group and then each column, the rows that it may receive, by their values."""

    def of_group(group: int) -> list[Array]:
        rows = sample.rows_for(group)
        return list(rows[np.argsort(values[:, rows], kind="stable")])

    if sample.mixes:  # they all have the same rows
        return of_group(0) * sample.groups
    return [order for group in range(sample.groups) for order in of_group(group)]


def _without_one(inputs: Inputs, window: Window, orders: list[Array], ordered: list[Array]) -> Node:
    """Without one case the window moves up by one, stays, or loses that case."""
    sample, columns, counts = inputs.sample, len(inputs.y), sampling.row_counts(inputs)
    whole, table = np.empty((sample.groups, columns)), np.empty((len(counts), columns))
    for (g, c), order, values in zip(np.ndindex(whole.shape), orders, ordered, strict=True):
        cases = counts[order].astype(np.int64)
        (usual, start), (full, length) = window(cases.sum() - np.array([0.0, 1.0]))
        starts, lengths = np.array([usual, start + 1, start, start]), [full, length, length, 1.0]
        found = np.empty(4)
        _fill_window_means(np.tile(cases, (4, 1)), values, starts, np.array(lengths), found)
        whole[g, c], moved_up, stays, first = found
        place = cases.cumsum() - cases
        table[order, c] = np.select(
            [place <= start, place >= start + length],
            [moved_up, stays],
            moved_up + (first - values[0]) / length,
        )
        if cases.sum() == 1:
            table[order, c] = np.nan

    def read(draw: LeftOut) -> Array:
        out = np.repeat(whole[None], draw.size, axis=0)
        out[draw.at, sample.labels[draw.units]] = table[draw.units]
        return out

    return Node(read, sample.sampler, width=whole.size)


def _order_statistics(inputs: Inputs, share: float, node: Node) -> Method:
    if share in (0, 1):
        return _OF_AN_EXTREME
    sample, counts = inputs.sample, sampling.row_counts(inputs)
    weights = counts if inputs.weights is None else counts * inputs.weights

    def run(rows: Array, column: Array) -> tuple[Array, Array]:
        order = rows[np.argsort(column[rows], kind="stable")]
        running = weights[order].cumsum()
        return column[order], running * (counts[rows].sum() / running[-1] * (1 + 4 * EPS))

    def share_below() -> Node:
        quantiles = as_observed(node)[0].T[:, sample.labels]
        below = (inputs.y < quantiles) + (inputs.y == quantiles) / 2
        return weighted.mean(replace(inputs, y=below, noise=0.0)).node

    members = np.split(
        np.argsort(sample.labels, kind="stable"), np.bincount(sample.labels).cumsum()[:-1]
    )
    runs = [[run(rows, column) for column in inputs.y] for rows in members]
    return OrderStatistics(share, runs, sampling.trials(inputs, share_below))


def _is_long_and_plain(inputs: Inputs) -> bool:
    sample, units = inputs.sample, inputs.sample.sampler.units
    if sample.mixes or sample.riding or sampling.has_design(inputs) or units.sizes.min() < LONG:
        return False
    return not units.is_stratified and sample.sampler.draws_alone


def _quantile(inputs: Inputs, share: float) -> Quantity:
    if not 0 <= share <= 1:
        raise UnfitError(
            f"A quantile lies from 0 to 1, and {share:g} does not.", "For 90%, write 0.9."
        )
    if inputs.weights is None:
        found = _windowed(inputs, lambda n: (np.maximum(n - 1, 0) * share, np.ones_like(n)))
        if 0 < share < 1 and _is_long_and_plain(inputs):
            found = replace(found, error=lambda: _error_of_quantile(inputs, share))
    else:
        found = weighted.quantile(inputs, share)
    return replace(found, interval=lambda: _order_statistics(inputs, share, found.node))


@statistic(
    "quantile",
    "{probs} quantile of {y}",
    options={"probs": ()},
    unnamed="probs",
    sorts=True,
    weighs=True,
    takes_fractions=True,
)
def quantile(inputs: Inputs, probs: tuple[float, ...]) -> Quantity:
    """R's default, type 7."""
    if not probs:
        raise UnfitError("quantile() needs to know which quantile.", "Write quantile(y, 0.9).")
    each = [_quantile(inputs, share) for share in probs]
    if len(each) == 1:
        return each[0]
    names = [f"{100 * share:.4g}%" for share in probs]
    items = tuple(f"{name}.{group}".strip(".") for name in names for group in inputs.group_names)
    node = Node(lambda *parts: np.hstack(parts), *(q.node for q in each))
    return Quantity(node, "item", items, interval=lambda: carried.joined(each))


@statistic("median", "median of {y}", sorts=True, weighs=True, takes_fractions=True)
def median(inputs: Inputs) -> Quantity:
    return _quantile(inputs, 0.5)


@statistic("min", "minimum of {y}", sorts=True)
def minimum(inputs: Inputs) -> Quantity:
    return _quantile(inputs, 0)


@statistic("max", "maximum of {y}", sorts=True)
def maximum(inputs: Inputs) -> Quantity:
    return _quantile(inputs, 1)


@statistic("IQR", "interquartile range of {y}", sorts=True, takes_fractions=True)
def interquartile_range(inputs: Inputs) -> Quantity:
    upper, lower = _quantile(inputs, 0.75), _quantile(inputs, 0.25)
    assert upper.relative and lower.relative
    node = Node(np.subtract, upper.relative[0], lower.relative[0])
    return replace(
        upper,
        node=node,
        is_location=False,
        relative=None,
        error=None,
        interval=None,
    )


def trimmed_mean(inputs: Inputs, trim: float) -> Quantity:
    if not 0 <= trim <= 0.5:
        raise UnfitError(
            "trim= is the share cut from each end, from 0 to 0.5.", "For 10%, write 0.1."
        )
    if trim == 0.5:
        return median(inputs)

    def window(size: Array) -> tuple[Array, Array]:
        cut = np.floor(size * trim * (1 + 4 * EPS))
        return cut, size - 2 * cut

    return _windowed(inputs, window, is_narrow=False)
