"""`aov(... + Error(id / A))`: each term is redrawn in the way that suits its stratum."""

from __future__ import annotations

from dataclasses import field

import numpy as np

from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.errors import listing
from permformula.language.spec import Step
from permformula.plan.layout import Layout
from permformula.plan.models import Fit
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement, by_rows
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.residuals import with_errors
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import FEW_UNITS, Flip, Permute, Sampler, WebbFlip
from permformula.schemes.units import Units
from permformula.statistics.regression.basis import Hypothesis
from permformula.statistics.regression.model import Regression
from permformula.statistics.regression.shuffled import Shuffled

FEWEST_FOR_SIGNS = 6  # with fewer units, no pattern of signs is as rare as 5%


@record
class Redrawing:
    sampler: Sampler
    words: str


@record
class Stratified(Arrangement):
    layout: Layout = field(kw_only=True)
    redrawings: list[Redrawing] = field(kw_only=True)  # for each stratum
    _models: dict[tuple[Fit, int], Regression] = field(default_factory=dict)
    _tested: dict[int, None] = field(default_factory=dict)  # the strata of the terms so far

    def model(self, fit: Fit, stratum: int) -> Regression:
        if (fit, stratum) not in self._models:
            y = fit.fitting.observations(fit.frame)[0] - fit.fitting.offset(fit.frame)
            self._models[fit, stratum] = self.layout.strata[stratum].regression(
                fit.design.matrix, y
            )
        return self._models[fit, stratum]

    def locate(self, fit: Fit, target: Target) -> tuple[int, Hypothesis]:
        """The innermost stratum in which the term adds anything: there it is best measured."""
        assert target.given is not None
        for stratum in reversed(range(len(self.layout.strata))):
            hypothesis = self.model(fit, stratum).basis.hypothesis(target.columns, target.given)
            if len(hypothesis.tested):
                self._tested[stratum] = None
                return stratum, hypothesis
        raise target.expr.error("Error() takes the grand mean out, so it cannot be tested.")

    @property
    def in_use(self) -> list[Redrawing]:
        return [self.redrawings[stratum] for stratum in sorted(self._tested)]


@record
class ShuffleStrata(Scheme):
    """Moves the residuals of the stratum's model without the term (Freedman and Lane, 1983)."""

    verb, noun, test_name, streams = "shuffle", "resamples", "permutation", 3
    is_random = makes_null = True

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        if step.name not in ("none", "shuffle"):
            raise step.call.error(
                "With Error(), each term is redrawn in the way that suits its stratum.",
                "Write anova(.) ~ aov(y ~ A + Error(id / A)) | shuffle(). For an interval, write "
                "coef(A) ~ lm(y ~ A | id) | flip(cluster=id) | confint().",
            )
        if extra := [arg for name, arg in step.args.items() if name not in ("n", "until")]:
            raise extra[0].error(
                "Error() already says how the rows belong together.", "Remove this."
            )
        count, exact = how_many(step, scope, can_list=True)
        if exact == "always":
            raise step.args["n"].error(
                "The strata of Error() have no one list of arrangements.", "Give a number: 100000."
            )
        return cls(step, statistic, count)

    def check(self) -> None:
        statistic = self.statistic
        model = statistic.fittings[0].model
        if model.family != "gaussian" or model.weights:
            raise (model.weights or model.call).error(
                "Error() is for aov(), with no family= or weights=.",
                "Leave Error() out, and give the subjects to cluster=.",
            )
        for measure in statistic.measures:
            is_f = measure.call.function in ("F", "anova") and not measure.robust
            if not is_f or len(statistic.fittings) > 1 or statistic.summaries:
                raise measure.call.error(
                    "With Error(), the statistic is a plain F() or anova().",
                    "For a coefficient, write coef(A) ~ lm(y ~ A | id) | flip(cluster=id).",
                )

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        layout = Layout(self.statistic.fittings[0], frame)
        signs = _signs(layout, 0, stream + 1)
        inside = [_inside(layout, at, signs, stream + 2) for at in range(1, len(layout.strata))]
        name, units = layout.label(layout.terms[0]), layout.cells(layout.terms[0])
        whole = by_rows(Permute(_units(layout.units), stream), units)
        return Stratified(
            frame,
            frame.take(layout.order),
            Sample(whole, np.zeros(frame.length, np.int8), 1, True, moves="y"),
            layout.order,
            others=tuple(own.sampler for own in inside),
            layout=layout,
            redrawings=[Redrawing(whole, f"are shuffled from one {name} to another"), *inside],
        )

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled:
        assert isinstance(arrangement, Stratified)
        if target.given is None:
            whole = fit.fitting.terms.label(target.terms[0])
            raise target.expr.error("With Error(), F() is of whole terms.", f"Write F({whole}).")
        stratum, hypothesis = arrangement.locate(fit, target)
        model = arrangement.model(fit, stratum)
        if len(target.terms) > 1 and len(hypothesis.tested) < len(target.hypothesis.tested):
            raise target.expr.error(
                f"{listing(map(fit.fitting.terms.label, target.terms))} lie in different strata, "
                "so they have no one F.",
                "Write anova(.) for an F of each.",
            )
        if model.freedom < 1:
            raise target.expr.too_little(
                f"In the stratum of {target.name}, nothing is left to measure its error.",
                "Each of its levels needs several units.",
            )
        return Shuffled(model, hypothesis, arrangement.redrawings[stratum].sampler, "freedman_lane")

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        shuffled = self.shuffled(fit, target, arrangement)
        draw, errors = draws[arrangement.samplers.index(shuffled.sampler)], shuffled.response
        return with_errors(arrangement, fit, draw.moved(errors)[0] - errors, shuffled.model)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        assert isinstance(arrangement, Stratified)
        ways = ", or ".join(dict.fromkeys(own.words for own in arrangement.in_use))
        return f"in the stratum of {words.right}, the residuals of the model without it {ways}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        assert isinstance(arrangement, Stratified)
        if not any(isinstance(own.sampler, WebbFlip) for own in arrangement.in_use):
            return []
        return [f"With under {FEWEST_FOR_SIGNS} units, Webb's weights give only rough p-values."]


def _units(count: int) -> Units:
    return Units(np.zeros(count, np.int8))


def _signs(layout: Layout, term: int, stream: int) -> Redrawing:
    """For the cells of one error term."""
    cells, name = layout.cells(layout.terms[term]), layout.label(layout.terms[term])
    if (count := int(cells[-1]) + 1) < FEWEST_FOR_SIGNS:
        sampler = WebbFlip(_units(count), stream, cells)
        return Redrawing(sampler, f"get a random sign and size (Webb's weights) for each {name}")
    return Redrawing(Flip(_units(count), stream, cells), f"get a random sign for each {name}")


def _inside(layout: Layout, stratum: int, outermost: Redrawing, stream: int) -> Redrawing:
    """Signs for whole units assume least. If they are few, the plots nested in them get signs."""
    *earlier, parent = layout.terms[:stratum]
    later = layout.terms[stratum : stratum + 1]
    is_nested = all(own <= parent for own in earlier) and all(parent <= own for own in later)
    if layout.units >= FEW_UNITS or not earlier or not is_nested or layout.has_slopes(parent):
        return outermost
    return _signs(layout, stratum - 1, stream)
