"""One analysis: a question on one frame, which gives some rows of the result.

It is plain data. The graph that the engine runs is worked out from it when first wanted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import field, replace

import numpy as np

from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.data.variables import Variable
from permformula.engine.graph import Node, as_observed
from permformula.errors import big
from permformula.inference import exact as exacts
from permformula.inference.exact import Exact
from permformula.inference.trial import Trial
from permformula.language.syntax import Expr, as_call, unbracketed
from permformula.plan import arithmetic, general
from permformula.plan.measures import Refitting
from permformula.plan.models import Fit, Fitting
from permformula.plan.question import Question
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.statistic import Measure
from permformula.plan.summaries import Summary
from permformula.plan.terms import Target
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.listing import log_arrangements
from permformula.schemes.samplers import Sampler
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs

FEW_ARRANGEMENTS = 100_000


@record
class Place:
    """Where an analysis stands among the others: names, and then positions."""

    level: str = ""  # of by()
    pair: str = ""
    by: int = 0
    pair_number: int = 0


@record
class Analysis:
    question: Question
    frame: Frame
    place: Place
    stream: int  # of random numbers
    problem: str = ""  # why there is too little data for it
    shift: float | None = None  # the null value, where it is taken out of the data
    item: int | None = None  # the one coefficient that is wanted, of several
    inner: Mapping[Expr, Analysis] = field(default_factory=dict)  # a course line's other calls

    @cached_property
    def redone(self) -> list[Variable]:
        """If there are any, the resamples take the general path."""
        return self.question.scheme.redone(self.frame)

    @cached_property
    def arrangement(self) -> Arrangement:
        scheme = self.question.scheme
        if self.redone:
            return general.arranged(self.frame, self.redone, scheme, self.stream)
        return scheme.arrange(self.frame, self.stream, self.shift or 0.0)

    @property
    def sampler(self) -> Sampler:
        return self.arrangement.sampler

    @cached_property
    def _stacked(self) -> Node | None:
        if not self.redone:
            return None
        return general.stacks(self.frame, self.arrangement, self.redone, self.question.scheme)

    @cached_property
    def _refittings(self) -> dict[Fitting, Refitting]:
        question, arrangement = self.question, self.arrangement
        is_own = arrangement.data.rows is self.frame.rows
        frame = arrangement.frame if is_own else self.frame
        return {
            own: Refitting(
                Fit(own, frame, needs_columns=bool(self.redone)),
                question.scheme,
                arrangement,
                self._stacked,
                is_strict=question.spec.infers and not question.spec.presentation,
            )
            for own in question.statistic.fittings
        }

    def refitting(self, measure: Measure) -> Refitting:
        return self._refittings[measure.fitting].for_measure(measure)

    @cached_property
    def targets(self) -> list[Target]:
        """What the statistic points at in its models."""
        measures = self.question.statistic.measures
        return [
            target for measure in measures for target in self.refitting(measure).targets(measure)
        ]

    def inputs(self, summary: Summary) -> Inputs:
        statistic = self.question.statistic
        if self.redone:
            return general.inputs(summary, statistic, self.frame)
        return statistic.inputs(summary, self.arrangement.frame, self.arrangement.sample)

    @cached_property
    def measured(self) -> Quantity:
        """The statistic, before the scheme says where its null distribution lies."""
        statistic = self.question.statistic
        stated = self.question.scheme.stated(self.arrangement, self.shift)
        leaves: dict[Expr, Quantity] = {expr: own.as_part() for expr, own in self.inner.items()}
        for own in statistic.summaries:
            if self._stacked:
                leaves[own.call] = general.summarised(
                    own, statistic, self.frame, self._stacked, stated
                )
            else:
                leaves[own.call] = own.quantity(self.arrangement.frame, self.inputs(own), stated)
        for measure in statistic.measures:
            leaves[measure.call] = self.refitting(measure).quantity(measure, self.shift, self.item)
        quantity = arithmetic.compared(arithmetic.build(statistic.expr, leaves, self.frame.scope))
        is_t_test = self.question.spec.infers and as_call(unbracketed(statistic.expr), "t")
        if is_t_test and statistic.groups and len(quantity.items) > 1:
            raise statistic.expr.error(
                f"t() compares two groups, but there are {statistic.grouping(self.frame)[1]}.",
                "For any difference among them write F(y) ~ g; for each pair, pairwise(t(y)) ~ g.",
            )
        return quantity

    def as_part(self) -> Quantity:
        """As a number in another analysis: drawn on its own, or else a constant."""
        quantity = replace(self.trial.quantity, per="item", error=None)
        return quantity if self.question.scheme.is_random else arithmetic.fixed(quantity)

    def trial_of(self, quantity: Quantity) -> Trial:
        question, scheme = self.question, self.question.scheme
        quantity = scheme.centred(quantity, self.arrangement, self.shift or 0.0)
        if quantity.is_linear and scheme.is_restricted and not question.statistic.measures:
            quantity = replace(quantity, spread=None)  # the rows' spread no longer tells the null's
        trial = Trial(quantity, self.sampler, scheme.resamples)
        if not question.test or scheme.makes_null:
            return trial
        quantity, null = scheme.null_node(trial, question.null, question.spec.steps["test"].call)
        return Trial(quantity, self.sampler, scheme.resamples, null)

    @cached_property
    def on_cases(self) -> Trial | None:
        """The same statistic with whole rows left out, where the scheme redraws residuals."""
        if not (scheme := self.question.scheme.on_cases()):
            return None
        return replace(self, question=replace(self.question, scheme=scheme, test=None)).trial

    @cached_property
    def trial(self) -> Trial:
        if not self.on_cases:
            return self.trial_of(self.measured)
        value = as_observed(self.on_cases.quantity.node)[0]
        return self.trial_of(replace(self.measured, value=value))

    @property
    def wants_exact(self) -> bool:
        wanted = self.question.scheme.exact
        return wanted == "always" or (
            wanted == "if few"
            and log_arrangements(self.sampler) <= math.log10(FEW_ARRANGEMENTS) + 1e-9
        )

    @cached_property
    def exact(self) -> Exact | None:
        """The quickest method that can finish."""
        if not self.wants_exact:
            return None
        trial, every, scheme = self.trial, exacts.listed(self.sampler), self.question.scheme
        if every and (len(trial.observed) > 1 or every.count * len(self.sampler.units) < 100_000):
            return every
        found = exacts.by_tables(trial) or exacts.by_one_sum(trial) or every
        if found or scheme.exact == "if few":
            return found
        raise scheme.call.error(
            f"There are {big(exacts.outcomes(self.sampler))} arrangements: too many to go through, "
            "and this statistic has no shortcut on this data.",
            "Write 100000 in place of all: that p-value is within about 0.003 of the exact one.",
        )

    def resampled(self, draw_of: Callable[[Sampler], Draw]) -> Frame:
        """One resample, as a table. With several hypotheses about a model, that of the first."""
        statistic = self.question.statistic
        scheme = self.question.scheme
        arrangement = self.arrangement
        draws = map(draw_of, arrangement.samplers)
        if not statistic.measures:
            return scheme.apply(arrangement, *draws)
        fit = self.refitting(statistic.measures[0]).fit
        target = self.targets[0] if self.targets else fit.targets.whole(scheme.call)
        if self.shift:
            fit = replace(fit, shift=(target.hypothesis.columns[0], self.shift))
        return scheme.apply_to_model(arrangement, fit, target, *draws)

    @cached_property
    def columns(self) -> Array:
        """Which of the statistic's responses it has."""
        if self.frame.columns is None:
            return np.arange(len(self.question.statistic.names))
        return self.frame.columns

    @cached_property
    def items(self) -> tuple[str, ...]:
        """The names of each response's rows; empty where there is nothing to tell apart."""
        statistic, pair = self.question.statistic, self.place.pair
        items: tuple[str, ...] = ("",)
        if not self.problem:
            quantity = self.trial.quantity
            if statistic.measures:
                is_named = bool(statistic.lone and not statistic.several)
            else:
                is_named = quantity.per == "item" and not pair
            items = quantity.items if is_named or len(quantity.items) > 1 else items
        return tuple(": ".join(filter(None, (pair, item))) for item in items) if pair else items

    @property
    def gaps(self) -> Array:
        """For each response, the rows of the frame that it lacks."""
        present = None if self.problem else self.arrangement.sample.present
        return np.zeros(len(self.columns), np.int64) if present is None else (~present).sum(axis=1)

    @property
    def size(self) -> int:
        """Its rows in the result."""
        return len(self.columns) * len(self.items)

    @property
    def terms(self) -> list[str]:
        names = self.question.statistic.names
        return [
            ": ".join(filter(None, (self.place.level, names[column], item)))
            for column in self.columns.tolist()
            for item in self.items
        ]
