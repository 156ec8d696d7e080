"""What is measured on a model: coefficients, t, F, R-squared, deviance and predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import Explained
from permformula.confidence.derived import Transformed
from permformula.confidence.method import Estimate
from permformula.engine.graph import Node, as_observed
from permformula.records import record
from permformula.statistics.classical import chi_square_tails, f_tails, t_tails, z_tails
from permformula.statistics.quantity import Classical, Quantity
from permformula.statistics.regression.basis import Hypothesis
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.combinations import Combination
from permformula.statistics.regression.fits import Fit
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.projection import Projection
from permformula.statistics.regression.robust import Sandwich
from permformula.statistics.regression.shuffled import Shuffled

Robust = bool | str  # whether errors are robust; "CR1" names Stata's kind

# From the linear predictor to the mean, and from the mean to its slope there.
_LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "gaussian": (np.positive, np.ones_like),
    "poisson": (np.exp, np.positive),
    "binomial": (lambda eta: 1 / (1 + np.exp(-eta)), lambda mean: mean * (1 - mean)),
}


@record
class Measures:
    """Under a shuffle each hypothesis has its own `shuffled`; otherwise all share `refits`."""

    model: Regression
    refits: Refits
    shuffled: Shuffled | None = None
    clusters: Clusters | None = None  # for robust errors
    _observed: dict[tuple[int, Robust], tuple[Array, Array]] = field(default_factory=dict)

    def sandwich(self, robust: Robust) -> Sandwich | None:
        return Sandwich(self.clusters, robust != "CR1") if robust else None

    def _freedom(self, robust: Robust) -> int:
        """Of the classical test."""
        return self.clusters.count - 1 if robust and self.clusters else self.model.freedom

    def _combination(self, hypothesis: Hypothesis, refits: Refits) -> Combination:
        assert hypothesis.coefficient is not None
        is_intercept = self.model.basis.intercept and hypothesis.columns == [0]
        return Combination(refits, hypothesis.coefficient, is_intercept)

    def observed(self, hypothesis: Hypothesis, robust: Robust) -> tuple[Array, Array]:
        """A coefficient and its standard error."""
        key = (hypothesis.columns[0], robust)
        if key not in self._observed:
            self._observed[key] = self._on_data(hypothesis, robust)
        return self._observed[key]

    def _on_data(self, hypothesis: Hypothesis, robust: Robust) -> tuple[Array, Array]:
        model, own = self.model, self._combination(hypothesis, Refits(self.model))
        if robust or not model.is_linear or own.has_intercept:
            return as_observed(own.value)[0], as_observed(own.error(self.sandwich(robust)))[0]
        error = np.sqrt(model.unexplained / model.freedom * (own.row @ own.row))
        along = model.coordinates @ own.row
        along = along * (np.abs(along) > 4 * model.noise * np.linalg.norm(own.row))
        return (along / model.units)[None], (error / model.units)[None]

    def _t_test(self, hypothesis: Hypothesis, robust: Robust) -> Classical:
        def classical() -> tuple[str, Array]:
            t = np.divide(*self.observed(hypothesis, robust))
            sandwich = self.sandwich(robust)
            errors = f" with {sandwich.name} errors" if sandwich else ""
            if self.model.is_linear:
                return f"t test{errors}", t_tails(t, self._freedom(robust))
            return f"Wald z test{errors}", z_tails(t)

        return classical

    def coefficient(self, hypothesis: Hypothesis, robust: Robust) -> Quantity:
        if not self.shuffled:
            own = self._combination(hypothesis, self.refits)
            return Quantity(
                own.value,
                neutral=0.0,
                is_location=True,
                error=lambda: own.error(self.sandwich(robust)),
                classical=self._t_test(hypothesis, robust),
                interval=lambda: own.interval(self.clusters),
            )
        return self.rescaled_t(hypothesis, robust)

    def rescaled_t(self, hypothesis: Hypothesis, robust: Robust) -> Quantity:
        """Each resample's t, times the standard error on the data."""
        t, (value, size) = self.t(hypothesis, robust, True), self.observed(hypothesis, robust)
        size = np.where(size == 0, np.abs(value) * 1e-15, size)  # a perfect fit
        node = Node(np.multiply, t.node, np.where(size < np.inf, size, np.nan))
        return replace(
            t, node=node, value=value, spread=size, is_location=True, stands_alone=True, effect=None
        )

    def t(self, hypothesis: Hypothesis, robust: Robust, keeps_infinity: bool = False) -> Quantity:
        """Undefined where a coefficient diverges, in the data and in a resample alike.

        Its limit there is 0 (Hauck and Donner, 1977), which would pass for no effect at all.
        """
        classical = self._t_test(hypothesis, robust)
        if not self.shuffled:
            effect = self.coefficient(hypothesis, robust)
            assert effect.error
            node, error = effect.node, effect.error()
            return Quantity(
                Node(np.divide, node, error),
                neutral=0.0,
                spread=1.0,
                classical=classical,
                effect=effect,
                pivot=lambda: Node(
                    lambda v, e, seen: (v - seen) / e, node, error, as_observed(node)
                ),
            )
        shuffled = self.shuffled
        node = shuffled.statistic(
            True, self.sandwich(robust), _t_or_infinity if keeps_infinity else np.divide
        )
        value, size = self.observed(hypothesis, robust)
        strata = shuffled.sampler.units.strata
        return Quantity(
            node,
            neutral=0.0
            if strata is None or shuffled.is_centred(shuffled.sampler.units.stratum)
            else None,
            spread=1.0,
            classical=classical,
            value=value / size,
            effect=Quantity(node, value=value, is_location=True),
        )

    def _nested(
        self, refits: Refits, hypothesis: Hypothesis
    ) -> tuple[Fit | Projection, Fit | Projection]:
        """The fits without and with the tested columns."""
        both = np.vstack([hypothesis.given, hypothesis.tested])
        after = refits.fit(None if len(both) == self.model.basis.rank else both)
        return refits.fit(hypothesis.given), after

    def _gain(self, refits: Refits, hypothesis: Hypothesis) -> Node:
        """The deviance that the tested columns remove."""
        return _drop(*self._nested(refits, hypothesis))

    def tested_rank(self, refits: Refits, hypothesis: Hypothesis) -> Node:
        """The degrees of freedom that they have in each resample; undefined if none."""
        before, after = self._nested(refits, hypothesis)
        return Node(
            lambda a, b: np.where(a > b, a - b, np.nan), before.freedom, after.freedom, roundings=0
        )

    def _refitted_f(self, refits: Refits, hypothesis: Hypothesis, robust: Robust) -> Node:
        if robust:
            return refits.fit().wald(hypothesis.tested, self.sandwich(robust))
        return Node(
            lambda gain, q, left, df: gain / q / (left / df),
            self._gain(refits, hypothesis),
            self.tested_rank(refits, hypothesis),
            refits.fit().deviance,
            refits.freedom,
        )

    def f(self, hypothesis: Hypothesis, robust: Robust) -> Quantity:
        model, tested = self.model, hypothesis.tested
        if robust:
            value = as_observed(self._refitted_f(Refits(model), hypothesis, robust))[0]
        else:
            gain = self._observed_gain(hypothesis)
            value = (gain / len(tested) / (model.unexplained / model.freedom))[None]
        if not self.shuffled:
            node = self._refitted_f(self.refits, hypothesis, robust)
        else:
            node = self.shuffled.statistic(signed=False, sandwich=self.sandwich(robust))
        return Quantity(
            node,
            is_size=True,
            value=value,
            classical=lambda: ("F test", f_tails(value, len(tested), self._freedom(robust))),
            pivot=lambda: self.refits.fit().wald(
                tested, self.sandwich(robust), model.coordinates.T
            ),
        )

    def _observed_gain(self, hypothesis: Hypothesis) -> Array:
        gain = ((self.model.coordinates @ hypothesis.tested.T) ** 2).sum(axis=1)
        return gain * (gain > (4 * self.model.noise) ** 2)

    def r_squared(self, hypothesis: Hypothesis) -> Quantity:
        """The share that the tested terms explain of what the others leave."""
        f, q = self.f(hypothesis, robust=False), len(hypothesis.tested)
        assert f.value is not None

        def share(f: Array) -> Array:
            return 1 / (1 + self.model.freedom / (q * f))

        if self.shuffled:
            node = Node(share, f.node)
        else:
            gain, left = self._gain(self.refits, hypothesis), self.refits.fit().deviance
            node = Node(lambda gain, left: gain / (gain + left), gain, left)
        return replace(
            f,
            node=node,
            value=share(f.value),
            pivot=None,
            interval=lambda: Explained(np.log1p(q / self.model.freedom)),
        )

    def deviance(self, hypothesis: Hypothesis) -> Quantity:
        value = as_observed(self._gain(Refits(self.model), hypothesis))[0]
        if self.shuffled:
            shuffled = self.shuffled
            node = _drop(shuffled.refits.fit(hypothesis.given), shuffled.refit(hypothesis.given))
        else:
            node = self._gain(self.refits, hypothesis)
        return Quantity(
            node,
            is_size=True,
            value=value,
            classical=lambda: (
                "likelihood-ratio test",
                chi_square_tails(value, len(hypothesis.tested)),
            ),
        )

    def prediction(self, point: Array, offset: float) -> Quantity:
        """On the scale of the response."""
        own = Combination(self.refits, self.model.basis.at(point), has_intercept=True)
        inverse_link, slope = _LINKS[self.model.family]

        def mean(eta: Array) -> Array:
            return inverse_link(eta + offset)

        node = Node(mean, own.value)
        return Quantity(
            node,
            error=lambda: Node(lambda m, e: slope(m) * e, node, own.error(None)),
            interval=lambda: Transformed(
                Estimate(own.value, own.interval(self.clusters)), mean, self.model.is_linear
            ),
        )

    def sigma(self) -> Quantity:
        units, refits = self.model.units, self.refits
        return Quantity(
            Node(lambda left, df: np.sqrt(left / df) / units, refits.fit().deviance, refits.freedom)
        )

    def sum_of_squares(self, hypothesis: Hypothesis | None) -> Quantity:
        """Of the tested columns, or of the residuals."""
        node = self._gain(self.refits, hypothesis) if hypothesis else self.refits.fit().deviance
        return Quantity(Node(np.divide, node, self.model.units**2))


def _t_or_infinity(value: Array, error: Array) -> Array:
    """For a test of a coefficient, where one that diverges must count as extreme."""
    return np.where(error == np.inf, value, value / error)


def _drop(before: Fit | Projection, after: Fit | Projection) -> Node:
    def drop(a: Array, b: Array, freedom_a: Array, freedom_b: Array) -> Array:
        return np.maximum(a - b, 0) * (freedom_a > freedom_b)

    return Node(drop, before.deviance, after.deviance, before.freedom, after.freedom)
