"""Logistic and Poisson models, fitted to a batch of resamples at once by Newton's method."""

from __future__ import annotations

import math

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, summing_kernel
from permformula.records import record
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.designs import Designs
from permformula.statistics.regression.fitted import DIVERGING, LOST, Fitted
from permformula.statistics.regression.solving import Inverses

CONVERGED = 1e-7  # the last step of the linear predictor; the error left is about its square
MOST_STEPS = 100
LONG = 3.0  # such a step may overshoot
PERFECT = 1e-9  # a fitted mean this near to an outcome of 0 or 1 has run off to it

_TAYLOR = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, -1, -2))
_ATANH = tuple((1 / k, 1 / (k + 2)) for k in range(29, 0, -4))


# The C library takes one value at a time. These two run on vector units, and are as exact.


@helper
def _exp(x: float) -> float:
    """Held between e^-300 and e^300, so that its square is finite."""
    x = max(min(x, 300.0), -300.0)
    twos = np.rint(x * (1 / math.log(2)))
    rest, even, odd = x - twos * math.log(2), 0.0, 0.0
    square = rest * rest
    for first, second in _TAYLOR:
        even, odd = even * square + first, odd * square + second
    exponent = np.float64(twos + (2.0**52 + 1023)).view(np.int64) << 52
    return (even + odd * rest) * np.int64(exponent).view(np.float64)


@helper
def _log1p(x: float) -> float:
    """For x from 0 to 1, as 2 atanh(x / (2 + x))."""
    ratio, even, odd = x / (2 + x), 0.0, 0.0
    square = ratio * ratio
    for first, second in _ATANH:
        even, odd = even * square**2 + first, odd * square**2 + second
    return 2 * ratio * (even + odd * square)


@summing_kernel
def _fill_working(
    is_binomial: bool,
    ys: Array,
    etas: Array,
    weights: Array,
    which: Array,
    out: Array,
    means: Array,
) -> None:
    bound = 1.0 * is_binomial  # 0 gives Poisson's formulas
    for k, b in enumerate(which):
        y, eta, own, residual, variance = ys[b % len(ys)], etas[b], weights[b], out[0, k], out[1, k]
        total = 0.0
        for i in range(len(y)):
            odds = _exp(eta[i])
            rest = 1 / (1 + bound * odds)
            variance[i] = part = own[i] * odds * rest * rest
            total += part
            # Written so, 1 minus a mean that is nearly 1 keeps its digits.
            residual[i] = own[i] * (y[i] - (1 - bound * y[i]) * odds) * rest
        means[k] = total / len(y)


@summing_kernel
def _take_short_steps(
    is_binomial: bool,
    ys: Array,
    etas: Array,
    weights: Array,
    which: Array,
    working: Array,
    steps: Array,
    out: Array,
) -> None:
    """`out` counts the cases with a long step; that still move; that move, but not to infinity.

    No step is too long that takes a case towards an outcome of 0, or of 1.
    """
    top = 1.0 if is_binomial else np.inf
    for k, b in enumerate(which):
        step, residual, variance = steps[k], working[0, k], working[1, k]
        y, own, long, moving, unsettled = ys[b % len(ys)], weights[b], 0, 0, 0
        for i in range(len(step)):
            move = step[i] * (own[i] > 0)
            long += ((move > LONG) & (y[i] < top)) | ((move < -LONG) & (y[i] > 0))
            moves = not abs(move) < CONVERGED
            is_perfect = abs(residual[i]) + variance[i] < PERFECT * own[i]
            moving, unsettled = moving + moves, unsettled + (moves & (not is_perfect))
        out[0, k], out[1, k], out[2, k] = long, moving, unsettled
        for i in range(0 if long else len(step)):
            etas[b, i] += step[i]


@summing_kernel
def _fill_losses(is_binomial: bool, ys: Array, etas: Array, weights: Array, out: Array) -> None:
    """Minus the log likelihood, up to a constant of each case."""
    for b in range(len(out)):
        y, eta, own, total = ys[b % len(ys)], etas[b], weights[b], 0.0
        if is_binomial:
            for i in range(len(y)):
                loss = max(eta[i], 0.0) + _log1p(_exp(-abs(eta[i])))
                total += own[i] * (loss - y[i] * eta[i])
        else:
            for i in range(len(y)):
                total += own[i] * (_exp(eta[i]) - y[i] * eta[i])
        out[b] = total


