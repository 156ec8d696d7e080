"""The course form's `resample(D)` and `sample(D, size)`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.engine.graph import evaluate
from permformula.engine.runner import Engine
from permformula.errors import counted
from permformula.inference import intervals
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial
from permformula.language.spec import Step
from permformula.language.syntax import Expr
from permformula.plan import options
from permformula.plan.schemes import collapsing
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement, varies_inside
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.bootstrap import Bootstrap
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.samplers import Sampler
from permformula.schemes.tables import Multinomial
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity


@record
class DrawRows(Bootstrap):
    """mosaic's `resample(D)` and `sample(D, size)`. Each row takes its group along."""

    again: bool = True  # with replacement
    size: int | None = None
    shares: tuple[float, ...] = ()
    parts_held: tuple[Expr, ...] = ()  # where one column is drawn: it, and what stands beside it

    usual_interval = "percentile"

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> DrawRows:
        size, shares = step.args.get("size"), step.args.get("p")
        return cls(
            step,
            statistic,
            *how_many(step, scope, can_list=False),
            again=step.replace,
            size=options.whole(size, scope, "size", limits.EXPANDED_ROWS) if size else None,
            shares=options.numbers(shares, scope, "prob") if shares else (),
        )

    def __post_init__(self) -> None:
        self.is_simulation = not self.again or bool(self.size or self.shares)
        self.is_observed = not self.shares
        if self.is_simulation:
            self.title, self.draws_are = "Sampling distribution", ""
        if not self.again:
            self.verb, self.noun = "sample", "samples"

    def check(self) -> None:
        is_of_sums = not self.statistic.measures and all(
            own.is_built_in and not own.is_quantile for own in self.statistic.summaries
        )
        if self.shares and not is_of_sums:
            raise self.call.error(
                "With prob=, the statistic must be built from sums.",
                "Use mean, sd, sum, prop or tally.",
            )

    def needs_cases(self) -> bool:
        return super().needs_cases() or not self.again or bool(self.shares)

    def groups_ride(self, frame: Frame, labels: Array) -> bool:
        return not (self.again and self.within) or bool(varies_inside(labels, frame[self.within]))

    def collapsed(self, frame: Frame, stream: int, rides: bool) -> Arrangement | None:
        return collapsing.resampled(frame, self.statistic, stream, rides, self.size)

    def sampler(self, units: Units, stream: int, in_order: bool) -> Sampler:
        if self.size and units.strata is not None:
            raise self.call.error("A size cannot be combined with groups=.")
        if not self.again and (self.size or 0) > len(units):
            raise self.call.error(
                f"{self.size:,} rows cannot be drawn from {len(units):,} without replacement."
            )
        if not self.again:
            return samplers.Subsample(units, stream, self.size or len(units))
        if not self.shares:
            return samplers.replacing(units, stream, in_order, self.size)
        if len(self.shares) != len(units) or min(self.shares) < 0 or not any(self.shares):
            raise self.step.args["p"].error(
                f"prob= needs a share, 0 or more, for each of {counted(len(units), 'value')}."
            )
        return Multinomial(units, stream, np.array([self.shares]), self.size)

    def held(self) -> list[Expr]:
        return [*Scheme.held(self), *self.parts_held]

    def redone(self, frame: Frame) -> list[Variable]:
        found = super().redone(frame)
        if found and self.shares:
            raise found[0].expr.error(
                "With prob=, this cannot be worked out again in each resample.",
                "Compute the column first.",
            )
        return found

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        return quantity if self.is_observed else expected(quantity)

    def estimated(
        self, trial: Trial, wanted: IntervalOptions, engine: Engine, cases: Trial | None
    ) -> intervals.Estimated:
        """A sampling distribution has no observed value, so limits lie about the draws' mean."""
        found = super().estimated(trial, wanted, engine, cases)
        if not self.is_simulation or wanted.method not in ("se", "basic"):
            return found
        shift = found.bias * (1 if wanted.method == "se" else 2)
        return replace(found, low=found.low + shift, high=found.high + shift)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        count = f"{self.size:,} " if self.size else ""
        if self.again:
            return count + super().describe(words, arrangement)
        return f"{count}rows are drawn without replacement{self.restrictions}"


def expected(quantity: Quantity) -> Quantity:
    """Draws that are still to come have no observed value, only an expected one."""
    return replace(quantity, value=evaluate(quantity.node, lambda sampler: sampler.averaged())[0])
