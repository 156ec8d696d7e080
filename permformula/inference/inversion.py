"""An interval from a test: the shifts that the test, on the same resamples, does not reject."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from permformula.arrays import Array
from permformula.engine.runner import Engine
from permformula.inference.exact import Exact
from permformula.inference.options import TestOptions
from permformula.inference.testing import Tested, test
from permformula.inference.trial import Trial
from permformula.records import record

Shifted = Callable[[float], tuple[Trial, Exact | None]]  # the analysis with this effect taken out
MOST_SECANTS = 6


@record
class _Verdict:
    """The test of one shift."""

    shift: float
    is_kept: bool
    gaps: Array | None = None  # two tails by resamples: how far each is inside that tail
    needed: int = 1  # extreme resamples, to keep the shift
    is_doubled: bool = False

    @classmethod
    def of(cls, shift: float, tested: Tested, alpha: float, extra: int) -> _Verdict:
        is_kept, own = not tested.pvalue[0] < alpha, tested.tails[0]
        is_doubled = bool(own.doubled[0])
        count = math.ceil(alpha / (1 + is_doubled) * (float(tested.resamples[0]) + extra)) - extra
        if tested.values is None or count < 1:  # with so few resamples, every shift is kept
            return cls(shift, is_kept)
        values = tested.values[:, 0]
        gaps = np.array([values - own.upper[0], own.lower[0] - values])
        return cls(shift, is_kept, gaps, count, is_doubled)

    def deciding(self, by_tail: Array) -> float:
        """Of values that grow with how extreme a resample is, the one that settles the test."""
        sides = by_tail if self.is_doubled else [np.fmax(*by_tail)]
        return min(-np.partition(-side, self.needed - 1)[self.needed - 1] for side in sides)

    @property
    def margin(self) -> float:
        """Positive where the shift is kept. Continuous if possible, so few runs find its root."""
        distance = 1.0 if self.gaps is None else abs(self.deciding(self.gaps))
        distance = max(distance, 1e-300) if distance < math.inf else 1.0
        return distance if self.is_kept else -distance


def _by_secants(verdict: Callable[[float], _Verdict], inside: float, step: float) -> float | None:
    """Takes each resample to move in a straight line with the shift, as those of a mean do.

    The limit is within `step` of `inside`. It is given once a test bears the lines out.
    """
    before, last, foreseen = verdict(inside), verdict(inside + step), None
    for _ in range(MOST_SECANTS):
        if before.gaps is None or last.gaps is None:
            return None
        moves = last.gaps - before.gaps
        slopes = moves * (step / (last.shift - before.shift))
        reaches = np.where(last.gaps >= 0, np.inf, -np.inf)
        np.divide(last.gaps, -slopes, out=reaches, where=slopes < 0)
        limit = last.shift + step * last.deciding(reaches)
        if not 0 < (limit - inside) / step < 1:
            return None
        if foreseen is not None:
            surprise = _largest(last.gaps - foreseen)
            if not surprise <= 0.5 * _largest(moves):
                return None
            if surprise <= 1e-5 * _largest(slopes) and abs(limit - last.shift) <= 1e-5 * abs(step):
                # Another resample may become extreme just as this one stops.
                beyond = last.gaps + slopes * ((limit - last.shift) / step + 1e-6)
                return limit if last.deciding(beyond) < 0 else None
        if limit == last.shift:
            return None
        foreseen = last.gaps + slopes * ((limit - last.shift) / step)
        before, last = last, verdict(limit)
    return None


def _largest(values: Array) -> float:
    return float(np.fmax.reduce(np.abs(values), axis=None))


def invert(
    shifted: Shifted,
    estimate: float,
    scale: float,
    level: float,
    options: TestOptions,
    engine: Engine,
    is_smooth: bool,
) -> tuple[float, float]:
    """`scale` is a guess at half the width. A limit that is never reached is infinite."""
    options, alpha = replace(options, adjustment="holm"), (1 - level) * (1 - 1e-12)

    @lru_cache(maxsize=8)
    def verdict(shift: float) -> _Verdict:
        trial, exact = shifted(shift)
        tested = test([trial], [exact], options, engine)
        return _Verdict.of(shift, tested, alpha, int(options.plus_one and not exact))

    @cache
    def margin(shift: float) -> float:
        return verdict(shift).margin

    def limit(direction: int) -> float:
        if options.alternative == ("less", "", "greater")[direction + 1]:
            return direction * math.inf
        inside, step = estimate, direction * scale
        while margin(inside + step) > 0:
            inside, step = inside + step, step * (2 if abs(step) < 8 * scale else 16)
            if abs(step) > 1e5 * scale:  # further out, rounding would decide the test
                return direction * math.inf
        if margin(inside) < 0:  # at a low enough level, even the estimate is rejected
            return inside
        if is_smooth and (found := _by_secants(verdict, inside, step)) is not None:
            return found
        from scipy.optimize import brentq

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
