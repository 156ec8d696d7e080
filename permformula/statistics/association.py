"""Two columns together: the slope, and the three correlations."""

from dataclasses import replace

import numpy as np

from permformula.arrays import EPS, Array
from permformula.confidence.bootstrap import BootstrapT, Widened
from permformula.confidence.derived import Transformed
from permformula.confidence.method import Estimate, Method
from permformula.engine.graph import Node, as_observed
from permformula.rounding import midranks, tie_codes
from permformula.schemes.products import products
from permformula.schemes.sample import moved
from permformula.statistics import combine, sampling
from permformula.statistics.centring import centred
from permformula.statistics.classical import t_tails, z_tails
from permformula.statistics.moments import settled, sum_noise
from permformula.statistics.quantity import Classical, Quantity, UnfitError
from permformula.statistics.ranks import fill_kendall, fill_spearman, kendall_steps
from permformula.statistics.table import Inputs, statistic


def _cross_products(inputs: Inputs) -> tuple[Node | Array, Node, Node | Array, Array]:
    """Sxx, Sxy and Syy about the means, and the factor from their units to y's per x's."""
    assert inputs.x is not None
    sample, x, y = inputs.sample, centred(inputs.x[None]), inputs.centred
    x_noise, y_noise, xx, yy = sum_noise(sample, x), sum_noise(sample, y), x.squares, y.squares
    roundings, units = 1 + sample.cases**0.5 / 2, x.scale / y.scale
    xy_noise = x.noise * np.sqrt(yy) + y.noise * np.sqrt(xx) + roundings * EPS * np.sqrt(xx * yy)
    if sample.moves:
        centring = inputs.blocks.centred if inputs.blocks else _about_the_mean
        sides = {"x": centring(x.values), "y": centring(y.values)}
        squares: dict[str, Node | Array] = {n: (v * v).sum(axis=1) for n, v in sides.items()}
        moving = sides.pop(sample.moves)
        sxy = products(sample.sampler, sides.popitem()[1], moving, 0.0)
        if not sample.sampler.permutes:
            squares[sample.moves] = Node(
                lambda v: (centring(v - v[..., :1]) ** 2).sum(axis=2)[:, None],  # 0 if constant
                moved(sample.sampler, moving),
                roundings=roundings,
            )
        sxy = Node(lambda sums: sums.reshape(len(sums), 1, -1), sxy, noise=xy_noise)
        return squares["x"], sxy, squares["y"], units
    u, v = np.broadcast_arrays(x.values, y.values)
    noise = np.broadcast_arrays(x_noise, y_noise, x.noise * xx**0.5, xy_noise, y.noise * yy**0.5)
    sums = sample.sums(np.array([u, v, u * u, u * v, v * v]), np.array(noise), roundings)

    def about_means(first: int, second: int) -> Node:
        def finish(sums: Array, n: Array) -> Array:
            raw = sums[:, :, 2 + first + second]
            return settled(
                raw - sums[:, :, first] * sums[:, :, second] / n, np.abs(raw) * roundings
            )

        return Node(finish, sums, sample.sizes)

    return about_means(0, 0), about_means(0, 1), about_means(1, 1), units


def _about_the_mean(columns: Array) -> Array:
    return columns - columns.mean(axis=-1, keepdims=True)


def _correlation_test(name: str, inputs: Inputs) -> Classical:
    def classical() -> tuple[str, Array]:
        r, freedom = as_observed(_pearson(inputs).node)[0], _cases(inputs) - 2
        return name, t_tails(r * np.sqrt(freedom / np.maximum(1 - r * r, 0)), freedom)

    return classical


def _cases(inputs: Inputs) -> float:
    return float(as_observed(Node(np.sum, inputs.sample.sizes)))


def _fisher(correlation: Node) -> Method:
    """On Fisher's scale, which has no ends to pass."""
    return Transformed(Estimate(Node(np.arctanh, correlation), Widened()), np.tanh)


def _pearson(inputs: Inputs) -> Quantity:
    def ratio(sxx: Array, sxy: Array, syy: Array) -> Array:
        return (sxy / np.sqrt(np.where(sxx * syy > 0, sxx * syy, np.nan))).clip(-1, 1)

    linear = bool(inputs.sample.moves) and inputs.sample.sampler.permutes
    node = Node(ratio, *_cross_products(inputs)[:3], roundings=2)
    return Quantity(node, neutral=0.0, is_linear=linear, spread=1.0, interval=lambda: _fisher(node))


