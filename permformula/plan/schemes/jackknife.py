"""`jackknife()`: the bootstrap's rows, each left out in turn."""

from __future__ import annotations

from permformula.confidence.method import NoIntervalError
from permformula.data.frame import Frame
from permformula.engine.runner import Engine
from permformula.inference import intervals
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial
from permformula.language.syntax import Expr
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.bootstrap import (
    Bootstrap,
)
from permformula.plan.schemes.words import Words
from permformula.records import record
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.samplers import Sampler


@record
class Jackknife(Bootstrap):
    """Each row or cluster is left out in turn (Quenouille, 1949; Tukey, 1958)."""

    verb, title, is_random, draws_are = "jackknife", "Jackknife", False, ""

    def collapsed(self, frame: Frame, stream: int, rides: bool) -> Arrangement | None:
        return None if frame.counts is None else super().collapsed(frame, stream, rides)

    def check_method(self, wanted: IntervalOptions, place: Expr) -> None:
        if wanted.method not in ("auto", "se"):
            raise place.error(
                'The jackknife gives a standard error, so the only method to name is "se".',
                "Remove method=, or use resample().",
            )

    def listing(self, sampler: Sampler) -> LeaveOneOut:
        return LeaveOneOut(sampler)

    def estimated(
        self, trial: Trial, wanted: IntervalOptions, engine: Engine, cases: Trial | None
    ) -> intervals.Estimated:
        is_rough = any(own.is_quantile for own in self.statistic.summaries)
        if is_rough and wanted.method == "auto" and trial.quantity.estimate().method.leaves_out:
            raise NoIntervalError(
                "The jackknife's standard error of a quantile is too unreliable for an interval.",
                "Use resample().",
            )
        return intervals.jackknife(trial, wanted, engine)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        return f"each {self.unit} is left out in turn"

    def notes(self, arrangement: Arrangement) -> list[str]:
        if any(own.sorts for own in self.statistic.summaries):
            return ["The jackknife's standard error of a quantile is unreliable; use resample()."]
        return []
