"""The tests that are shown beside ours: the textbook's, and Welch's on the same shuffles."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.inference.trial import Trial
from permformula.plan.analysis import Analysis
from permformula.plan.schemes.simulate import Simulation
from permformula.plan.soundness import small_levels
from permformula.statistics import blocked, comparisons
from permformula.statistics.classical import binomial_tails


def classical_test(analysis: Analysis) -> tuple[str, Array] | None:
    """Its name, and its p-values for greater and less. t, F and the like bring their own."""
    question, quantity = analysis.question, analysis.trial.quantity
    statistic, scheme, null = question.statistic, question.scheme, question.null or 0.0
    if any(small_levels(analysis.refitting(own).fit, []) for own in statistic.measures):
        return None  # the textbook's approximation fails
    if scheme.cluster and statistic.measures:
        is_robust = all(analysis.refitting(own).robust(own) for own in statistic.measures)
        is_sound = is_robust and not scheme.trades_clusters  # which allows one treated cluster
        return quantity.classical() if is_sound and quantity.classical else None
    if scheme.cluster or (scheme.is_restricted and not (statistic.measures and scheme.within)):
        return None  # it would ask another question
    if analysis.redone and scheme.makes_null and not statistic.measures:
        return None  # some column is drawn inside an expression
    is_about_means = statistic.is_just("mean") and not statistic.is_ranked
    if null and not scheme.makes_null and analysis.shift is None and not is_about_means:
        return None  # it would test 0
    if not statistic.is_just("mean", "prop"):
        return quantity.classical() if quantity.classical else None
    if isinstance(found := analysis.arrangement, Simulation):
        counts = analysis.sampler.units.cases
        return "exact binomial test", binomial_tails(counts[1], counts.sum(), found.shares[1])
    inputs = analysis.inputs(statistic.summaries[0])
    cases = analysis.frame.cases
    is_share = statistic.is_just("prop")
    groups = inputs.sample.groups
    if len(quantity.items) > 1 or (is_share and (groups == 1 or null)):
        return None
    if is_share:
        name = "chi-square test" if groups > 2 else "z test, with no continuity correction"
        return name, comparisons.score_tails(inputs, cases, cases)
    if groups > 1 and statistic.is_ranked:
        if any(len(call.children) > 1 for call in statistic.variables[0].scores.values()):
            return None  # these tests rank all the rows together, not within= sets of them
        name = "Kruskal-Wallis test" if groups > 2 else "Wilcoxon z test"
        return name, comparisons.score_tails(inputs, cases, cases - 1)
    is_taken_out = scheme.makes_null and groups > 1
    if groups > 2:
        own = comparisons.f(inputs)
    else:
        own = comparisons.t(inputs, mu=0 if is_taken_out else null)
    assert own.classical
    return own.classical()


def welch_test(analysis: Analysis) -> Trial | None:
    """A plain difference of means misleads where sizes and spreads both differ."""
    statistic, sizes = analysis.question.statistic, analysis.sampler.units.sizes
    if analysis.gaps.any():
        sizes = np.asarray(analysis.arrangement.sample.sizes)[0]
    is_uneven = len(sizes) == 2 and np.any(sizes[0] != sizes[1]) and sizes.min() > 1
    is_of_means = statistic.is_just("mean") and not statistic.is_ranked
    if not (is_uneven and is_of_means and analysis.question.scheme.makes_null):
        return None
    inputs = analysis.inputs(statistic.summaries[0])
    return analysis.trial_of(
        blocked.t(inputs, inputs.blocks) if inputs.blocks else comparisons.t(inputs)
    )
