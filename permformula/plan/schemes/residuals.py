"""The schemes that redraw one part of a model, a term or the residuals, and leave the rest."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.engine.graph import Node, evaluate
from permformula.language.spec import Step
from permformula.plan import options
from permformula.plan.models import Fit
from permformula.plan.schemes.base import (
    Arrangement,
    Scheme,
    Words,
    by_rows,
    factor_of,
    how_many,
    wants_webb,
)
from permformula.plan.schemes.bootstrap import Bootstrap, Jackknife
from permformula.plan.schemes.flip import Flip
from permformula.plan.schemes.shuffle import Shuffle, refuse_replacing_in_blocks
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample, moved
from permformula.schemes.samplers import FEW_UNITS, RowsOf, Sampler, Units
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits, Regression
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
        again = options.like(False, step.args.get("replace"), scope, "replace")
        method = (
            options.choice(step.args["method"], scope, "method", METHODS)
            if "method" in step.args
            else "smith"
        )
        refuse_replacing_in_blocks(again, step.args.get("within"))
        return cls(
            replace(step, replace=again),
            in_blocks(statistic, step),
            *how_many(step, scope, can_list=not again),
            method=method,
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trades_clusters = bool(self.cluster)

    def check(self) -> None:
        check_one_model(self, needs_residuals=self.method not in (*MOVE_TERM, "manly"))

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        return self.dealt(
            frame, *self.statistic.grouping(frame), stream, "y", _lined_up(self, frame)
        )

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled:
        model, sampler, clusters = fit.regression, arrangement.sample.sampler, arrangement.clusters
        columns, between = model.basis.columns[target.hypothesis.columns], None
        if target.terms == [frozenset()]:
            raise target.expr.error(
                "A shuffle leaves the intercept as it is.", "Use flip() or resample() for it."
            )
        if (
            (within := self.within)
            and self.given is None
            and _constant_in(columns, fit.frame[within].values).all()
        ):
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
                _refuse_uneven(self, sampler, f"flip(cluster={cluster.expr.text})")
            if _is_uneven(sampler):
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
        columns = (fit.design.matrix[tested] + (draw.moved(part)[0] - part) / roots)[
            :, arrangement.rows.argsort()
        ]
        changed = {
            fit.design.names[j].strip("`"): numbers(own)
            for j, own in zip(tested, columns, strict=True)
        }
        stale = [own for own in fitting.predictors.values() if own.expr.label in changed]
        return arrangement.data.changed(dict(changed.items()), stale)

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
            return _on_panels(self)
        return [
            "A shuffle keeps the mean, so with no intercept it can miss an effect; flip() does not."
        ]


@record
class FlipResiduals(Flip):
    """Random signs for the residuals of the model without the tested term."""

    is_webb: bool = False

    takes = ("weights",)

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        return cls(step, statistic, *how_many(step, scope, True), is_webb=wants_webb(step, scope))

    def check(self) -> None:
        check_one_model(self)

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        return _signed(self, frame, stream, self.is_webb)

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled:
        return Shuffled(
            fit.regression, target.hypothesis, arrangement.sample.sampler, "freedman_lane"
        )

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        errors = self.shuffled(fit, target, arrangement).response
        return with_errors(arrangement, fit, draws[0].moved(errors)[0] - errors)

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        return quantity

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        how = _multipliers(self.is_webb)
        return f"the residuals of the model without {words.right} get {how}{self.restrictions}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        notes, clusters = (
            _on_panels(self) + _on_few_clusters(arrangement, self.is_webb),
            arrangement.clusters,
        )
        measures = self.statistic.measures
        is_plain = any(own.call.function != "coef" and own.robust is None for own in measures)
        if is_plain and clusters is not None and np.ptp(np.bincount(clusters)):
            notes.append("With clusters of different sizes, robust=TRUE holds the level better.")
        return notes


@record
class ResidualBootstrap(Bootstrap):
    """The predictors stay, and the centred residuals are drawn (Freedman, 1981)."""

    def check(self) -> None:
        check_one_model(self)

    def redone(self, frame: Frame) -> list[Variable]:
        return []

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        labels, order, clusters = np.zeros(frame.length, np.int8), None, None
        if self.given is not None:
            sampler = self.as_given(samplers.Replace(Units(labels)), frame)
        else:
            order, clusters, units = self.units(frame, labels, 1, _lined_up(self, frame))
            sampler = by_rows(self.sampler(units, stream, in_order=True), clusters)
            self.check_varies(units, 1)
            _refuse_uneven(self, sampler, 'method="wild" or method="cases"')
        return Arrangement(
            frame, frame.take(order), Sample(sampler, labels, 1, False, moves="y"), order, clusters
        )

    def errors(self, residuals: Array, arrangement: Arrangement) -> Node:
        sampler = arrangement.sample.sampler
        # Residuals that do not average 0 would push every refit the same way.
        return moved(sampler, residuals - sampler.averaged().moved(residuals)[0])

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        model = fit.regression
        errors = self.errors(model.residuals, arrangement)
        return Refits(model, y=Node(np.add, errors, model.y - model.residuals, roundings=0))

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        drawn, residuals = (
            dict(zip(arrangement.samplers, draws, strict=True)),
            fit.regression.residuals,
        )
        errors = evaluate(self.errors(residuals, arrangement), drawn.__getitem__)[0]
        return with_errors(arrangement, fit, errors - residuals)

    def on_cases(self) -> Scheme | None:
        return _OnCases(self.step, self.statistic)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        return f"residuals are drawn with replacement and added to the fit{self.restrictions}"


@record
class _OnCases(Jackknife):
    """With the variables as the residual bootstrap holds them."""

    def redone(self, frame: Frame) -> list[Variable]:
        return []


@record
class WildBootstrap(ResidualBootstrap):
    """Each residual stays in its row, and gets a random sign (Wu, 1986; Liu, 1988)."""

    is_webb: bool = False
    needs_jackknife: bool = True  # for the interval; a coefficient's default has its own errors

    takes = ("weights",)

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        return cls(step, statistic, *how_many(step, scope, False), is_webb=wants_webb(step, scope))

    def check(self) -> None:
        super().check()
        if extra := self.step.args.get("block") or self.step.args.get("within"):
            raise extra.error(
                "The wild bootstrap leaves each residual in its own row.",
                "Remove this, or use cluster=.",
            )

    def for_defaults(self) -> Scheme:
        self.refuse_f()
        return replace(self, needs_jackknife=not self.statistic.is_just("coef", "t"))

    def on_cases(self) -> Scheme | None:
        return super().on_cases() if self.needs_jackknife else None

    def unfit_draws(self, draws: Array) -> str:
        return Flip(self.step, self.statistic).unfit_draws(draws)

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        return _signed(self, frame, stream, self.is_webb)

    def errors(self, residuals: Array, arrangement: Arrangement) -> Node:
        return moved(arrangement.sample.sampler, residuals)

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        signs = arrangement.sample.sampler if self.given is None else None
        return replace(super().refits(fit, arrangement), signs=signs)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        how = _multipliers(self.is_webb)
        return f"the residuals get {how} and are added to the fitted values{self.restrictions}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        return _on_few_clusters(arrangement, self.is_webb)


@record
class Relm(ResidualBootstrap):
    """mosaic's `relm()`, which also gives the drawn residuals random signs."""

    streams, usual_interval = 2, "percentile"

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        found = super().arrange(frame, stream)
        return replace(found, others=(samplers.Flip(found.sample.sampler.units, stream + 1),))

    def errors(self, residuals: Array, arrangement: Arrangement) -> Node:
        rows, signs = arrangement.samplers
        return Node(
            np.multiply,
            moved(rows, residuals),
            moved(signs, np.ones((1, residuals.shape[1]))),
            roundings=0,
        )

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        return f"{super().describe(words, arrangement)} and given random signs"