@statistic("slope", "slope of {y} on {x}", "pairs", takes_fractions=True)
def slope(inputs: Inputs) -> Quantity:
    sxx, sxy, syy, units = _cross_products(inputs)

    def error(sxx: Array, sxy: Array, syy: Array, n: Array) -> Array:
        return np.sqrt(settled(syy - sxy**2 / sxx, syy) / ((n - 2) * sxx)) * units

    return Quantity(
        Node(lambda sxx, sxy: sxy / np.where(sxx > 0, sxx, np.nan) * units, sxx, sxy),
        neutral=0.0,
        is_linear=inputs.sample.moves == "y",
        is_location=True,
        spread=inputs.y.std(axis=1),
        error=lambda: Node(error, sxx, sxy, syy, inputs.sample.sizes),
        classical=_correlation_test("t test of the slope", inputs),
        interval=lambda: BootstrapT(freedom=np.maximum(sampling.freedom(inputs) - 1, 1)),
    )


@statistic(
    "cor",
    "correlation of {y} with {x}",
    "pairs",
    options={"method": "pearson"},
    takes_fractions=True,
)
def correlation(inputs: Inputs, method: str) -> Quantity:
    assert inputs.x is not None
    if method == "pearson":
        return replace(_pearson(inputs), classical=_correlation_test("t test of r", inputs))
    if method not in ("spearman", "kendall"):
        raise UnfitError(
            f'There is no correlation "{method}".', "Use pearson, spearman or kendall."
        )
    if inputs.sample.sampler.is_fractional:
        raise UnfitError("Ranks need whole rows.", 'Remove method="bayesian".')
    x, ys = tie_codes(inputs.x), [tie_codes(y, inputs.noise) for y in inputs.y]
    counts = inputs.sample.sampler.units.counts
    ranks = np.array([midranks(y, counts) for y in ys])
    ranked = replace(inputs, y=ranks, x=midranks(x, counts), noise=0.0)
    classical = _correlation_test("t test of Spearman's rho", ranked)
    if method == "spearman" and inputs.sample.moves and inputs.sample.sampler.permutes:
        return replace(_pearson(ranked), classical=classical)  # a shuffle changes no ranks
    node = combine.side_by_side([_reranked(inputs, x, y, method) for y in ys])

    def kendall_test() -> tuple[str, Array]:
        z = [
            _kendall_z(tau, x, y, counts)
            for tau, y in zip(as_observed(node)[0, 0], ys, strict=True)
        ]
        return "z test of Kendall's tau", z_tails(np.array([z]))

    classical = classical if method == "spearman" else kendall_test
    return Quantity(
        node, neutral=0.0, spread=1.0, classical=classical, interval=lambda: _fisher(node)
    )


def _reranked(inputs: Inputs, x: Array, y: Array, method: str) -> Node:
    x, y = (y, x) if inputs.sample.moves == "x" else (x, y)
    sample, levels, pairs = inputs.sample, int(y.max()) + 1, inputs.sample.moves
    fill, of_x = (fill_kendall, kendall_steps(x)) if method == "kendall" else (fill_spearman, x)

    def read(drawn: Array) -> Array:
        codes, weights = (drawn[:, 0], np.ones((1, len(x)))) if pairs else (y[None], drawn)
        out = np.empty(len(drawn))
        fill(of_x, *(np.ascontiguousarray(v, np.int32) for v in (codes, weights)), levels, out)
        return out.reshape(-1, 1, 1)

    drawn = moved(sample.sampler, y[None] * 1.0) if pairs else sample.weights(0, np.arange(len(x)))
    return Node(read, drawn, noise=8 * EPS, width=2 * len(x), cost=8 * len(x))


def _kendall_z(tau: float, x: Array, y: Array, counts: Array | None) -> float:
    """With Kendall's variance under ties."""
    t, u = (np.bincount(codes, counts).astype(float) for codes in (x, y))
    n = t.sum()
    pairs, triples = ([(m * (m - 1) * (m - 2) ** i).sum() for m in (n, t, u)] for i in (0, 1))
    spreads = [(m * (m - 1) * (2 * m + 5)).sum() for m in (n, t, u)]
    variance = (spreads[0] - spreads[1] - spreads[2]) / 18 + pairs[1] * pairs[2] / (2 * pairs[0])
    variance += triples[1] * triples[2] / (9 * triples[0])
    return tau * np.sqrt((pairs[0] - pairs[1]) * (pairs[0] - pairs[2]) / (4 * variance))
