"""The default intervals that need no resamples: for a proportion, and for a quantile."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import student
from permformula.confidence.method import Estimate, Limits, Method
from permformula.confidence.resampling import Resampling
from permformula.engine.graph import Node
from permformula.records import record

FEW_EVENTS = 3.5


@record
class Trials:
    """The cases behind a share. Arrays are items by columns, or broadcast to that."""

    cases: Array
    share: Node | None = None  # where the design makes them worth fewer: the share, resampled
    units: Array | float = 0.0  # then, the independent draws among them
    freedom: Array | float = np.inf

    def effective(self, estimate: Estimate, run: Resampling) -> tuple[Array, Array | float]:
        """Korn and Graubard's (1998) sample size, and the degrees of freedom that it rests on."""
        if not self.share:
            return self.cases, np.inf
        influence = run.influence(replace(estimate, node=self.share))
        share, varies = influence.observed, influence.error > 0
        size = np.where(varies, share * (1 - share) / influence.error**2, self.units)
        freedom = np.where(varies, np.fmin(influence.freedom, self.freedom), np.inf)
        return np.clip(size, 1e-9, self.cases), freedom

    def named(self, name: str) -> str:
        return f"{name}, on the design's effective sample size" if self.share else name


def _discounted(size: Array, freedom: Array | float, z: Array) -> Array:
    if np.all(np.isinf(freedom)):
        return size
    return size * np.fmin(z / student(z, freedom), 1) ** 2


@record
class Proportion(Method):
    """Clopper and Pearson's (1934) exact interval; as a score, Wilson's (1927).

    From a few events Wilson's comes too near, and misses 16% of rare shares. There it gives way to
    the exact one-sided limit (Brown, Cai and DasGupta, 2001).
    """

    trials: Trials
    is_exact: bool = True

    def score(self) -> Method:
        return replace(self, is_exact=False)

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        from scipy.special import betaincinv, ndtr

        share = run.observe(estimate.node)[0].clip(0, 1)
        size, freedom = self.trials.effective(estimate, run)

        def exact(share: Array, n: Array, z: Array) -> Array:
            return np.where(share > 0, betaincinv(n * share, n * (1 - share) + 1, ndtr(-z)), 0)

        def wilson(share: Array, n: Array, z: Array) -> Array:
            far = share + z * z / (2 * n) + z * np.sqrt(share * (1 - share) / n + (z / n) ** 2 / 4)
            low, events = np.where(share > 0, share**2 / far, 0), n * share
            is_few = (events > 0.5) & (events < FEW_EVENTS)
            if self.trials.share or not is_few.any():
                return low
            one_sided = betaincinv(np.where(is_few, events, np.nan), n - events + 1, 2 * ndtr(-z))
            return np.fmin(low, one_sided)

        def at(z: Array) -> tuple[Array, Array]:
            lower, n = exact if self.is_exact else wilson, _discounted(size, freedom, z)
            return lower(share, n, z), 1 - lower(1 - share, n, z)

        name = "exact binomial" if self.is_exact else "score limits"
        grain = 1 / np.sqrt(size * share * (1 - share))
        return Limits(self.trials.named(name), at, grain, is_signed=self.is_exact)


@record
class Share(Proportion):
    """Score limits for a statistic from 0 to 1 that is no count of trials."""

    is_exact: bool = False
    step: float = 1.0  # by which it moves, in trials

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        found, name = super().limits(estimate, run), "score limits on the jackknife's error"
        return replace(found, name=name, grain=found.grain * self.step)


@record
class OrderStatistics(Method):
    """Thompson's (1936) interval, which holds for any distribution; Woodruff's (1952) in a design.

    As a score, it interpolates between the order statistics.
    """

    share: float
    runs: list[list[tuple[Array, Array]]]  # by group and column: sorted values, and running cases
    trials: Trials  # for the share of cases up to the quantile
    is_exact: bool = True

    def score(self) -> Method:
        return replace(self, is_exact=False)

    def _values(self, ranks: Array) -> Array:
        """At whole ranks, which count from 1."""
        shape = (len(self.runs), len(self.runs[0]))
        ranks = np.broadcast_to(ranks, np.broadcast_shapes(ranks.shape, shape))
        found = np.empty(ranks.shape)
        for g, c in np.ndindex(ranks.shape[-2:]):
            values, running = self.runs[g % shape[0]][c % shape[1]]
            found[..., g, c] = values.take(running.searchsorted(ranks[..., g, c]), mode="clip")
        return np.select([ranks < 1, ranks > self.trials.cases + 0.5], [-np.inf, np.inf], found)

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        from scipy.special import bdtrik, ndtr

        cases = self.trials.cases
        size, freedom = self.trials.effective(estimate, run)

        def rank(share: float, z: Array) -> Array:
            """Of the lower limit; under 1 if even the least value is too often above the truth."""
            n = _discounted(size, freedom, z)
            if self.is_exact:
                found = bdtrik(ndtr(-z), n, share) + 1 + 1e-9
            else:  # Cornish and Fisher's expansion of the same binomial quantile
                skew = (z * z - 1) * (1 - 2 * share) / 6
                found = n * share + 0.5 - z * np.sqrt(n * share * (1 - share)) + skew
            return np.where(
                (1 - share) ** n <= ndtr(-z), np.fmax(found, 1) * (cases + 1) / (n + 1), 0
            )

        def between(ranks: Array) -> Array:
            below, above = self._values(np.floor(ranks)), self._values(np.ceil(ranks))
            return np.where(below == above, below, below + (ranks % 1) * (above - below))

        def at(z: Array) -> tuple[Array, Array]:
            low, high = rank(self.share, z), rank(1 - self.share, z)
            if self.is_exact:
                return self._values(np.floor(low)), self._values(cases + 1 - np.floor(high))
            return between(low), between(cases + 1 - high)

        return Limits(self.trials.named("order statistics"), at)
