"""Null values other than "no effect", and the intervals that come from trying them all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import as_observed
from permformula.inference.exact import Exact
from permformula.inference.trial import Trial
from permformula.plan.analysis import Analysis
from permformula.plan.schemes.shuffle import unranked
from permformula.plan.statistic import Statistic
from permformula.records import record


def at_null(analysis: Analysis) -> Analysis:
    """With the null value taken out of the data, where the test needs that."""
    question, null = analysis.question, analysis.question.null
    if null is None:
        return analysis
    quantity = analysis.measured
    if not question.scheme.makes_null and not quantity.pivot:
        return analysis  # its bootstrap distribution is moved instead
    if question.scheme.makes_null or question.statistic.measures:
        if np.all(null == (0 if quantity.neutral is None else quantity.neutral)):
            return analysis
        _check_shiftable(analysis)
    return replace(analysis, shift=null)


def _check_shiftable(analysis: Analysis) -> None:
    statistic = analysis.question.statistic
    scheme = analysis.question.scheme
    quantity = analysis.measured
    if statistic.measures:
        if not statistic.is_just("t", "coef"):
            raise statistic.expr.error(
                "An interval from a shuffle, or a null value other than 0, is for a coefficient.",
                "Write coef(x), or use resample() for an interval.",
            )
        return
    is_shift = (quantity.is_location or quantity.effect) and len(quantity.items) == 1
    is_rank_sum = (
        statistic.is_ranked
        and len(statistic.names) == 1
        and statistic.grouping(analysis.frame)[1] == 2
    )
    if scheme.can_shift and is_shift and not statistic.right and not _is_centre(statistic):
        raise statistic.expr.error(
            f"{scheme.verb}() mirrors the values about a centre, so it has no interval or other "
            "null value for any other point.",
            "Write mean or median; for this statistic, use resample().",
        )
    if not (is_shift and scheme.can_shift) or (
        "rank" in statistic.expr.functions and not is_rank_sum
    ):
        raise statistic.expr.error(
            f"After {scheme.verb}(), an interval or another null value needs a shift: a mean, a "
            "median or a slope, or a difference of two groups in one.",
            "For any other statistic, use resample().",
        )


def _is_centre(statistic: Statistic) -> bool:
    own = statistic.summaries[0]
    return own.call.function in ("mean", "median", "t") or own.options.get("probs") == (0.5,)


@record
class Inversion:
    analysis: Analysis
    estimates: Array
    scales: Array  # guesses at half the intervals' widths
    are_guesses: bool  # the estimates must be found from the test itself

    @property
    def is_smooth(self) -> bool:
        """In the shift. Ranks move by steps, and a median has corners just where resamples tie."""
        statistic, quantity = self.analysis.question.statistic, self.analysis.trial.quantity
        if statistic.measures:  # under random signs, a resample's t may turn back
            return self.analysis.question.scheme.permutes
        return bool(quantity.is_linear or quantity.effect) and not statistic.is_ranked

    def shifted(self, row: int, shift: float) -> tuple[Trial, Exact | None]:
        analysis = replace(self.analysis, shift=shift, item=row)
        return analysis.trial, analysis.exact


def inversion(analysis: Analysis) -> Inversion:
    plain = replace(analysis, shift=None) if analysis.shift else analysis
    _check_shiftable(plain)
    statistic, frame, quantity = plain.question.statistic, plain.frame, plain.trial.quantity
    if statistic.measures:
        measures = plain.refitting(statistic.measures[0]).measures()
        each = [measures.observed(target.hypothesis, robust=False) for target in plain.targets]
        estimates, errors = np.hstack([np.vstack(own) for own in each])
        scales = np.where(errors > 0, 2.5 * errors, 1e-9 * (1 + np.abs(estimates)))
        return Inversion(plain, estimates, scales, are_guesses=quantity.neutral is None)
    y, x = unranked(frame, statistic), frame[statistic.x].floats.std() if statistic.x else 1
    y = np.append(y[np.isfinite(y)], [] if np.isfinite(y).any() else 0.0)  # ranks may hold Inf
    scale = 3 * (y.std() or abs(y[0]) or 1) / (x or 1) / frame.cases**0.5
    estimate = 0.0 if statistic.is_ranked else as_observed((quantity.effect or quantity).node)
    is_uneven = quantity.neutral is None and bool(plain.question.scheme.within)
    return Inversion(plain, np.ravel(estimate), np.array([scale]), statistic.is_ranked or is_uneven)
