"""The schemes that redraw a model's residuals, or their signs, and leave its terms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.engine.graph import Node, evaluate
from permformula.language.spec import Step
from permformula.plan.models import Fit
from permformula.plan.schemes.arguments import how_many, wants_webb
from permformula.plan.schemes.arrangement import Arrangement, by_rows
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.bootstrap import Bootstrap
from permformula.plan.schemes.flip import Flip
from permformula.plan.schemes.jackknife import Jackknife
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample, moved
from permformula.schemes.samplers import FEW_UNITS, RowsOf, Sampler
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.shuffled import Shuffled

SMALL_BLOCK = 10  # residuals; with 5, a 95% interval misses 8% of the time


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
        return Shuffled(fit.regression, target.hypothesis, arrangement.sampler, "freedman_lane")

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
        notes = note_on_panels(self) + _on_few_clusters(arrangement, self.is_webb)
        clusters = arrangement.clusters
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
            order, clusters, units = self.units(frame, labels, 1, lined_up(self, frame))
            sampler = by_rows(self.sampler(units, stream, in_order=True), clusters)
            self.check_varies(units, 1)
            refuse_uneven(self, sampler, 'method="wild" or method="cases"')
            if self.within and not self.is_textbook and np.median(units.pools[1]) < SMALL_BLOCK:
                raise self.within.expr.too_little(
                    f"Each {self.within.label} has too few residuals to draw among, so the "
                    "interval would be too narrow.",
                    f'If their spreads differ, write method="wild" with no within=. If their rows '
                    f"belong together, write resample(cluster={self.within.expr.text}).",
                )
        return Arrangement(
            frame, frame.take(order), Sample(sampler, labels, 1, False, moves="y"), order, clusters
        )

    def errors(self, residuals: Array, arrangement: Arrangement) -> Node:
        sampler = arrangement.sampler
        # Residuals that do not average 0 would push every refit the same way.
        return moved(sampler, residuals - sampler.averaged().moved(residuals)[0])

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        model = fit.regression
        errors = self.errors(model.residuals, arrangement)
        return Refits(model, y=Node(np.add, errors, model.y - model.residuals, roundings=0))

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        drawn = dict(zip(arrangement.samplers, draws, strict=True))
        residuals = fit.regression.residuals
        errors = evaluate(self.errors(residuals, arrangement), drawn.__getitem__)[0]
        return with_errors(arrangement, fit, errors - residuals)

    def on_cases(self) -> Scheme | None:
        return _OnCases(self.step, self.statistic, block=self.block)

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

    takes, draws_are = ("weights",), "signs"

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

    def for_defaults(self, has_interval: bool) -> Scheme:
        self.refuse_f()
        of_coefficient = ("coef",) if has_interval else ("coef", "t")  # a t tests its coefficient
        return replace(self, needs_jackknife=not self.statistic.is_just(*of_coefficient))

    def on_cases(self) -> Scheme | None:
        return super().on_cases() if self.needs_jackknife else None

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        return _signed(self, frame, stream, self.is_webb)

    def errors(self, residuals: Array, arrangement: Arrangement) -> Node:
        return moved(arrangement.sampler, residuals)

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        signs = arrangement.sampler if self.given is None else None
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
        return replace(found, others=(samplers.Flip(found.units, stream + 1),))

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


def lined_up(scheme: Scheme, frame: Frame) -> list[Array]:
    """Clusters trade row for row, so their rows are put in one order: time with time."""
    if not scheme.cluster:
        return []
    columns = (frame[own].values for own in scheme.statistic.fittings[0].predictors.values())
    ordered = sorted(columns, key=lambda values: -len(np.unique(values)))
    return [values if values.ndim == 1 else values[:, 0] for values in ordered]


def _multipliers(is_webb: bool) -> str:
    return "random signs and sizes (Webb's weights)" if is_webb else "random signs"


def _on_few_clusters(arrangement: Arrangement, is_webb: bool) -> list[str]:
    count = len(arrangement.units)
    if is_webb or arrangement.clusters is None or count >= FEW_UNITS:
        return []
    return [f'{count} clusters have only {2**count:,} patterns of signs; weights="webb" has more.']


def note_on_panels(scheme: Scheme) -> list[str]:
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
    y = data.matrix(response) + arrangement.in_table_order(change / model.units[:, None] / roots)
    column = replace(data[response], values=y.T.reshape(data[response].values.shape))
    return data.with_values({response: column})


def is_uneven(sampler: Sampler) -> bool:
    return isinstance(sampler, RowsOf) and bool(np.ptp(np.bincount(sampler.unit_of_row)))


def refuse_uneven(scheme: Scheme, sampler: Sampler, instead: str) -> None:
    if scheme.cluster and is_uneven(sampler):
        raise scheme.cluster.expr.error(
            "The clusters differ in size, so they cannot trade their rows.", f"Write {instead}."
        )
