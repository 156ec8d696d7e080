"""An interval from a test: the shifts that the test, on the same resamples, does not reject."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from permformula.engine.runner import Engine
from permformula.inference.exact import Exact
from permformula.inference.options import TestOptions
from permformula.inference.testing import test
from permformula.inference.trial import Trial

Shifted = Callable[[float], tuple[Trial, Exact | None]]  # the analysis with this effect taken out


def invert(
    shifted: Shifted,
    estimate: float,
    scale: float,
    level: float,
    options: TestOptions,
    engine: Engine,
) -> tuple[float, float]:
    """`scale` is a guess at half the width. A limit that is never reached is infinite."""
    from scipy.optimize import brentq

    options, alpha = replace(options, adjustment="holm"), (1 - level) * (1 - 1e-12)

    @cache
    def margin(shift: float) -> float:
        """Positive where the shift is kept. Continuous if possible, so few runs find its root."""
        trial, exact = shifted(shift)
        tested = test([trial], [exact], options, engine)
        kept = not tested.pvalue[0] < alpha
        distance = 1.0
        if tested.values is not None:
            own, values = tested.tails[0], tested.values[:, 0]
            upper, lower = values - own.upper[0], own.lower[0] - values
            extra = int(options.plus_one and not exact)
            needed = (
                math.ceil(alpha / (1 + own.doubled[0]) * (float(tested.resamples[0]) + extra))
                - extra
            )
            sides = (upper, lower) if own.doubled[0] else (np.fmax(upper, lower),)
            distance = abs(
                min(-np.partition(-side, max(needed, 1) - 1)[max(needed, 1) - 1] for side in sides)
            )
        distance = distance if 0 < distance < math.inf else 1e-300 if distance == 0 else 1.0
        return distance if kept else -distance

    def limit(direction: int) -> float:
        if options.alternative == ("less", "", "greater")[direction + 1]:
            return direction * math.inf
        inside, step = estimate, direction * scale
        while margin(inside + step) > 0:
            inside, step = inside + step, step * (2 if abs(step) < 8 * scale else 16)
            if abs(step) > 1e7 * scale:
                return direction * math.inf
        if margin(inside) < 0:  # at a low enough level, even the estimate is rejected
            return inside
        return brentq(margin, inside, inside + step, xtol=1e-10 * scale, maxiter=500)

    with np.errstate(invalid="ignore"):
        return limit(-1), limit(1)


def balance_point(shifted: Shifted, guess: float, scale: float, engine: Engine) -> float:
    """The shift that leaves the data in the middle of its null distribution.

    For ranks this is the Hodges-Lehmann estimate; in uneven blocks, the effect inside them.
    """
    from scipy.optimize import brentq

    def effect(shift: float, leaning: int) -> float:
        trial = shifted(shift)[0]
        centre = trial.centre[0]
        if np.isnan(centre):
            centre = np.nanmedian(engine.collect(trial.null_node, min(trial.resamples, 2000)))
        gap = trial.observed[0] - centre
        return gap if abs(gap) > trial.tolerance[0] else leaning * 1e-300

    for reach in scale * 4.0 ** np.arange(20):
        if effect(guess - reach, -1) > 0 > effect(guess + reach, 1):
            ends = (guess - reach, guess + reach)
            return (
                sum(brentq(effect, *ends, (lean,), 1e-12 * scale, maxiter=500) for lean in (-1, 1))
                / 2
            )
    return guess
