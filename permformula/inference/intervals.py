"""Bootstrap intervals, and the jackknife."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, as_observed
from permformula.engine.runner import Engine
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial, flat
from permformula.records import record
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.nested import nested_error
from permformula.statistics.combine import side_by_side

MOST_LEFT_OUT = 5000
BUNDLES = 500  # their skew moves a limit by about 0.003 standard errors


@record
class Estimated:
    low: Array
    high: Array
    standard_error: Array
    bias: Array
    resamples: Array
    undefined: Array
    values: Array | None = None


def _normal_quantile(share: Array | float) -> Array:
    from scipy.special import ndtri

    return ndtri(share)


def _quantiles(ordered: Array, defined: Array, shares: Array) -> Array:
    """Type 7, of rows that are sorted with NaN last. Infinite values keep their places."""
    at = np.nan_to_num(shares) * np.maximum(defined - 1, 0)
    rows = np.arange(len(ordered))
    below, above = ordered[rows, np.floor(at).astype(int)], ordered[rows, np.ceil(at).astype(int)]
    between = np.where(np.isinf(below), below, below + (at % 1) * (above - below))
    return np.where(below == above, below, between)


def bootstrap(
    trial: Trial, options: IntervalOptions, engine: Engine, cases: Trial | None = None
) -> Estimated:
    """`cases` is the same quantity on resampled rows, for BCa where the trial redraws residuals."""
    observed, tail = trial.observed, (1 - options.level) / 2
    shares, rows = np.array([[tail], [1 - tail]]), len(observed)
    error = _standard_error(trial) if options.method == "studentized" else None
    both = engine.collect(side_by_side([trial.node, *filter(None, [error])]), trial.resamples)
    values = both[:, :rows]
    with np.errstate(all="ignore"):
        gaps = np.ascontiguousarray(values.T) - observed[:, None]
        gaps[np.abs(gaps) <= trial.tolerance[:, None]] = 0
        if error:
            pivots = np.where(gaps == 0, 0, gaps / both[:, rows:].T)
            gaps[np.isnan(pivots)] = np.nan
        known = gaps == gaps
        defined = np.count_nonzero(known, axis=1)
        bias = np.where(known, gaps, 0).sum(axis=1) / defined
        spread = np.sqrt(
            (np.where(known, gaps - bias[:, None], 0) ** 2).sum(axis=1) / (defined - 1)
        )
        spread[np.isinf(gaps).any(axis=1)] = np.inf
        if options.method == "se":
            limits = observed + _normal_quantile(shares) * spread
        elif error:
            # With no formula, all the resamples tell the error better than a few inner ones.
            own = as_observed(error)[0] if trial.quantity.error else spread
            limits = observed - np.where(
                own == 0, 0, own * _quantiles(np.sort(pivots), defined, shares[::-1])
            )
        elif options.method == "basic":
            limits = observed - _quantiles(np.sort(gaps), defined, shares[::-1])
        else:
            if options.method == "bca":
                shares = _corrected(shares, gaps, defined, _acceleration(cases or trial, engine))
            limits = _quantiles(
                np.sort(np.where(gaps == 0, observed[:, None], values.T)), defined, shares
            )
    limits[:, np.isnan(observed)] = np.nan
    return Estimated(limits[0], limits[1], spread, bias, defined, trial.resamples - defined, values)


def _standard_error(trial: Trial) -> Node:
    own = trial.quantity.error
    return flat(own() if own else nested_error(trial.quantity.node))


def _corrected(shares: Array, gaps: Array, defined: Array, acceleration: Array) -> Array:
    """Efron's BCa. A tie with the estimate counts as half below it, so ties bring no false bias."""
    from scipy.special import ndtr

    below = np.count_nonzero(gaps < 0, axis=1) + np.count_nonzero(gaps == 0, axis=1) / 2
    bias = _normal_quantile(np.clip(below, 0.5, defined - 0.5) / defined)
    z = bias + _normal_quantile(shares)
    return ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-12))


def _left_out(
    trial: Trial, source: LeaveOneOut, engine: Engine
) -> tuple[Array, Array, Array, Array, Array]:
    """Values, weights, gaps from the cell's mean, and the sizes and means of the cells."""
    values, cells = engine.collect(trial.node, source.count, source), source.cells
    gaps = values - trial.observed
    weights = np.isfinite(gaps) * source.cases[:, None].astype(float)
    gaps = np.where((weights > 0) & (np.abs(gaps) > trial.tolerance), gaps, 0)
    sizes, sums = (
        np.array([np.bincount(cells, c) for c in m.T]).T[cells] for m in (weights, weights * gaps)
    )
    sizes = np.maximum(sizes, 1)
    return values, weights, gaps - sums / sizes, sizes, sums / sizes


def _acceleration(trial: Trial, engine: Engine) -> Array:
    # Leaving out each row is quadratic for some statistics; bundles give nearly the same skew.
    source = LeaveOneOut(
        trial.sampler, BUNDLES if len(trial.sampler.units) > MOST_LEFT_OUT else np.inf
    )
    _, weights, gaps, sizes, _ = _left_out(trial, source, engine)
    influence = -gaps * (sizes - 1) / sizes
    influence /= np.abs(influence).max(axis=0)
    skew = (weights * influence**3).sum(axis=0) / (6 * (weights * influence**2).sum(axis=0) ** 1.5)
    return np.nan_to_num(skew)  # a flat jackknife shows no skew


def jackknife(trial: Trial, options: IntervalOptions, engine: Engine) -> Estimated:
    """Groups are independent samples, so each adds its own variance."""
    with np.errstate(all="ignore"):
        values, weights, gaps, sizes, means = _left_out(trial, LeaveOneOut(trial.sampler), engine)
        defined, spoiled = weights.sum(axis=0).astype(np.int64), 0 * trial.observed
        weights = weights * (sizes - 1) / sizes
        spread = np.sqrt((weights * gaps**2).sum(axis=0)) + spoiled
        reach = _normal_quantile((1 + options.level) / 2) * spread
        bias = (weights * means).sum(axis=0) + spoiled
    undefined = trial.sampler.units.cases.sum() - defined
    return Estimated(
        trial.observed - reach, trial.observed + reach, spread, bias, defined, undefined, values
    )
