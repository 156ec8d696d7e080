"""The default intervals that come from the resamples: the bootstrap t, and widened BCa."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.influence import Influence, acceleration
from permformula.confidence.method import Estimate, Limits, Method, NoIntervalError
from permformula.confidence.resampling import Quantiles, Resampling, deviation
from permformula.engine.graph import Node
from permformula.records import record
from permformula.schemes.reading import BLAS_BATCH, FEW
from permformula.schemes.samplers import Sampler

MOST_UNDEFINED = 0.1  # a share of the resamples
LEAST_ERROR = 0.25  # of a resample, in errors of the data: one that repeats a row has none at all
MOST_WIDENING = 1.5  # by the jackknife's error, which is erratic where a statistic is not smooth
FURTHEST = 1.25  # in standard deviations of the data: resamples of a mean hardly pass this


def student(z: Array, freedom: Array | float) -> Array:
    """The value of t with the tail that z has."""
    from scipy.special import ndtr, stdtrit

    return -stdtrit(freedom, ndtr(-z))


def _around(centre: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """No distance, or an unknown one, means that the data shows nothing of that side."""
    known = np.isfinite(centre)
    return (
        np.where(known & (below > 0), centre - below, -np.inf),
        np.where(known & (above > 0), centre + above, np.inf),
    )


def _limits(
    name: str, centre: Array, resamples: Quantiles, reach: Callable[[Array], tuple[Array, Array]]
) -> Limits:
    """`reach` gives the limits' distances from the centre."""
    from scipy.special import ndtri

    furthest = -ndtri(1 / (resamples.defined + 1.0)) * (1 + 1e-12)
    spoiled = np.where(resamples.defined < (1 - MOST_UNDEFINED) * resamples.count, np.nan, 0)

    def at(z: Array) -> tuple[Array, Array]:
        low, high = _around(centre, *(side * (z <= furthest) for side in reach(z + 1e-15)))
        return low + spoiled, high + spoiled

    return Limits(name, at)


def _jackknife_t(influence: Influence, freedom: Array | float = np.inf) -> Limits:
    """Tukey's (1958) interval."""

    def at(z: Array) -> tuple[Array, Array]:
        reach = student(z + 1e-15, np.fmin(influence.freedom, freedom)) * influence.error
        return _around(influence.observed, reach, reach)

    return Limits("t, with the jackknife's standard error", at)


def _narrowness(influence: Influence, run: Resampling) -> Array | float:
    return 1.0 if run.sampler.is_unbiased else influence.narrowness


class _Widening:
    """BCa limits at a further tail, as distances from the estimate."""

    def __init__(self, estimate: Estimate, run: Resampling, freedom: Array | float = np.inf):
        from scipy.special import ndtri

        gaps, influence = run.gaps(estimate.node), run.influence(estimate)
        least, spread = _narrowness(influence, run), deviation(gaps)
        self.factor = np.fmax(np.fmin(influence.error / spread, MOST_WIDENING), least)
        self.freedom = np.fmin(influence.robust_freedom, freedom)
        self.influence, self.gaps = influence, Quantiles(gaps)
        self.bias: Array | float = 0.0
        self.acceleration: Array | float = 0.0
        self.name = "percentiles, widened for the sample size"
        if run.sampler.draws_alone:
            defined = self.gaps.defined
            below = np.count_nonzero(gaps < 0, axis=0) + np.count_nonzero(gaps == 0, axis=0) / 2
            self.bias = ndtri(np.clip(below, 0.5, defined - 0.5) / defined)
            self.acceleration = acceleration(influence.scores, influence.weights)
            self.name = "BCa, widened for the sample size"

    def __call__(self, z: Array) -> tuple[Array, Array]:
        from scipy.special import ndtr

        far = np.minimum(student(z, self.freedom) * self.factor, 1e6)
        ends = self.bias + np.array([-far, far])
        ends = self.bias + ends / np.maximum(1 - self.acceleration * ends, 1e-12)
        low, high = self.gaps(ndtr(ends))
        return -low, high


class Widened(Method):
    """Efron's (1987) BCa, widened as in Hesterberg (2015): for any smooth statistic.

    The limits are resamples, so they never leave the statistic's range. They are taken at the tail
    where t would be, times the factor by which the resamples vary too little.
    """

    leaves_out = True

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        return [estimate.node] if run.count else []

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        if not run.count:
            return _jackknife_t(run.influence(estimate))
        widening = _Widening(estimate, run)
        influence, gaps = widening.influence, widening.gaps
        passes = gaps(0) < 0, gaps(1) > 0  # not so for a maximum, or a constant

        def reach(z: Array) -> tuple[Array, Array]:
            wanted = student(z, influence.freedom) * influence.narrowness
            enough = wanted <= FURTHEST * np.sqrt(influence.freedom + 1)
            enough = np.isfinite(influence.error) & (enough | (influence.error == 0))
            below, above = (
                np.maximum(side, 1e-300) * (enough & past)
                for side, past in zip(widening(z), passes, strict=True)
            )
            return below, above

        return _limits(widening.name, influence.observed, gaps, reach)


