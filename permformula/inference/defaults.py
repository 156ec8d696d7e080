"""A trial's default interval: by the method that its statistic declares."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.method import Estimate, Limits
from permformula.confidence.resampling import Resampling
from permformula.engine.runner import Engine
from permformula.inference.trial import Trial


def resampling(trial: Trial, count: int, engine: Engine) -> Resampling:
    return Resampling(trial.sampler, count, engine, {trial.quantity.node: trial.observation})


def default_limits(trial: Trial, run: Resampling, cases: Trial | None = None) -> Limits:
    """`cases` is the same quantity on resampled rows, where the trial redraws residuals."""
    estimate = trial.quantity.estimate()
    if cases and (estimate.method.leaves_out or not run.sampler.draws_alone):
        # Only whole rows can be left out, and those only of the whole statistic.
        # Redrawn residuals vary too little, so no limit may be nearer than the jackknife's.
        method = BootstrapT()
        estimate, other = replace(estimate, method=method), Estimate(cases.quantity.node, method)
        run.influences[estimate.node] = resampling(cases, run.count, run.engine).influence(other)
        run.pivots[estimate.node] = None
    needed = estimate.needs(run)
    run.collect([estimate.node, *needed] if run.count else [])
    return estimate.limits(run)


def at_level(limits: Limits, trial: Trial, level: float) -> tuple[Array, Array]:
    """By the rows of the result."""
    from scipy.special import ndtri

    ends = limits.at(np.reshape(ndtri((1 + level) / 2), (1, 1, 1)))
    low, high = (np.where(np.isnan(trial.observed), np.nan, trial.per_row(end[0])) for end in ends)
    return low, high
