"""What every scheme does: it checks a formula, draws, applies a draw, and describes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import whole_column_calls
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Factor, Variable
from permformula.engine.graph import Node
from permformula.engine.runner import Engine
from permformula.errors import FormulaError, counted
from permformula.inference import intervals
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial
from permformula.language.models import Term
from permformula.language.spec import Step
from permformula.language.syntax import Expr, as_call
from permformula.plan.models import Fit, Fitting
from permformula.plan.schemes.arguments import (
    DEFAULT_RESAMPLES,
    factor_of,
    unfit_draws,
)
from permformula.plan.schemes.arrangement import Arrangement, varies_inside
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import cached_property, record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.shuffled import Shuffled

_RARE_OPTIONS = {
    "along": "It is for a model: t(x) ~ lm(y ~ x | id + year) | shuffle(cluster=id, along=year).",
    "weights": "It is for a model under flip() or the wild bootstrap. For a mean, write "
    'coef(.) ~ lm(y ~ 1) | flip(cluster=id, weights="webb").',
}
_SIZED = frozenset({"sum", "count", "length", "tally"})  # their gaps depend on the groups' sizes


@record
class Scheme:
    """As it is, it draws nothing: the statistic is wanted on the data alone."""

    step: Step
    statistic: Statistic
    resamples: int = DEFAULT_RESAMPLES
    exact: str = "never"  # or "always", or "if few"
    given: Array | None = field(default=None, repr=False)  # the user's own draws

    verb = "resample"
    noun, exact_noun = "resamples", "arrangements"
    test_name = "bootstrap"
    title = ""  # where it is neither a test nor a bootstrap interval
    usual_interval = "percentile"  # or "auto", which leaves the choice to the statistic
    takes: ClassVar[tuple[str, ...]] = ()  # of the options that most schemes do not
    draws_are = ""  # "rows", "permutations" or "signs", where users may give their own
    streams = 1  # of random numbers, for each analysis
    is_random = False
    is_observed = True  # the data is itself one of the possible resamples
    is_simulation = False  # it shows a sampling distribution, and is no bootstrap of this sample
    makes_null = False
    assumes_one_spread = False  # it moves values between rows as if all scattered alike
    rereads = False  # it works the response out again from other columns
    permutes = False  # it only puts rows in another order
    trades_clusters = False  # whole ones take each other's values of a model's term
    can_shift = False  # it tests another null value by taking that effect out of the data

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        return cls(step, statistic)

    @property
    def exact_name(self) -> str:
        return f"exact {self.test_name}"

    @property
    def call(self) -> Expr:
        return self.step.call

    @cached_property
    def within(self) -> Factor | None:
        return factor_of(self.step.args.get("within"))

    @cached_property
    def cluster(self) -> Factor | None:
        return factor_of(self.step.args.get("cluster"))

    @property
    def unit(self) -> str:
        """What is drawn, in a word."""
        return self.cluster.label if self.cluster else "row"

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable in (self.within, self.cluster) if variable]

    @property
    def is_restricted(self) -> bool:
        """Rows are not drawn freely, so the textbook test asks another question."""
        return bool(self.within or self.cluster)

    @property
    def skips_gaps(self) -> bool:
        """Whether columns that lack different rows still share one draw."""
        return False

    # Checking

    def check_options(self) -> None:
        for name, fix in _RARE_OPTIONS.items():
            if name in self.step.args and name not in self.takes:
                raise self.step.args[name].error(f"{name}= does not apply here.", fix)

    def check(self) -> None:
        """Refuse a statistic that makes no sense with it."""

    def check_test(self, step: Step) -> None:
        if not self.makes_null:
            raise step.call.error(
                "There is no observed value and null distribution to compare.",
                "Write, for example, prop(240, n=428) | simulate(p=0.5), or mean(y) | resample() | "
                "test(null=0).",
            )

    def check_interval(self, step: Step) -> None:
        method = step.args.get("method")
        if self.makes_null and (self.step.replace or not self.can_shift):
            raise step.call.error(
                "These draws follow the null hypothesis, so they give no interval for the "
                "estimate.",
                "For an interval, use resample().",
            )
        if method and self.makes_null:
            raise method.error(
                f"After {self.verb}() there is one kind of interval, so method= does not apply.",
                "Remove it, or use resample().",
            )
        if method and self.is_simulation and method.text.lower() in ('"bca"', '"studentized"'):
            raise method.error(
                "This method needs resamples of the data's own size.", "Remove method=."
            )

    def check_method(self, wanted: IntervalOptions, place: Expr) -> None:
        if wanted.method == "auto" and self.usual_interval != "auto":
            raise place.error(
                "The course form has mosaic's intervals.",
                "For the default one, write the short form: mean(y) ~ g | resample().",
            )

    def for_defaults(self, has_interval: bool) -> Scheme:
        """As it draws when no method is named."""
        return self

    def with_given(self, draws: Array) -> Scheme:
        problem = unfit_draws(draws, self.draws_are, self.verb)
        is_counted = "n" in self.step.args
        if not problem and is_counted and (self.exact == "always" or self.resamples != len(draws)):
            held = counted(len(draws), "resample")
            problem = f"holds {held}, which is not the number in the formula"
        if problem:
            raise FormulaError(f"draws= {problem}.", span=self.call.span)
        return replace(self, given=draws, resamples=len(draws), exact="never")

    # Drawing

    def needs_cases(self) -> bool:
        """Whether each case needs a row of its own, rather than a count."""
        statistic = self.statistic
        by_row = statistic.x or statistic.measures or self.given is not None or self.is_restricted
        return bool(by_row) or not all(own.is_built_in for own in statistic.summaries)

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        labels, groups = self.statistic.grouping(frame)
        sampler = Sampler(Units(labels, groups, counts=frame.counts))
        return Arrangement(frame, frame, Sample(sampler, labels, groups, mixes=False))

    def units(
        self,
        frame: Frame,
        labels: Array,
        groups: int,
        keys: Sequence[Array] = (),
        by_group: bool = False,
    ) -> tuple[Array | None, Array | None, Units]:
        """The order of the rows, their clusters in that order, and what is drawn.

        `keys` order the rows that the design leaves free.
        """
        within, cluster = (frame[v] if v else None for v in (self.within, self.cluster))
        outer = [
            cluster.values if cluster else None,
            labels if by_group else None,
            within.values if within else None,
        ]
        keys = [*keys, *(key for key in outer if key is not None)]
        firsts = order = np.lexsort(keys) if keys else None
        clusters = None
        if self.cluster and cluster and order is not None:
            if self.within and within and (name := varies_inside(within.values, cluster)):
                raise self.cluster.expr.error(
                    f"{self.cluster.label} {name} has rows in more than one {self.within.label}, "
                    "but a cluster must lie in one.",
                    "If its labels start again in each, write "
                    f"cluster=interaction({self.cluster.expr.text}, {self.within.expr.text}).",
                )
            starts = np.diff(cluster.values[order].astype(np.int64), prepend=-1) != 0
            if starts.all() and len(starts) > 1 and not self.step.is_once:
                raise self.cluster.expr.too_little(
                    f"Each {self.cluster.label} has just one row, so no rows are kept together.",
                    "Name the column whose rows belong together, or remove cluster=.",
                )
            firsts, clusters = order[starts], starts.cumsum() - 1
        labels = labels if firsts is None else labels[firsts]
        return order, clusters, Units(labels, groups, within.values[firsts] if within else None)

    def sort_keys(self, frame: Frame) -> list[Array]:
        """Order statistics run faster on rows in the order of their values."""
        own = self.statistic.summaries
        if own and own[0].sorts and len(self.statistic.names) == 1:
            return [frame.matrix(own[0].y)[0]]
        return []

    def check_varies(self, units: Units, groups: int) -> None:
        if self.step.is_once or sum(units.sizes.tolist()) > len(units.table):
            return
        unit, within = "cluster" if self.cluster else "row", self.within
        places = [within.label] if within else []
        if groups > 1:
            places.append("group")
        where = f" in each {' and '.join(places)}" if places else ""
        raise (within.expr if within else self.call).too_little(
            f"There is only one {unit}{where}, so there is nothing to {self.verb}.",
            f"To draw whole ones, write {self.verb}(cluster={within.expr.text})." if within else "",
        )

    def as_given(self, like: Sampler, frame: Frame) -> Sampler:
        """The user's draws speak of rows as they stand."""
        assert self.given is not None
        if self.given.shape[1] != frame.length:
            raise FormulaError(
                f"draws= has {counted(self.given.shape[1], 'column')}, but the analysis uses "
                f"{counted(frame.length, 'row')}.",
                span=self.call.span,
            )
        return samplers.Given(like, self.given)

    def listing(self, sampler: Sampler) -> LeaveOneOut | None:
        """What it goes through in order, where nothing is random."""
        return None

    # Applying a draw

    def held(self) -> list[Expr]:
        """The parts of expressions that keep, in every resample, the value that they have now."""
        exprs = (expr for variable in self.statistic.variables for expr in variable.exprs)
        parts = (e for expr in exprs if "fixed" in expr.functions for e in expr.walk())
        return [part for part in parts if as_call(part, "fixed")]

    def redone(self, frame: Frame) -> list[Variable]:
        """The variables that are worked out again on each resample, by the general path."""
        return []

    def cluster_terms(self, frame: Frame) -> list[Variable]:
        """The variables that have a level for each cluster that it draws."""
        return []

    def touched(self, fitting: Fitting) -> list[Term]:
        """The terms of a model that it redraws whatever the statistic, and so tests."""
        return []

    def reading_other_rows(self, scope: Scope) -> list[Variable]:
        held = self.held()
        return [
            variable
            for variable in self.statistic.variables
            if any(any(whole_column_calls(expr, scope, held)) for expr in variable.exprs)
        ]

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        """The resample as a table. A scheme that redoes variables takes a batch, and stacks it."""
        return arrangement.data

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        return Refits(fit.regression)

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled | None:
        """Where each hypothesis about a model has resamples of its own."""
        return None

    def apply_to_model(
        self, arrangement: Arrangement, fit: Fit, target: Target, *draws: Draw
    ) -> Frame:
        return self.apply(arrangement, *draws)

    # Testing and estimating

    def with_null(self, null: float | None) -> Scheme:
        """Where the null value says how to draw."""
        return self

    def null_value(self, null: float | None) -> float | None:
        return null

    def stated(self, arrangement: Arrangement, null: float | None) -> dict[str, Any]:
        """The options of summaries that the null hypothesis settles."""
        return {}

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        """Without its usual centre where that fails. A linear one then has its exact mean."""
        is_sized = quantity.is_linear and self.statistic.expr.functions & _SIZED
        return replace(quantity, neutral=None) if self.makes_null and is_sized else quantity

    def null_node(
        self, trial: Trial, null: float | None, place: Expr
    ) -> tuple[Quantity, Node | None]:
        """The statistic under the null hypothesis, where the resamples do not follow that."""
        return trial.quantity, None

    def on_cases(self) -> Scheme | None:
        """For BCa's acceleration, where it redraws something other than whole rows."""
        return None

    def estimated(
        self, trial: Trial, wanted: IntervalOptions, engine: Engine, cases: Trial | None
    ) -> intervals.Estimated:
        return intervals.bootstrap(trial, wanted, engine, cases)

    # Describing

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        """What happens in one resample."""
        return ""

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        """The null hypothesis, and what a small p-value is evidence of."""
        value = f"{words.null or 0:g}"
        return f"in the population, {words.subject} is {value}", f"it is {words.unlike} {value}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        return []

    @property
    def restrictions(self) -> str:
        words = f", keeping the rows of each {self.cluster.label} together" if self.cluster else ""
        return words + (f", within each {self.within.label}" if self.within else "")
