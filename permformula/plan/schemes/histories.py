"""`shuffle(cluster=id, along=year)`: units trade whole histories of a treatment."""

from __future__ import annotations

import numpy as np

from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Factor, Variable
from permformula.errors import listing
from permformula.language.spec import Step
from permformula.plan.models import Fit
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.terms import ShuffleModel, in_blocks
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.statistics.regression.shuffled import Shuffled


@record
class ShuffleHistories(ShuffleModel):
    """The term moves as it is, time for time (Athey and Imbens, 2022)."""

    takes = ("along",)

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        along = step.args["along"]
        if "cluster" not in step.args:
            raise along.error(
                "along= lines up the rows of whole units, so it needs cluster=.",
                f"Write shuffle(cluster=id, along={along.text}).",
            )
        if extra := step.args.get("method") or step.args.get("replace"):
            raise extra.error("With along=, the term is shuffled as it is.", "Remove this.")
        return cls(
            step, in_blocks(statistic, step), *how_many(step, scope, True), method="draper_stoneman"
        )

    @cached_property
    def along(self) -> Factor:
        return Factor((self.step.args["along"],))

    @property
    def variables(self) -> list[Variable]:
        return [*super().variables, self.along]

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        assert self.cluster
        units, times = frame[self.cluster].without_unused(), frame[self.along].without_unused()
        cells = np.sort(units.values.astype(np.int64) * len(times.levels) + times.values)
        cells = np.append(cells, len(units.levels) * len(times.levels))
        if len(wrong := np.flatnonzero(cells != np.arange(len(cells)))):
            is_twice = cells[wrong[0]] < wrong[0]
            unit, time = divmod(int(min(cells[wrong[0]], wrong[0])), len(times.levels))
            raise self.along.expr.too_little(
                f"{self.cluster.label} {units.levels[unit]} has "
                f"{'several rows' if is_twice else 'no complete row'} for {self.along.label} "
                f"{times.levels[time]}, so the histories cannot be traded time for time.",
                f"Write flip(cluster={self.cluster.expr.text}), which needs no complete panel.",
            )
        return self.dealt(frame, *self.statistic.grouping(frame), stream, "y", [times.values])

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled:
        assert self.cluster
        terms, spans, model = fit.fitting.terms, fit.design.spans, fit.regression
        moving, instead = set().union(*target.terms), f"flip(cluster={self.cluster.expr.text})"
        whole = [term for term in terms.terms if term & moving]
        if not moving:
            raise target.expr.error("A shuffle leaves the intercept as it is.", f"Write {instead}.")
        if sum(len(spans[term]) for term in whole) > len(target.columns):
            joint = " + ".join(map(terms.label, whole))
            raise target.expr.error(
                f"A whole history moves all of {listing(map(terms.label, whole))}, so it cannot "
                f"test {target.name} alone.",
                f"Write {'F' if model.is_linear else 'deviance'}({joint}), or {instead}.",
            )
        sampler = arrangement.sampler
        return Shuffled(model, target.hypothesis, sampler, self.method, weights_stay=True)

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        moving = [fit.fitting.predictors[key] for term in target.terms for key in term]
        return arrangement.data.redrawn(moving=moving, taken=arrangement.taken(draws[0])[0])

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        assert self.cluster
        inside = f", within each {self.within.label}" if self.within else ""
        return (
            f"each {self.cluster.label} takes another's whole history of {words.right}, "
            f"{self.along.label} for {self.along.label}{inside}"
        )
