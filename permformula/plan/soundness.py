"""Refusing an inference about a model that its data cannot support."""

from __future__ import annotations

import numpy as np

from permformula.data.variables import Variable
from permformula.errors import listing
from permformula.plan.models import Fit
from permformula.plan.schemes.base import Scheme
from permformula.plan.terms import Target
from permformula.statistics.regression.measures import Measures
from permformula.statistics.regression.robust import Sandwich

SMALL_LEVEL = 50  # trials; a logistic coefficient is too large by about one part in a level's size


def check_finite(targets: list[Target], measures: Measures) -> None:
    """Beside others that are finite, a diverging coefficient spoils only its own row."""
    if measures.model.is_linear or not measures.model.is_separated:
        return
    if not any(np.isfinite(measures.observed(own.hypothesis, False)[0]).any() for own in targets):
        raise targets[0].expr.too_little(
            f"The coefficient of {listing(own.name for own in targets)} is infinite: the terms "
            "separate the outcomes perfectly, so the fit does not converge.",
            f"The likelihood ratio is still a sound test: write deviance({targets[0].expr.text}). "
            "For an interval, compare shares, as in prop(won) ~ g | resample().",
        )


def small_levels(fit: Fit, targets: list[Target]) -> Variable | None:
    """One that could bias a logistic fit by half a standard error (Neyman and Scott, 1948)."""
    fitting, model = fit.fitting, fit.regression
    if model.family != "binomial":
        return None
    tested = {key for target in targets for term in target.terms for key in term}
    others = [own for key, own in fitting.predictors.items() if key not in tested]
    trials = float(model.prior.sum())
    most = 1 + max(trials / SMALL_LEVEL, trials**0.5)
    return next((v for v in (*fitting.effects, *others) if len(fit.frame[v].levels) > most), None)


def check_level_sizes(fit: Fit, target: Target) -> None:
    if factor := small_levels(fit, [target]):
        raise factor.expr.too_little(
            f"With an effect for each of {len(fit.frame[factor].levels):,} small sets of "
            f"{factor.expr.label}, a logistic coefficient comes out too large: for pairs, twice "
            "too large.",
            f"Test it by deviance({target.expr.text}), or estimate a difference of shares by lm() "
            "with the same terms.",
        )


def check_robust(target: Target, measures: Measures, scheme: Scheme, sandwich: Sandwich) -> None:
    """An error from the spread between rows or clusters needs several that bear on the term."""
    basis, cluster = measures.model.basis, scheme.cluster
    unit, tested = cluster.label if cluster else "row", target.hypothesis.tested @ basis.rows
    if sandwich.clusters and sandwich.clusters.count <= len(tested):
        raise target.expr.too_little(
            f"{target.name} has {len(tested):,} degrees of freedom, and there are only "
            f"{sandwich.clusters.count:,} clusters to measure its error."
        )
    if scheme.trades_clusters and not sandwich.is_jackknife:
        return  # the shuffle itself is sound, whatever the statistic
    if np.isnan(Sandwich(sandwich.clusters).weights(tested, basis.span, 1)).any():
        fix = "Leave robust= out."
        if cluster and not scheme.trades_clusters:
            fix = (
                f"If that one was chosen by chance, write shuffle(cluster={cluster.expr.text}); "
                "in a panel, add along= with the column of times."
            )
        raise target.expr.too_little(
            f"{target.name} rests on a single {unit}, as when only one is treated, so the spread "
            "between them cannot measure its error.",
            fix,
        )