def in_blocks(statistic: Statistic, step: Step) -> Statistic:
    blocks = factor_of(step.args.get("within"))
    return statistic.in_blocks(blocks) if blocks else statistic


def check_one_model(scheme: Scheme, needs_residuals: bool = True) -> None:
    statistic = scheme.statistic
    if len(statistic.fittings) > 1 or statistic.summaries:
        raise scheme.call.error(
            "This redraws a part of one model, and the statistic has other parts too.",
            "Write resample(), which draws whole rows for them all.",
        )
    if needs_residuals and statistic.fittings[0].model.family != "gaussian":
        raise scheme.call.error(
            "This redraws residuals, and a glm has none that can be added back to its fit.",
            "Use shuffle() for a test, or resample() for an interval.",
        )


def _lined_up(scheme: Scheme, frame: Frame) -> list[Array]:
    """Clusters trade row for row, so their rows are put in one order: time with time."""
    if not scheme.cluster:
        return []
    columns = (frame[own].values for own in scheme.statistic.fittings[0].predictors.values())
    ordered = sorted(columns, key=lambda values: -len(np.unique(values)))
    return [values if values.ndim == 1 else values[:, 0] for values in ordered]


def _multipliers(is_webb: bool) -> str:
    return "random signs and sizes (Webb's weights)" if is_webb else "random signs"


