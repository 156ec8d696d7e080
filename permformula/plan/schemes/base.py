"""What every scheme does: it checks a formula, draws, applies a draw, and describes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column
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
from permformula.language.syntax import Expr, Name, as_call, operands
from permformula.plan import options
from permformula.plan.models import Fit, Fitting
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import cached_property, record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.shuffled import Shuffled

DEFAULT_RESAMPLES = 10_000
_WEIGHTS = ("rademacher", "webb")
_RARE_OPTIONS = {
    "along": "It is for a model: t(x) ~ lm(y ~ x | id + year) | shuffle(cluster=id, along=year).",
    "weights": "It is for a model under flip() or the wild bootstrap. For a mean, write "
    'coef(.) ~ lm(y ~ 1) | flip(cluster=id, weights="webb").',
}
_SIZED = frozenset({"sum", "count", "length", "tally"})  # their gaps depend on the groups' sizes


@record
class Arrangement:
    """A frame, set out for its sampler."""

    data: Frame  # in the table's order
    frame: Frame  # a row for each of the sample's
    sample: Sample
    order: Array | None = None  # which row of the data stands at each place; None if its own
    clusters: Array | None = None  # at each place, from 0 and in order
    others: tuple[Sampler, ...] = ()  # where a resample takes several independent draws

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return (self.sample.sampler, *self.others)

    @property
    def rows(self) -> Array:
        return np.arange(self.data.length) if self.order is None else self.order

    def taken(self, draw: Draw) -> Array:
        """Of a draw that moves values: the row that each row of the data takes, by resamples."""
        moved = draw.moved(self.rows[None] * 1.0)[:, 0].astype(np.int64)
        return moved if self.order is None else moved[:, self.order.argsort()]


@record
class Words:
    """What a scheme needs to describe itself."""

    y: str
    right: str  # the groups, the second column, or the tested term
    measured: str
    null: float | None  # the value that is tested
    is_adjusted: bool = False  # the model has other terms
    side: str = ""  # "greater" or "less", where the user asked for one
    carried: str = ""  # the responses and their sampling weights

    @property
    def subject(self) -> str:
        """What is measured, with its article; "Cohen's d" takes none."""
        is_named = self.measured.split()[0].endswith("'s")
        return self.measured if is_named else f"the {self.measured}"

    @property
    def unlike(self) -> str:
        """As in "it is not 5"."""
        return f"{self.side} than" if self.side else "not"

    def sided(self, finding: str) -> str:
        """A shuffle shows that something differs, and not that means or slopes do."""
        if not self.side:
            return finding
        return f"{finding}: the statistic is {self.side} than chance would make it"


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

    def for_defaults(self) -> Scheme:
        """As it draws when no method is named."""
        return self

    def with_given(self, draws: Array) -> Scheme:
        problem = self.unfit_draws(draws)
        if (
            not problem
            and "n" in self.step.args
            and (self.exact == "always" or self.resamples != len(draws))
        ):
            problem = (
                f"holds {counted(len(draws), 'resample')}, which is not the number in the formula"
            )
        if problem:
            raise FormulaError(f"draws= {problem}.", span=self.call.span)
        return replace(self, given=draws, resamples=len(draws), exact="never")

    def unfit_draws(self, draws: Array) -> str:
        return f"cannot stand in for {self.verb}()"

    # Drawing

    def needs_cases(self) -> bool:
        """Whether each case needs a row of its own, rather than a count."""
        by_row = self.statistic.x or self.statistic.measures or self.given is not None
        return bool(self.is_restricted or by_row) or not all(
            s.is_built_in for s in self.statistic.summaries
        )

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
        keys = [
            *keys,
            *([cluster.values] if cluster else []),
            *[labels] * by_group,
            *([within.values] if within else []),
        ]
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
        return (
            [frame.matrix(own[0].y)[0]]
            if own and own[0].sorts and len(self.statistic.names) == 1
            else []
        )

    def check_varies(self, units: Units, groups: int) -> None:
        if self.step.is_once or sum(units.sizes.tolist()) > len(units.table):
            return
        places = [self.within.label] if self.within else []
        where = " and ".join(places + ["group"] * (groups > 1))
        raise (self.within.expr if self.within else self.call).too_little(
            "There is only one "
            f"{'cluster' if self.cluster else 'row'}{where and f' in each {where}'}, so there is "
            f"nothing to {self.verb}.",
            f"To draw whole ones, write {self.verb}(cluster={self.within.expr.text})."
            if self.within
            else "",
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
        return [
            e
            for expr in exprs
            if "fixed" in expr.functions
            for e in expr.walk()
            if as_call(e, "fixed")
        ]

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
        return (
            f"in the population, {words.subject} is {value}",
            f"it is {words.unlike} {value}",
        )

    def notes(self, arrangement: Arrangement) -> list[str]:
        return []

    @property
    def restrictions(self) -> str:
        words = f", keeping the rows of each {self.cluster.label} together" if self.cluster else ""
        return words + (f", within each {self.within.label}" if self.within else "")


def factor_of(expr: Expr | None) -> Factor | None:
    return Factor(operands(expr, "+")) if expr else None


def how_many(step: Step, scope: Scope, can_list: bool) -> tuple[int, str]:
    """The number of resamples, and when to go through them all instead."""
    count = step.args.get("n")
    if not count:
        return DEFAULT_RESAMPLES, "if few" if can_list else "never"
    if count.text in ("all", '"all"'):
        if not can_list:
            raise count.error(
                "Draws with replacement are too many to list.", "Give a number: 10000."
            )
        return DEFAULT_RESAMPLES, "always"
    if isinstance(count, Name) and scope.is_column(count.name):
        raise count.error(
            f"{step.name}() takes the number of resamples, not a column.",
            f"For blocks write {step.name}(within={count.text}); for example shuffle(1000).",
        )
    return options.whole(count, scope, "The number of resamples", limits.RESAMPLES), "never"


def wants_webb(step: Step, scope: Scope) -> bool:
    written = step.args.get("weights")
    return bool(written and options.choice(written, scope, "weights", _WEIGHTS) == "webb")


def varies_inside(values: Array, sets: Column) -> str | None:
    """The name of a set of rows in which the values are not all equal."""
    some = np.zeros(len(sets.levels), values.dtype)
    some[sets.values] = values
    differs = np.flatnonzero(some[sets.values] != values)
    return sets.levels[sets.values[differs[0]]] if len(differs) else None


def by_rows(sampler: Sampler, clusters: Array | None) -> Sampler:
    """Clusters of one size move row for row. Others can only pass on a value that is constant."""
    if clusters is None:
        return sampler
    sizes = np.bincount(clusters)
    offsets = np.arange(len(clusters)) % sizes[0] * (sizes.min() == sizes.max())
    return samplers.RowsOf(sampler, clusters, offsets)


def unfit_rows(draws: Array) -> str:
    if draws.min() < 0 or draws.max() >= draws.shape[1]:
        return f"must hold row numbers from 0 to {draws.shape[1] - 1}"
    return ""


def refuse_method(step: Step) -> None:
    if method := step.args.get("method"):
        raise method.error(
            f"In {step.name}(), method= is for lm() and glm() only.",
            'For the kind of interval, write | confint(method="bca").',
        )