@record
class Predictors:
    """Where each fit stands. All are resamples by cases, but one `y` may serve every resample."""

    is_binomial: bool
    y: Array
    eta: Array
    weights: Array  # 0 for the cases that ran off: in the limit, they say nothing more

    def working(self, which: Array | None = None) -> tuple[Array, Array]:
        """Each case's residual and variance, times its weight; and the mean of the second."""
        which = np.arange(len(self.eta)) if which is None else which
        out = np.empty((2, len(which), self.eta.shape[1])), np.empty(len(which))
        _fill_working(self.is_binomial, self.y, self.eta, self.weights, which, *out)
        return out

    @property
    def loss(self) -> Array:
        out = np.empty(len(self.eta))
        _fill_losses(self.is_binomial, self.y, self.eta, self.weights, out)
        return out

    @property
    def deviance(self) -> Array:
        """For shares of trials, up to a constant that cancels between nested models."""
        if self.is_binomial:
            return 2 * self.loss
        least = self.y * (1 - np.log(self.y + (self.y == 0)))
        return 2 * (self.loss - np.einsum("...i,...i->...", self.weights, least))

    def _after(self, which: Array, steps: Array | float) -> Predictors:
        y = self.y if len(self.y) == 1 else self.y[which]
        return Predictors(self.is_binomial, y, self.eta[which] + steps, self.weights[which])

    def _halved(self, which: Array, steps: Array) -> Array:
        """The share of each step that helps."""
        before = self._after(which, 0.0).loss
        before += 1e-12 * (1 + np.abs(before))
        shares, left = np.ones((len(which), 1)), np.arange(len(which))
        while len(left) and shares[left[0], 0] > 1e-9:
            after = self._after(which[left], shares[left] * steps[left]).loss
            left = left[~(after <= before[left])]
            shares[left] /= 2
        return shares

    def take_steps(self, which: Array, steps: Array, working: Array) -> tuple[Array, Array, Array]:
        """The share of each that was taken; whether cases still move; and any but to infinity."""
        counts, shares = np.empty((3, len(which)), np.int64), np.ones((len(which), 1))
        state = (self.is_binomial, self.y, self.eta, self.weights)
        _take_short_steps(*state, which, working, steps, counts)
        if len(long := np.flatnonzero(counts[0])):
            which, steps = which[long], steps.take(long, axis=0)
            shares[long] = self._halved(which, steps)
            self.eta[which] += shares[long] * steps
        return shares, counts[1] > 0, counts[2] > 0

    def drop_perfect(self, which: Array, working: Array) -> None:
        self.weights[which] *= np.abs(working[0]) + working[1] >= PERFECT * self.weights[which]

    def start_effects(self, factor: Absorbed) -> None:
        """Adds a guess at each level's effect. One whose outcomes are all 0, or 1, drops out."""
        y, eta, weights = self.y, self.eta, self.weights
        seen = factor.totals(weights * y)
        rest = factor.totals(weights * (1 - y if self.is_binomial else np.exp(eta)))
        effects, is_finite = np.log(seen / rest), (seen > 0) & (rest > 0)
        if self.is_binomial:
            effects -= factor.totals(weights * eta) / (seen + rest)
        eta += np.where(is_finite, effects, 0).take(factor.levels, axis=1)
        weights *= is_finite.take(factor.levels, axis=1)


def _newtons_step(
    designs: Designs, working: Array, mean_weights: Array, factor: Absorbed | None
) -> tuple[Inverses, Array, Array]:
    """The information's inverse, and the steps of the coefficients and of the linear predictor."""
    residual, variance = working
    if factor:
        totals = factor.totals(variance) + 1e-300
        designs = Designs.apart(factor.demeaned(designs.whole, variance, totals))
    inverses = Inverses.of_information(designs.gram(variance), mean_weights)
    change = np.einsum("bjk,bk->bj", inverses.matrices, designs.dots(residual))
    steps = designs.fitted(change)
    if factor:
        steps += (factor.totals(residual) / totals).take(factor.levels, axis=1)
    return inverses, change, steps


def fit_glm(
    designs: Designs, at: Predictors, start: Array, factor: Absorbed | None, freedom: Array
) -> Fitted:
    """As much of the design as each resample can tell apart. It moves `at`, which is at `start`.

    `freedom` is what the residuals would have with no columns.
    """
    size, p = len(at.eta), len(start)
    coefficients, headings = np.full((size, p), np.nan), np.zeros((size, p))
    matrices, unknown = np.full((size, p, p), np.nan), np.zeros((size, 3, p, p))
    is_partial = np.zeros(size, bool)
    # These are of the fits that are still going.
    going: Array = np.arange(size)
    now: Array = np.tile(start, (size, 1))
    heading: Array = headings
    is_separated = np.zeros(size, bool)
    if factor:
        designs = Designs.apart(designs.whole)
        at.start_effects(factor)
    for number in range(MOST_STEPS):
        working, means = at.working(going)
        inverses, change, steps = _newtons_step(designs, working, means, factor)
        if not number:
            ranks = rank = inverses.ranks
            unknown[ranks < p, LOST] = inverses.unknown[ranks < p]
        is_whole, has_failed = inverses.ranks == rank, inverses.ranks < 0
        is_heading = is_whole & ~is_separated
        heading = change if is_heading.all() else np.where(is_heading[:, None], change, heading)
        shares, is_moving, is_unsettled = at.take_steps(going, steps, working)
        now += shares * change
        ends = ~is_moving & (is_whole | is_separated) & ~has_failed
        if len(off := np.flatnonzero(~is_unsettled & ~ends)):
            is_separated[off] = True
            at.drop_perfect(going[off], working[:, off])
        if len(done := np.flatnonzero(ends)):
            coefficients[going[done]] = now.take(done, axis=0)
            matrices[going[done]] = inverses.matrices.take(done, axis=0)
            done = done[inverses.ranks[done] < p]
            is_partial[going[done]], headings[going[done]] = True, heading[done]
            unknown[going[done], DIVERGING] = inverses.unknown[done] * (number > 0)
        if not len(rest := np.flatnonzero(~ends & ~has_failed)):
            break
        if len(rest) < len(going):
            designs, each = designs.of(rest), (going, now, heading, rank, is_separated)
            going, now, heading, rank, is_separated = (own.take(rest, axis=0) for own in each)
    if p:
        at.eta[np.isnan(coefficients[:, 0])] = np.nan
    parts = (coefficients, headings, matrices, unknown, is_partial, freedom - ranks)
    return Fitted(*(part[:, None] for part in parts))
