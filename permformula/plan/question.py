"""A formula, checked against its data: the statistic, the scheme, and what is asked of them."""

from __future__ import annotations

from dataclasses import replace

from permformula.arrays import Array
from permformula.data.scope import Scope
from permformula.data.variables import Factor, Variable
from permformula.inference.options import IntervalOptions, TestOptions
from permformula.language.spec import Spec, Step
from permformula.language.syntax import Call, Expr, as_call, unbracketed
from permformula.plan import options
from permformula.plan.schemes import scheme_of, with_test_for_weights
from permformula.plan.schemes.arguments import factor_of
from permformula.plan.schemes.base import Scheme
from permformula.plan.statistic import Statistic, statistic_of
from permformula.plan.stopping import with_stopping
from permformula.records import cached_property, record


@record
class Question:
    spec: Spec
    statistic: Statistic
    scheme: Scheme
    test: TestOptions | None = None
    interval: IntervalOptions | None = None
    by: Factor | None = None
    pairwise: Call | None = None  # where each pair of groups is an analysis of its own

    @property
    def inverts(self) -> bool:
        """Whether the interval is the set of effects that the test does not reject."""
        return self.interval is not None and self.scheme.makes_null

    @property
    def is_default(self) -> bool:
        """Whether the statistic's own method gives the interval, or the test."""
        return any(asked and asked.method == "auto" for asked in (self.test, self.interval))

    @cached_property
    def null(self) -> float | None:
        return self.scheme.null_value(self.test.null) if self.test else None

    @cached_property
    def variables(self) -> list[Variable]:
        return [*self.statistic.variables, *self.scheme.variables]

    @property
    def counts(self) -> Expr | None:
        return self.spec.steps["counts"].args["column"] if "counts" in self.spec.steps else None


def question_of(spec: Spec, scope: Scope, draws: Array | None) -> Question:
    spec, pairwise = _without_pairwise(_as_pair(spec))
    statistic = statistic_of(spec, scope)
    spec = with_test_for_weights(spec, statistic)
    steps = spec.steps
    scheme, test, interval = scheme_of(spec, statistic, scope), None, None
    if spec.infers and (scheme.makes_null or "test" in steps):
        test = _test(spec, scheme, scope, pairwise)
    elif "adjust" in steps:
        raise steps["adjust"].call.error(
            "adjust() changes p-values, and this makes none.", "Add | test()."
        )
    if "confint" in steps:
        scheme.check_interval(steps["confint"])
    if spec.infers and ("confint" in steps or not test):
        interval = options.interval_options(steps.get("confint"), scope, scheme.usual_interval)
        scheme.check_method(interval, steps.get("confint", scheme.step).call)
    scheme = scheme.with_null(test.null if test else None)
    scheme = scheme if draws is None else scheme.with_given(draws)
    if test:
        scheme, test = with_stopping(spec, scheme, test, len(statistic.names), scope)
        _check_mu(statistic, scheme, test)
    if statistic.has_distances:
        _check_distances(spec, statistic, scheme, bool(interval or (test and test.null)))
    by = factor_of(steps["by"].args["column"]) if "by" in steps else None
    question = Question(spec, scheme.statistic, scheme, test, interval, by, pairwise)
    if question.is_default:
        return replace(question, scheme=scheme.for_defaults(has_interval=bool(interval)))
    return question


def _test(spec: Spec, scheme: Scheme, scope: Scope, pairwise: Call | None) -> TestOptions:
    if "test" in spec.steps:
        scheme.check_test(spec.steps["test"])
    test = options.test_options(spec.steps, scope)
    if "test" in spec.steps:
        test = replace(test, method=_test_method(spec.steps["test"], test, scheme))
    method = spec.steps["adjust"].args.get("method") if "adjust" in spec.steps else None
    if pairwise and method and test.adjustment in ("maxT", "minP"):
        raise method.error(
            "Each pair is shuffled on its own rows, so the pairs have no joint distribution.",
            'Write adjust("holm"), or test max(abs(pairwise(t(y)))) ~ g.',
        )
    return replace(test, adjustment="holm") if pairwise and not method else test


def _check_mu(statistic: Statistic, scheme: Scheme, test: TestOptions) -> None:
    for own in statistic.summaries:
        if not (mu := own.options.get("mu")):
            continue
        if test.null not in (None, mu):
            raise own.call.error(
                f"There are two null values: mu={mu:g} and null={test.null:g}.", "Remove mu=."
            )
        # A t would count from it, while the resamples still had no effect at all.
        if scheme.makes_null and scheme.null_value(None) is None:
            raise own.call.error(
                f"Under {scheme.verb}(), a null value belongs to the test.",
                f"Remove mu=, and add | test(null={mu:g}).",
            )


def _check_distances(spec: Spec, statistic: Statistic, scheme: Scheme, has_effect: bool) -> None:
    if spec.presentation or not statistic.lone or (spec.infers and not scheme.permutes):
        raise statistic.expr.error(
            "Distances are tested by a shuffle of the rows, and with no arithmetic.",
            'Write anova(.) ~ lm(dist(., "bray") ~ a + b), or cor(dist(a, b)) ~ dist(x).',
        )
    if has_effect:
        raise statistic.expr.error(
            "A test of distances has no effect to estimate or to shift.",
            "Remove confint() and null=.",
        )
    if scheme.cluster and statistic.x:
        raise scheme.cluster.expr.error(
            "Mantel's test shuffles single rows.", "Give a row for each cluster."
        )


def _test_method(step: Step, test: TestOptions, scheme: Scheme) -> str:
    """To say how resamples are counted is to ask for the test that counts them."""
    written, counts = step.args.get("method"), bool({"two_sided", "plus_one"} & set(step.args))
    counts |= test.adjustment in ("cluster", "tfce")
    if not written:
        return "auto" if scheme.usual_interval == "auto" and not counts else "shift"
    if scheme.makes_null:
        raise written.error("In test(), method= is for a test after resample().", "Remove it.")
    if test.method == "auto" and (counts or scheme.usual_interval != "auto"):
        raise written.error(
            "This test counts its resamples, so it is not read off an interval.", "Remove method=."
        )
    return test.method


def _as_pair(spec: Spec) -> Spec:
    """`cor(x, y)` is `cor(x) ~ y`."""
    call = as_call(spec.statistic, "cor", "slope")
    if not call or len(call.args) != 2 or spec.groups:
        return spec
    return replace(spec, statistic=replace(call, args=call.args[:1]), groups=call.args[1:])


def _without_pairwise(spec: Spec) -> tuple[Spec, Call | None]:
    """Outermost, it asks for the two-group analysis of each pair."""
    call = as_call(unbracketed(spec.statistic), "pairwise")
    if not call or not spec.groups or "each" in call.functions:
        return spec, None
    if len(call.args) != 1 or set(call.keywords) - {"ref"}:
        return spec, None
    return replace(spec, statistic=call.args[0]), call
