"""`shuffle()` of a model: each tested term, or the residuals without it, change rows."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.language.spec import Step
from permformula.language.syntax import Expr
from permformula.plan import options
from permformula.plan.models import Fit
from permformula.plan.schemes.arguments import factor_of, how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.residuals import (
    check_one_model,
    is_uneven,
    lined_up,
    note_on_panels,
    refuse_uneven,
    with_errors,
)
from permformula.plan.schemes.shuffle import Shuffle, with_replacement
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.shuffled import METHODS, MOVE_TERM, Shuffled

_MOVED = {
    "smith": "what is left of {term} after regressing it on the other terms is shuffled",
    "draper_stoneman": "{term} is shuffled",
    "freedman_lane": "the residuals of the model without {term} are shuffled",
    "ter_braak": "the residuals of the full model are shuffled",
    "manly": "{y} is shuffled",
}


@record
class ShuffleModel(Shuffle):
    """Each tested term in its own way; `statistics/regression/shuffled.py` lists the methods."""

    method: str = "smith"

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        step, written = with_replacement(step, scope), step.args.get("method")
        method = options.choice(written, scope, "method", METHODS) if written else "smith"
        counts = how_many(step, scope, can_list=not step.replace)
        return cls(step, in_blocks(statistic, step), *counts, method=method)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trades_clusters = bool(self.cluster)

    def check(self) -> None:
        check_one_model(self, needs_residuals=self.method not in (*MOVE_TERM, "manly"))

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        return self.dealt(
            frame, *self.statistic.grouping(frame), stream, "y", lined_up(self, frame)
        )

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled:
        model, sampler, clusters = fit.regression, arrangement.sampler, arrangement.clusters
        columns, between = model.basis.columns[target.hypothesis.columns], None
        if target.terms == [frozenset()]:
            raise target.expr.error(
                "A shuffle leaves the intercept as it is.", "Use flip() or resample() for it."
            )
        within = self.within if self.given is None else None
        if within and _constant_in(columns, fit.frame[within].values).all():
            raise within.expr.error(
                f"{target.name} is constant in each {within.label}, so shuffling inside them "
                "cannot test it.",
                f"For an effect between them, write shuffle(cluster={within.expr.text}).",
            )
        if (cluster := self.cluster) and clusters is not None:
            for term in target.terms:
                if not any(_constant_in(fit.columns[key].values.T, clusters).all() for key in term):
                    raise cluster.expr.error(
                        f"{fit.fitting.terms.label(term)} varies inside each {cluster.label}, so "
                        "whole clusters cannot trade it.",
                        f"For an effect inside them, write flip(cluster={cluster.expr.text}). If "
                        "whole histories of it were assigned by chance, add along= with the "
                        "column of times.",
                    )
            if self.method not in MOVE_TERM or not _constant_in(columns, clusters).all():
                refuse_uneven(self, sampler, f"flip(cluster={cluster.expr.text})")
            if is_uneven(sampler):
                between = model.basis.coordinates[_constant_in(model.basis.columns, clusters)]
        return Shuffled(model, target.hypothesis, sampler, self.method, between)

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        shuffled, (draw,), fitting = self.shuffled(fit, target, arrangement), draws, fit.fitting
        is_bare = len(fitting.with_response) == 1
        if self.method == "manly" and (is_bare or not fit.regression.is_linear):
            return arrangement.data.redrawn(
                moving=fitting.with_response, taken=arrangement.taken(draw)[0]
            )
        if self.method not in MOVE_TERM and self.statistic.has_distances:
            raise self.call.error(
                "The residuals of distances are no table.", "For tables, leave method= out."
            )
        if self.method not in MOVE_TERM:
            return with_errors(
                arrangement, fit, draw.moved(shuffled.response)[0] - shuffled.response
            )
        is_alone = (
            fitting.terms.intercept and not fitting.effects and len(target.hypothesis.nuisance) == 1
        )
        if (self.method == "draper_stoneman" or is_alone) and not fitting.weights:
            moving = [fitting.predictors[key] for term in target.terms for key in term]
            return arrangement.data.redrawn(moving=moving, taken=arrangement.taken(draw)[0])
        tested, roots = target.hypothesis.columns, fit.regression.basis.root_weights
        roots = np.ones(1) if roots is None else roots
        part = fit.design.matrix[tested] * roots @ shuffled.term.T @ shuffled.term
        columns = fit.design.matrix[tested] + (draw.moved(part)[0] - part) / roots
        changed: dict[Expr | str, Column] = {
            fit.design.names[j].strip("`"): numbers(own)
            for j, own in zip(tested, arrangement.in_table_order(columns), strict=True)
        }
        stale = [own for own in fitting.predictors.values() if own.expr.label in changed]
        return arrangement.data.changed(changed, stale)

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        return quantity

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        method = (
            "draper_stoneman" if self.method == "smith" and not words.is_adjusted else self.method
        )
        again = ", with replacement" if self.step.replace else ""
        return _MOVED[method].format(term=words.right, y=words.y) + self.restrictions + again

    def notes(self, arrangement: Arrangement) -> list[str]:
        if self.statistic.fittings[0].terms.intercept:
            return note_on_panels(self)
        return [
            "A shuffle keeps the mean, so with no intercept it can miss an effect; flip() does not."
        ]


def in_blocks(statistic: Statistic, step: Step) -> Statistic:
    blocks = factor_of(step.args.get("within"))
    return statistic.in_blocks(blocks) if blocks else statistic


def _constant_in(values: Array, sets: Array) -> Array:
    """For each row of values. The sets stand together."""
    same = sets[1:] == sets[:-1]
    return np.asarray((values[..., 1:][..., same] == values[..., :-1][..., same]).all(axis=-1))
