"""The ways of redrawing data. Only this folder knows them by name."""

from collections.abc import Callable
from dataclasses import replace

from permformula.data.scope import Scope
from permformula.language.spec import Spec, Step
from permformula.language.syntax import as_call
from permformula.plan import options
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.bayesian import Bayesian
from permformula.plan.schemes.bootstrap import Bootstrap
from permformula.plan.schemes.columns import scheme_for_columns
from permformula.plan.schemes.flip import Flip
from permformula.plan.schemes.histories import ShuffleHistories
from permformula.plan.schemes.jackknife import Jackknife
from permformula.plan.schemes.residuals import FlipResiduals, Relm, ResidualBootstrap, WildBootstrap
from permformula.plan.schemes.rows import DrawRows
from permformula.plan.schemes.shuffle import Shuffle
from permformula.plan.schemes.simulate import Simulate, Tosses
from permformula.plan.schemes.strata import ShuffleStrata
from permformula.plan.schemes.swap import Swap
from permformula.plan.schemes.terms import ShuffleModel
from permformula.plan.statistic import Statistic

Reader = Callable[[Step, Statistic, Scope], Scheme]

_BOOTSTRAPS = {
    "cases": Bootstrap,
    "residuals": ResidualBootstrap,
    "wild": WildBootstrap,
    "bayesian": Bayesian,
}


def _bootstrap(step: Step, statistic: Statistic, scope: Scope) -> Scheme:
    written = step.args.get("method")
    if (
        written
        and not statistic.measures
        and options.word(written, scope, "method").lower() != "bayesian"
    ):
        raise written.error(
            'On columns, the only method of resample() is "bayesian".',
            'For the kind of interval, write | confint(method="bca").',
        )
    method = options.choice(written, scope, "method", list(_BOOTSTRAPS)) if written else "cases"
    return _BOOTSTRAPS[method].of(step, statistic, scope)


def _shuffle(step: Step, statistic: Statistic, scope: Scope) -> Scheme:
    return (ShuffleHistories if "along" in step.args else ShuffleModel).of(step, statistic, scope)


_ANY: dict[str, Reader] = {
    "none": Scheme.of,
    "jackknife": Jackknife.of,
    "draw rows": DrawRows.of,
    "draw columns": scheme_for_columns,
}
_ON_COLUMNS: dict[str, Reader] = _ANY | {
    "shuffle": Shuffle.of,
    "flip": Flip.of,
    "swap": Swap.of,
    "resample": _bootstrap,
    "simulate": Simulate.of,
    "toss": Tosses.of,
}
_ON_MODELS: dict[str, Reader] = _ANY | {
    "shuffle": _shuffle,
    "flip": FlipResiduals.of,
    "resample": _bootstrap,
    "relm": Relm.of,
}


def scheme_of(spec: Spec, statistic: Statistic, scope: Scope) -> Scheme:
    step = spec.scheme or Step(_usual(spec), spec.statistic)
    readers = _ON_MODELS if statistic.measures else _ON_COLUMNS
    if step.name not in readers:
        raise step.call.error(
            f"{step.name}() does not apply to a model.", "Use shuffle(), flip() or resample()."
        )
    if crossed := as_call(step.args.get("cluster"), "+"):
        raise crossed.error(
            "This could mean two-way clustering, which no scheme here does, or the rows that share "
            "both.",
            "Name the coarsest unit that is independent of the others. For cells, write "
            f"cluster=interaction({', '.join(arg.text for arg in crossed.args)}).",
        )
    has_strata = any(own.strata for own in statistic.fittings)
    if has_strata and spec.presentation:
        raise statistic.fittings[0].model.call.error(
            "A model with Error() is tested in the short form.",
            "Write anova(.) ~ aov(y ~ A + Error(id / A)).",
        )
    scheme = (ShuffleStrata.of if has_strata else readers[step.name])(step, statistic, scope)
    scheme.check_options()
    scheme.check()
    return scheme


def with_test_for_weights(spec: Spec, statistic: Statistic) -> Spec:
    """A survey's groups are seldom weighted alike, and a shuffle then rejects too often."""
    if spec.scheme or not statistic.weights or _usual(spec) != "shuffle":
        return spec
    steps = {"test": Step("test", spec.statistic)} | spec.steps
    return replace(spec, scheme=Step("resample", spec.statistic), steps=steps)


def _usual(spec: Spec) -> str:
    """For a formula that names none."""
    if not spec.infers:
        return "none"
    expr = spec.statistic
    is_estimate = bool(expr.functions & {"each", "predict"}) and not as_call(expr, "max", "min")
    is_estimate |= "coef" in expr.functions and not as_call(expr, "coef")
    if (spec.groups or spec.model) and "confint" not in spec.steps and not is_estimate:
        return "shuffle"
    return "simulate" if as_call(expr, "chisq") and not spec.groups else "resample"
