"""The statistic of a formula: its leaves, which are summaries and measures of models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import evaluate
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Covariate, Factor, Variable
from permformula.errors import FormulaError, suggestion
from permformula.language.arguments import bind
from permformula.language.mistakes import refuse_foreign_call
from permformula.language.models import MODELS
from permformula.language.spec import Inner, Spec
from permformula.language.syntax import Call, Expr, Name, as_call, unbracketed
from permformula.plan import options
from permformula.plan.arithmetic import COMBINERS, COMPARERS, constant
from permformula.plan.distances import Sites
from permformula.plan.mantel import Mantel, mantel_leaf
from permformula.plan.models import Fitting
from permformula.plan.summaries import Summary, summary
from permformula.plan.variables import Groups, SecondColumn
from permformula.records import cached_property, record
from permformula.schemes.sample import Sample
from permformula.statistics import STATISTICS
from permformula.statistics.combine import REDUCERS
from permformula.statistics.table import Inputs

# What is measured on a model, and the arguments that each takes by name.
MEASURES = {
    "t": ("robust",), "coef": ("robust",), "F": ("robust", "type"), "anova": ("robust", "type"),
    "rsquared": (), "deviance": ("type",), "predict": (), ".effect": (),
}  # fmt: skip


@record
class Measure:
    call: Call
    fitting: Fitting
    robust: bool | str | None = None  # or "CR1"; None where the formula is silent
    type: int = 2  # of sums of squares

    @classmethod
    def of(cls, call: Call, fitting: Fitting, scope: Scope) -> Measure:
        name, is_linear = call.function, fitting.model.family == "gaussian"
        if isinstance(fitting.response, Sites):
            _check_permanova(call, fitting)
        if name == "predict":
            return cls(call, fitting)
        args = bind(call.call(name, **call.keywords), (), MEASURES[name])
        robust, kind = _robust(args.get("robust"), scope), 2
        if written := args.get("type"):
            kind = {'"I"': 1, '"II"': 2, '"III"': 3}.get(written.text) or options.whole(
                written, scope, "type", 3
            )
        if is_linear and name == "deviance":
            raise call.error(
                "deviance() is for a logistic or Poisson glm().", "For lm(), write F()."
            )
        if not is_linear and (name in ("F", "rsquared") or (name == "anova" and robust)):
            raise call.error(
                f"{name}({'robust=TRUE' if robust else ''}) is for lm().",
                "For a glm, write deviance().",
            )
        return cls(call, fitting, robust, kind)


def _check_permanova(call: Call, fitting: Fitting) -> None:
    if call.function not in ("F", "anova", "rsquared") or "robust" in call.keywords:
        raise call.error(
            "A model of distances has a pseudo-F for each term, but no coefficients or errors.",
            "Write F(a), anova(.) or rsquared(.).",
        )
    is_plain = fitting.model.family == "gaussian" and len(fitting.with_response) == 1
    if not is_plain or not fitting.terms.intercept or fitting.strata:
        raise fitting.model.call.error(
            "A model of distances is an lm() with an intercept, and no weights, offset or Error()."
        )


def _robust(expr: Expr | None, scope: Scope) -> bool | str | None:
    if expr is None:
        return None
    if evaluate(expr, scope).has_levels:
        return options.choice(expr, scope, "robust", ("CR1", "CR3"))
    return options.flag(expr, scope, "robust")


@record
class Statistic:
    """Arithmetic over leaves that share one draw."""

    expr: Expr
    summaries: list[Summary]
    measures: list[Measure]
    groups: Groups | None = None
    x: Variable | None = None  # the second column of a pair

    @cached_property
    def fittings(self) -> list[Fitting]:
        return list(dict.fromkeys(measure.fitting for measure in self.measures))

    @cached_property
    def responses(self) -> list[Variable]:
        """What the summaries read."""
        return list(dict.fromkeys(variable for own in self.summaries for variable in own.variables))

    @cached_property
    def weights(self) -> list[Variable]:
        """They go wherever the responses do."""
        return [own.weights for own in self.summaries if own.weights]

    @property
    def right(self) -> Variable | None:
        return self.groups or self.x

    @cached_property
    def variables(self) -> list[Variable]:
        modelled = (variable for fitting in self.fittings for variable in fitting.variables)
        return [*self.responses, *self.weights, *modelled, *filter(None, [self.right])]

    @cached_property
    def several(self) -> list[Variable]:
        """The responses of which each column gets a row of the result."""
        found = [variable for variable in self.variables if variable.is_several]
        if odd := [variable for variable in found if len(variable.names) != len(found[0].names)]:
            raise odd[0].expr.error("The summaries are of different numbers of columns.")
        return found

    @property
    def names(self) -> list[str]:
        return self.several[0].names if self.several else [""]

    @property
    def has_distances(self) -> bool:
        return any(isinstance(variable, Sites) for variable in self.variables)

    @property
    def is_ranked(self) -> bool:
        return bool(self.variables[0].scores)

    @cached_property
    def lone(self) -> Summary | Measure | None:
        """The leaf, where the statistic is just that or its difference between groups."""
        expr = unbracketed(self.expr)
        if (outer := as_call(expr, "diff", ".gap")) and self.summaries:
            expr = (as_call(outer.children[0], "each") or outer).children[0]
        leaves: list[Summary | Measure] = [*self.summaries, *self.measures]
        return next((leaf for leaf in leaves if leaf.call is expr), None)

    def is_just(self, *names: str) -> bool:
        """Whether it is one of these built-in leaves, as it is."""
        if isinstance(self.lone, Summary) and (
            not self.lone.is_built_in or self.lone.options.get("trim") or self.lone.weights
        ):
            return False
        return bool(self.lone and self.lone.call.function in names)

    def unpaired(self) -> Statistic:
        """Where all it reads is one pair of columns, the same with one of them as its groups."""
        own = self.lone
        if self.right or not (isinstance(own, Summary) and own.second):
            return self
        second = STATISTICS[own.call.function].second
        if not (second and second.can_group):
            return self
        groups = SecondColumn(own.second.exprs, True, own.second)
        return replace(self, summaries=[replace(own, variables=(own.y,))], groups=groups)

    def grouping(self, frame: Frame) -> tuple[Array, int]:
        """The group of each row, and how many there are."""
        if not self.groups:
            return np.zeros(frame.length, np.int8), 1
        return frame[self.groups].values, len(frame[self.groups].levels)

    def in_blocks(self, blocks: Factor) -> Statistic:
        """With an effect for each block in its models."""
        fittings = {own: own.in_blocks(blocks) for own in self.fittings}
        return replace(
            self, measures=[replace(own, fitting=fittings[own.fitting]) for own in self.measures]
        )

    def inputs(self, own: Summary, frame: Frame, sample: Sample) -> Inputs:
        names = frame[self.groups].levels if self.groups else ("",)
        return own.inputs(frame, sample, names, frame[self.x].floats if self.x else None)


def statistic_of(spec: Spec, scope: Scope) -> Statistic:
    calls = list(_leaves(spec.statistic, spec, scope))
    if not calls:
        example = "t(x) ~ lm(y ~ x)" if spec.model else "mean(y) ~ g"
        constant(spec.statistic, scope)
        raise spec.statistic.error("There is no statistic here.", f"Write, for example, {example}.")
    models = {call: model for call in calls if (model := spec.model or spec.models.get(call))}
    fittings = {model: Fitting.of(model, spec, scope) for model in dict.fromkeys(models.values())}
    if len(fittings) > 1 or len(models) < len(calls):
        fittings = {model: own.among_others() for model, own in fittings.items()}
    measures = [Measure.of(call, fittings[model], scope) for call, model in models.items()]
    summaries = [
        mantel_leaf(call, spec, scope) or summary(call, spec, scope)
        for call in calls
        if call not in models
    ]
    if summaries and isinstance(summaries[0], Mantel):
        return Statistic(spec.statistic, summaries, measures, x=summaries[0].other)
    several = [own.call for own in summaries if len(own.options.get("probs", ())) > 1]
    if several and spec.groups and "each" not in spec.statistic.functions:
        raise several[0].error(
            "Groups are compared by one quantile at a time.",
            "Write c(quantile(y, 0.1), quantile(y, 0.9)) ~ g.",
        )
    if not (paired := [own.call for own in summaries if own.reads == "pairs"]):
        groups = Groups(spec.groups, spec.infers) if spec.groups else None
        return Statistic(spec.statistic, summaries, measures, groups)
    name = paired[0].function
    if len(spec.groups) != 1 or len(paired) < len(summaries):
        raise paired[0].error(
            f"{name}() relates a column to one other, after the ~.",
            f"Write {name}(y) ~ x. To allow for more columns, write t(x) ~ lm(y ~ x + z).",
        )
    return Statistic(spec.statistic, summaries, measures, x=Covariate(spec.groups, f"{name}()"))


def _leaves(expr: Expr, spec: Spec, scope: Scope) -> Iterator[Call]:
    if not isinstance(expr, Call):
        return
    name = expr.function
    if expr in spec.models or (spec.model and name in MEASURES):
        yield expr
        return
    is_summary = bool(scope.function(name)) or name in STATISTICS or name in REDUCERS
    if is_summary and not _reads_leaves(expr, spec, scope):
        if spec.model:
            raise expr.error(
                f"{name}() is a statistic on columns, not on a model.",
                f"On a model, write one of {', '.join(list(MEASURES)[:-1])}; for example t(x) ~ "
                "lm(y ~ x + z).",
            )
        yield expr
        return
    if name in MODELS or (name in MEASURES and not is_summary):
        raise expr.error(
            "This needs a model on the right of the ~.", "Write, for example, coef(x) ~ lm(y ~ x)."
        )
    if not (expr.is_operator or is_summary or name in COMBINERS or name == "nrow"):
        refuse_foreign_call(expr)
        own = (name for name in scope.env if scope.function(name))
        known = list(MEASURES)[:-1] if spec.model else [*STATISTICS, *own]
        fix = suggestion(name, [*known, *COMPARERS], "statistics")
        if not fix.startswith("Did"):
            fix += f' For one of your own, pass env={{"{name}": function}}.'
        raise expr.error(f"There is no statistic called {name}.", fix)
    for child in expr.children:
        yield from _leaves(child, spec, scope)


def _reads_leaves(call: Call, spec: Spec, scope: Scope) -> bool:
    """`mean(sd(y))` is a mean over the groups, and `mean(y - sd(y))` one of a column."""

    def kinds(expr: Expr) -> Iterator[str]:
        if isinstance(expr, Inner) or (isinstance(expr, Call) and _is_leaf(expr, spec, scope)):
            yield "leaf"
        elif isinstance(expr, Name) and not scope.is_constant(expr.name):
            yield "column"
        else:
            for child in expr.children:
                yield from kinds(child)

    return bool(call.args) and set(kinds(call.args[0])) == {"leaf"}


def _is_leaf(call: Call, spec: Spec, scope: Scope) -> bool:
    if scope.function(call.function):
        try:  # only its value on the data tells mean(boxcox(y)) from mean(gini(y))
            return len(evaluate(call, scope)) == 1
        except FormulaError:
            return True
    if call in spec.models or (spec.model and call.function in MEASURES):
        return True
    return (
        call.function in STATISTICS or call.function in REDUCERS
    ) and "within" not in call.keywords