@record
class BootstrapT(Method):
    """Efron's bootstrap t, with neither limit nearer than Student's: for means and their like.

    `error` is the standard error in each resample, and must hold under the design. Without it, the
    units' jackknife influences are resampled in the statistic's place, which serves any design.
    """

    error: Node | None = None
    freedom: Array | float = np.inf  # of the error, where it is less than the units suggest
    is_linear = True

    @property
    def leaves_out(self) -> bool:
        return not self.error

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        if not run.count:
            return []
        if self.error and run.sampler.draws_alone:
            return [estimate.node, self.error]
        return [estimate.node, *filter(None, [self._pivot(estimate, run)])]

    def _pivot(self, estimate: Estimate, run: Resampling) -> Node | None:
        if estimate.node not in run.pivots:
            influence = run.influence(estimate)
            usable = run.sampler.draws_alone and not influence.source.is_bundled
            run.pivots[estimate.node] = _linear_pivot(influence, run.sampler) if usable else None
        return run.pivots[estimate.node]

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        if not run.count:
            return _jackknife_t(run.influence(estimate), self.freedom)
        node, centre = estimate.node, run.observe(estimate.node)[0]
        gaps = run.gaps(node)
        if self.error and run.sampler.draws_alone:
            error = run.observe(self.error)[0]
            return by_errors(estimate, run, gaps, run.values(self.error), error, self.freedom)
        influence = run.influence(estimate)
        error = np.fmax(influence.error, _narrowness(influence, run) * deviation(gaps))
        freedom = np.fmin(influence.robust_freedom, self.freedom)
        if pivot := self._pivot(estimate, run):
            pivots = Quantiles(np.where(np.isnan(gaps), np.nan, run.values(pivot)))
            return _limits("bootstrap t", centre, pivots, _studentized(pivots, error, freedom))
        widening = _Widening(estimate, run, self.freedom)

        def reach(z: Array) -> tuple[Array, Array]:
            least, (below, above) = student(z, freedom) * error, widening(z)
            return np.maximum(below, least), np.maximum(above, least)

        return _limits(widening.name, centre, widening.gaps, reach)


def by_errors(
    estimate: Estimate,
    run: Resampling,
    gaps: Array,
    errors: Array,
    error: Array,
    freedom: Array | float,
) -> Limits:
    """The bootstrap t, from each resample's gap and error and the data's error. Uses up `gaps`."""
    centre, units = run.observe(estimate.node)[0], run.sampler.units
    freedom = np.fmin(freedom, units.cases.sum() - np.count_nonzero(units.table))
    errors = np.maximum(errors, LEAST_ERROR * error)
    pivots = Quantiles(np.divide(gaps, errors, out=gaps, where=gaps != 0))
    return _limits("bootstrap t", centre, pivots, _studentized(pivots, error, freedom))


def _studentized(
    pivots: Quantiles, error: Array, freedom: Array
) -> Callable[[Array], tuple[Array, Array]]:
    from scipy.special import ndtr

    def reach(z: Array) -> tuple[Array, Array]:
        least, (high, low) = student(z, freedom), pivots(ndtr(np.array([z, -z])))
        return np.maximum(high, least) * error, np.maximum(-low, least) * error

    return reach


def _linear_pivot(influence: Influence, sampler: Sampler) -> Node:
    """The t of the resampled influences, as in Kline and Santos's (2012) score bootstrap."""
    source, scores = influence.source, influence.scaled
    squares = scores**2 * influence.corrections
    least = LEAST_ERROR**2 * (influence.weights * squares).sum(axis=0)
    features = np.array([source.by_unit(scores), source.by_unit(squares)])
    shape = (sampler.units.groups, 2, *features.shape[2:])
    features = np.ascontiguousarray(np.moveaxis(features, 1, -1)).reshape(-1, len(sampler.units))
    spare = np.maximum(sampler.units.sizes - 1, 1)[:, None, None]

    def pivot(sums: Array) -> Array:
        sums = sums.reshape(-1, *shape)
        total, variance = sums[:, :, 0], sums[:, :, 1] - sums[:, :, 0] ** 2 / spare
        over = 2 if source.together else 1
        return total.sum(axis=over) / np.sqrt(np.maximum(variance.sum(axis=over), least) + 1e-300)

    many = len(features) > FEW
    return Node(
        lambda draw: pivot(draw.sums(features)),
        sampler,
        roundings=0,
        width=shape[0] * max(len(features), features.shape[1] * many),
        cost=0.1 * features.size + 4 * shape[0] * len(features),
        batch=BLAS_BATCH if many else 1,
    )


@record
class Explained(Method):
    """For a share of variance, which every resample overstates once more.

    The limits are Student's for the adjusted share, on the scale of -log(1 - share). Near 0 that
    error is too small, so the upper limit is at least the resamples' own.
    """

    chance: float  # what the tested terms would explain of mere noise, on that scale
    leaves_out = True

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        if not run.count:
            raise NoIntervalError(
                "The jackknife's error of a small share is too small for an interval.",
                "Use resample().",
            )
        return [estimate.node]

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        influence = run.influence(estimate)
        share = influence.observed
        centre, error = -np.log1p(-share) - self.chance, influence.error / (1 - share)
        drawn = Quantiles(run.values(estimate.node).copy(order="F"))

        def at(z: Array) -> tuple[Array, Array]:
            from scipy.special import ndtr

            reach = student(z, influence.robust_freedom) * error
            low, high = -np.expm1(-np.array(_around(centre, reach, reach)))
            high = np.fmax(high, drawn(ndtr(z)))
            return np.clip(low, 0, share), high

        return Limits("t for the adjusted share, with the jackknife's standard error", at)