def _on_few_clusters(arrangement: Arrangement, is_webb: bool) -> list[str]:
    count = len(arrangement.sample.sampler.units)
    if is_webb or arrangement.clusters is None or count >= FEW_UNITS:
        return []
    return [f'{count} clusters have only {2**count:,} patterns of signs; weights="webb" has more.']


def _on_panels(scheme: Scheme) -> list[str]:
    effects = scheme.statistic.fittings[0].effects
    if not effects or scheme.is_restricted:
        return []
    name = effects[0].expr.text
    return [f"This takes the rows of each {name} as independent; flip(cluster={name}) does not."]


def _signed(scheme: Scheme, frame: Frame, stream: int, is_webb: bool) -> Arrangement:
    labels, order, clusters = np.zeros(frame.length, np.int8), None, None
    if scheme.given is not None:
        sampler = scheme.as_given(samplers.Flip(Units(labels)), frame)
    else:
        order, clusters, units = scheme.units(frame, labels, 1)
        scheme.check_varies(units, 1)
        sampler = (samplers.WebbFlip if is_webb else samplers.Flip)(units, stream, clusters)
    return Arrangement(
        frame, frame.take(order), Sample(sampler, labels, 1, False, moves="y"), order, clusters
    )


def with_errors(
    arrangement: Arrangement, fit: Fit, change: Array, model: Regression | None = None
) -> Frame:
    """`change` is to the responses, in the regression's units and order."""
    model, response, data = model or fit.regression, fit.fitting.response, arrangement.data
    roots = 1 if model.basis.root_weights is None else model.basis.root_weights
    y = (
        data.matrix(response)
        + (change / model.units[:, None] / roots)[:, arrangement.rows.argsort()]
    )
    return data.with_values(
        {response: replace(data[response], values=y.T.reshape(data[response].values.shape))}
    )


def _is_uneven(sampler: Sampler) -> bool:
    return isinstance(sampler, RowsOf) and bool(np.ptp(np.bincount(sampler.unit_of_row)))


def _refuse_uneven(scheme: Scheme, sampler: Sampler, instead: str) -> None:
    if scheme.cluster and _is_uneven(sampler):
        raise scheme.cluster.expr.error(
            "The clusters differ in size, so they cannot trade their rows.", f"Write {instead}."
        )


def _constant_in(values: Array, sets: Array) -> Array:
    """For each row of values. The sets stand together."""
    same = sets[1:] == sets[:-1]
    return np.asarray((values[..., 1:][..., same] == values[..., :-1][..., same]).all(axis=-1))
