"""The arguments of the steps, evaluated and checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from permformula import limits
from permformula.data.checks import as_numbers
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.errors import listing, suggestion
from permformula.inference.options import ADJUSTMENTS, INTERVALS, IntervalOptions, TestOptions
from permformula.language.spec import Spec, Step
from permformula.language.syntax import Expr, Literal, Name, as_call
from permformula.records import record
from permformula.statistics.regression.shuffled import METHODS

DEFAULT_RESAMPLES = 10_000
BOOTSTRAPS = ("cases", "residuals", "wild")
_SPELLINGS = {
    "two.sided": "two-sided", "two_sided": "two-sided", "dekker": "smith", "stderr": "se",
    "quantile": "percentile", "perc": "percentile", "bh": "fdr", "bootstrap-t": "studentized",
}  # fmt: skip


def number(expr: Expr, scope: Scope, name: str) -> float:
    if isinstance(expr, Literal) and isinstance(expr.value, float) and expr.value < np.inf:
        return expr.value
    values = numbers(expr, scope, name)
    if len(values) != 1:
        raise expr.error(f"{name} must be one number, and this is {len(values):,}.")
    return values[0]


def numbers(expr: Expr, scope: Scope, name: str) -> tuple[float, ...]:
    column = evaluate(expr, scope)
    if column.kind != "number" or not np.isfinite(as_numbers(column, expr)).all():
        raise expr.error(f"{name} must be a number, and {expr.text} is not.")
    return tuple(column.floats.tolist())


def whole(expr: Expr, scope: Scope, name: str, most: float) -> int:
    value = number(expr, scope, name)
    if value != int(value) or value < 1:
        raise expr.error(f"{name} must be a whole number, 1 or more.")
    if value > most:
        raise expr.error(f"{name} is {value:,.15g}, and the limit is {most:,.0f}.")
    return int(value)


def flag(expr: Expr, scope: Scope, name: str) -> bool:
    column = evaluate(expr, replace(scope, table=None) if expr.text in ("T", "F") else scope)
    if column.kind != "logical" or len(column) != 1 or column.missing[0]:
        raise expr.error(f"{name} must be TRUE or FALSE.")
    return bool(column.values[0])


def word(expr: Expr, scope: Scope, name: str) -> str:
    """Quotes may be left off a word that is not a name in `env`."""
    if isinstance(expr, Name) and expr.name not in scope.env:
        return expr.name
    column = evaluate(expr, scope)
    if not column.has_levels or len(column) != 1 or column.missing[0]:
        raise expr.error(f"{name} must be a word in quotes.")
    return column.levels[column.values[0]]


def choice(expr: Expr, scope: Scope, name: str, choices: Sequence[str]) -> str:
    typed = word(expr, scope, name)
    meant = _SPELLINGS.get(typed.lower(), typed.lower())
    for candidate in choices:
        if candidate.lower() == meant:
            return candidate
    nearest = suggestion(typed, (f'"{c}"' for c in choices), "choices")
    every = f" The choices are {listing(choices)}." * nearest.startswith("Did")
    raise expr.error(f'{name} cannot be "{typed}".', nearest + every)


def _share(expr: Expr, scope: Scope, name: str, example: str) -> float:
    if not 0 < (value := number(expr, scope, name)) < 1:
        raise expr.error(f"{name} must lie between 0 and 1.", f"For example: {example}.")
    return value


@record
class Scheme:
    name: str  # a step's name, "sample", "swap", or "none" for a plain value
    step: Step
    resamples: int = DEFAULT_RESAMPLES
    exact: str = "never"  # or "always", or "if few"
    replace: bool = False
    method: str = ""
    block: int | None = None
    size: int | None = None

    def arg(self, name: str) -> Expr | None:
        return self.step.args.get(name)

    def marked(self, name: str) -> bool:
        """A mark that the course form left."""
        return getattr(self.arg(name), "value", False) is True

    @property
    def makes_null(self) -> bool:
        return self.name in ("shuffle", "flip", "swap", "simulate") and not self.marked(
            "unobserved"
        )


@record
class Settings:
    scheme: Scheme
    test: TestOptions | None
    interval: IntervalOptions | None

    @property
    def inverts(self) -> bool:
        return self.interval is not None and self.scheme.makes_null


def settings(spec: Spec, scope: Scope) -> Settings:
    scheme, steps = _scheme(spec.scheme or _default_scheme(spec), spec, scope), spec.steps
    if not spec.infers:
        return Settings(scheme, None, None)
    tests = scheme.makes_null or "test" in steps
    check_questions(scheme, steps, tests)
    interval = None
    if "confint" in steps or not tests:
        interval = interval_options(steps.get("confint"), scope)
    return Settings(scheme, _test_options(steps, scope) if tests else None, interval)


def _default_scheme(spec: Spec) -> Step:
    statistic, name = spec.statistic, "resample"
    for_intervals = bool(statistic.functions & {"each", "predict"}) and not as_call(
        statistic, "max", "min"
    )
    for_intervals |= "coef" in statistic.functions and not as_call(statistic, "coef")
    if not spec.infers:
        name = "none"
    elif (spec.groups or spec.model) and "confint" not in spec.steps and not for_intervals:
        name = "shuffle"
    elif as_call(statistic, "chisq") and not spec.groups:
        name = "simulate"
    return Step(name, statistic)


def _scheme(step: Step, spec: Spec, scope: Scope) -> Scheme:
    args, found = step.args, dict[str, Any]()
    if "replace" in args:
        found["replace"] = flag(args["replace"], scope, "replace")
    can_list = step.name in ("shuffle", "flip", "simulate") and not found.get("replace")
    if "n" not in args:
        found["exact"] = "if few" if can_list and step.name != "simulate" else "never"
    elif args["n"].text not in ("all", '"all"'):
        if isinstance(args["n"], Name) and scope.is_column(args["n"].name):
            fix = (
                f"For blocks write {step.name}(within={args['n'].text}); for example shuffle(1000)."
            )
            raise args["n"].error(
                f"{step.name}() takes the number of resamples, not a column.", fix
            )
        found["resamples"] = whole(args["n"], scope, "The number of resamples", limits.RESAMPLES)
    elif can_list:
        found["exact"] = "always"
    else:
        raise args["n"].error(
            "Draws with replacement are too many to list.", "Give a number: 10000."
        )
    for name in {"block", "size"} & set(args):
        found[name] = whole(args[name], scope, name, limits.EXPANDED_ROWS)
    if "method" in args and not spec.model:
        fix = 'For the kind of interval, write | confint(method="bca").'
        raise args["method"].error(f"In {step.name}(), method= is for lm() and glm() only.", fix)
    if "method" in args:
        found["method"] = choice(
            args["method"], scope, "method", METHODS if step.name == "shuffle" else BOOTSTRAPS
        )
    if "block" in args and "cluster" in args:
        raise args["block"].error(
            "block= and cluster= are two ways to keep rows together.", "Choose one."
        )
    return Scheme(step.name, step, **found)


def check_questions(scheme: Scheme, steps: dict[str, Step], tests: bool) -> None:
    if "adjust" in steps and not tests:
        raise steps["adjust"].call.error(
            "adjust() changes p-values, and this makes none.", "Add | test()."
        )
    if "test" in steps and not scheme.makes_null and (scheme.name != "resample" or scheme.size):
        fix = (
            "Write, for example, prop(240, n=428) | simulate(p=0.5), "
            "or mean(y) | resample() | test(null=0)."
        )
        raise steps["test"].call.error(
            "There is no observed value and null distribution to compare.", fix
        )
    if "confint" not in steps:
        return
    confint, method = steps["confint"].call, steps["confint"].args.get("method")
    if scheme.makes_null and (scheme.name not in ("shuffle", "flip") or scheme.replace):
        cause = "These draws follow the null hypothesis, so they give no interval for the estimate."
        raise confint.error(cause, "For an interval, use resample().")
    if method and (scheme.makes_null or scheme.name == "jackknife"):
        cause = f"After {scheme.name}() there is one kind of interval, so method= does not apply."
        raise method.error(cause, "Remove it, or use resample().")
    if (
        method
        and (scheme.name != "resample" or scheme.size)
        and method.text.lower() in ('"bca"', '"studentized"')
    ):
        raise method.error("This method needs resamples of the data's own size.", "Remove method=.")


def interval_options(step: Step | None, scope: Scope) -> IntervalOptions:
    args, found = step.args if step else {}, dict[str, Any]()
    if "level" in args and isinstance(getattr(args["level"], "value", None), str):
        raise args["level"].error(
            "The level comes first.", f"Write confint(method={args['level'].text})."
        )
    if "level" in args:
        found["level"] = _share(args["level"], scope, "The level", "0.95 for 95%")
    if "method" in args:
        found["method"] = choice(args["method"], scope, "method", INTERVALS)
    return IntervalOptions(**found)


def _test_options(steps: dict[str, Step], scope: Scope) -> TestOptions:
    readers = {
        "alternative": lambda e: choice(e, scope, "alternative", ("two-sided", "greater", "less")),
        "null": lambda e: number(e, scope, "null"),
        "alpha": lambda e: _share(e, scope, "alpha", "0.05 for 5%"),
        "two_sided": lambda e: choice(e, scope, "two_sided", ("abs", "double")),
        "plus_one": lambda e: flag(e, scope, "plus_one"),
    }
    args = steps["test"].args if "test" in steps else {}
    found: dict[str, Any] = {name: readers[name](expr) for name, expr in args.items()}
    if "adjust" in steps:
        found["adjusts_verdict"] = True
        if method := steps["adjust"].args.get("method"):
            found["adjustment"] = choice(method, scope, "The adjustment", ADJUSTMENTS)
    return TestOptions(**found)
