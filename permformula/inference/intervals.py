"""Bootstrap intervals, and the jackknife."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from permformula.arrays import Array
from permformula.confidence.influence import Influence, acceleration, left_out
from permformula.confidence.resampling import BUNDLES, deviation
from permformula.engine.graph import Node, as_observed
from permformula.engine.runner import Engine
from permformula.inference.defaults import at_level, default_limits, resampling
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial, flat
from permformula.records import record
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.nested import nested_error
from permformula.statistics.combine import side_by_side

MOST_LEFT_OUT = 5000
AT_ONCE = 500_000  # values: the work on them takes several copies


@record
class Estimated:
    low: Array
    high: Array
    standard_error: Array
    bias: Array
    resamples: Array
    undefined: Array
    values: Array | None = None
    method: str = ""  # in words, where the statistic chose it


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


def percentiles(values: Array, level: float) -> Array:
    shares = np.array([[1 - level], [1 + level]]) / 2
    with np.errstate(invalid="ignore"):
        return _quantiles(np.sort(values)[None], np.sum(values == values), shares)[:, 0]


def bootstrap(
    trial: Trial, options: IntervalOptions, engine: Engine, cases: Trial | None = None
) -> Estimated:
    """`cases` is the same quantity on resampled rows, where the trial redraws residuals."""
    if options.method == "auto":
        return _default(trial, options.level, engine, cases)
    error = _standard_error(trial) if options.method == "studentized" else None
    both = engine.collect(side_by_side([trial.node, *filter(None, [error])]), trial.resamples)
    rows, tail = len(trial.observed), (1 - options.level) / 2
    with np.errstate(all="ignore"):
        skew = _acceleration(cases or trial, engine) if options.method == "bca" else np.zeros(rows)
        # With no formula, all the resamples tell the error better than a few inner ones.
        own = as_observed(error)[0] if error and trial.quantity.error else np.full(rows, np.nan)
        size = max(1, AT_ONCE // trial.resamples)
        found = [
            _named(
                options.method,
                np.array([[tail], [1 - tail]]),
                _Rows(
                    *(
                        v[..., at : at + size]
                        for v in (
                            trial.observed,
                            trial.tolerance,
                            skew,
                            own,
                            both[:, :rows],
                            both[:, rows:],
                        )
                    )
                ),
            )
            for at in range(0, rows, size)
        ]
    low, high, spread, bias, defined = map(np.concatenate, zip(*found, strict=True))
    return Estimated(low, high, spread, bias, defined, trial.resamples - defined, both[:, :rows])


class _Rows(NamedTuple):
    """Some rows of a result, on the last axis."""

    observed: Array
    tolerance: Array
    acceleration: Array
    error: Array  # NaN where there is no formula for it
    values: Array
    errors: Array


def _moments(gaps: Array) -> tuple[Array, Array, Array]:
    """The standard error, the bias, and the count of the defined, from rows by resamples."""
    spread, total = deviation(gaps.T), gaps.sum(axis=1)
    if np.isfinite(total).all():
        return spread, total / gaps.shape[1], np.full(len(gaps), gaps.shape[1])
    defined = np.count_nonzero(gaps == gaps, axis=1)
    spread[np.isinf(gaps).any(axis=1)] = np.inf
    return spread, np.nansum(gaps, axis=1) / defined, defined


def _named(method: str, shares: Array, rows: _Rows) -> tuple[Array, ...]:
    observed = rows.observed
    gaps = np.ascontiguousarray(rows.values.T) - observed[:, None]
    gaps[np.abs(gaps) <= rows.tolerance[:, None]] = 0
    if method == "studentized":
        pivots = np.where(gaps == 0, 0, gaps / rows.errors.T)
        gaps[np.isnan(pivots)] = np.nan
    spread, bias, defined = _moments(gaps)
    if method == "se":
        limits = observed + _normal_quantile(shares) * spread
    elif method == "studentized":
        own = np.where(np.isnan(rows.error), spread, rows.error)
        reach = own * _quantiles(np.sort(pivots), defined, shares[::-1])
        limits = observed - np.where(own == 0, 0, reach)
    elif method == "basic":
        limits = observed - _quantiles(np.sort(gaps), defined, shares[::-1])
    else:
        if method == "bca":
            shares = _corrected(shares, gaps, defined, rows.acceleration)
        tied = np.where(gaps == 0, observed[:, None], rows.values.T)
        limits = _quantiles(np.sort(tied), defined, shares)
    limits[:, np.isnan(observed)] = np.nan
    return limits[0], limits[1], spread, bias, defined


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


def _acceleration(trial: Trial, engine: Engine) -> Array:
    # Leaving out each row is quadratic for some statistics; bundles give nearly the same skew.
    units, quantity = trial.sampler.units, trial.quantity
    most = BUNDLES if len(units) > MOST_LEFT_OUT else np.inf
    found = _influence(trial, LeaveOneOut(trial.sampler, most, quantity.separate), engine)
    scores = (found.means - found.moves) * (1 - 1 / found.sizes)
    return acceleration(scores, found.weights).T.ravel()


def _influence(trial: Trial, source: LeaveOneOut, engine: Engine) -> Influence:
    return Influence(source, left_out(trial.quantity.node, source, engine), *trial.observation)


def jackknife(trial: Trial, options: IntervalOptions, engine: Engine) -> Estimated:
    """Groups are independent samples, so each adds its own variance."""
    with np.errstate(all="ignore"):
        found = _influence(trial, LeaveOneOut(trial.sampler), engine)
        defined, spoiled = found.weights.sum(axis=0).T.ravel(), 0 * trial.observed
        weights = found.weights * (1 - 1 / found.sizes)
        squares = (weights * (found.moves - found.means) ** 2).sum(axis=0)
        spread = np.sqrt(squares).T.ravel() + spoiled
        bias = (weights * found.means).sum(axis=0).T.ravel() + spoiled
        if options.method == "auto":
            run = resampling(trial, 0, engine)
            if not (trial.quantity.separate and trial.sampler.units.groups > 1):
                run.influences[trial.quantity.node] = found
            limits = default_limits(trial, run)
            (low, high), name = at_level(limits, trial, options.level), limits.name
        else:
            reach = _normal_quantile((1 + options.level) / 2) * spread
            low, high, name = trial.observed - reach, trial.observed + reach, ""
    undefined = trial.sampler.units.cases.sum() - defined
    return Estimated(low, high, spread, bias, defined, undefined, _by_rows(found.values), name)


def _by_rows(values: Array) -> Array:
    return values.T.reshape(-1, len(values)).T


def _default(trial: Trial, level: float, engine: Engine, cases: Trial | None) -> Estimated:
    run, node = resampling(trial, trial.resamples, engine), trial.quantity.node
    with np.errstate(all="ignore"):
        limits = default_limits(trial, run, cases)
        low, high = at_level(limits, trial, level)
        spread, bias, defined = _moments(_by_rows(run.gaps(node)).T)
    spread[np.isinf(trial.observed)] = bias[np.isinf(trial.observed)] = np.nan
    undefined, values = trial.resamples - defined, _by_rows(run.values(node))
    return Estimated(low, high, spread, bias, defined, undefined, values, limits.name)
