"""The calls of a statistic that read columns: which they are, and their options."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.data.users import guarded, python_value
from permformula.errors import FormulaError
from permformula.language.arguments import bind
from permformula.language.models import MODELS
from permformula.language.spec import Inner
from permformula.language.syntax import Call, Expr
from permformula.plan import settings
from permformula.plan.context import Context
from permformula.plan.statistic import COMBINERS, bare_columns, unknown_statistic
from permformula.records import record
from permformula.statistics import STATISTICS
from permformula.statistics.combine import REDUCERS
from permformula.statistics.table import Statistic

_ON_MODELS = ("coef", "anova", "rsquared", "deviance", "predict")


@record
class Leaf:
    call: Call
    columns: tuple[Expr, ...]
    statistic: Statistic | None  # None for a user's function
    options: dict[str, Any] = field(default_factory=dict)
    success: Expr | None = None
    function: Callable[..., Any] | None = None
    batched: bool = False
    together: bool = False  # the function takes all the columns at once

    @property
    def reads(self) -> str:
        return self.statistic.reads if self.statistic else "anything"

    @property
    def sorts(self) -> bool:
        return bool(self.statistic and (self.statistic.sorts or self.options.get("trim")))


def find_leaves(expr: Expr, context: Context) -> list[Leaf]:
    scope = context.scope

    def is_summary(call: Call) -> bool:
        if scope.function(call.function):
            return call is expr or not _transforms(call, scope)
        return call.function in STATISTICS or call.function in REDUCERS

    if not isinstance(expr, Call):
        return []
    reads_summaries = any(
        isinstance(e, Inner) or (isinstance(e, Call) and is_summary(e))
        for a in expr.args[:1]
        for e in a.walk()
    ) and not bare_columns(expr.args[0], is_summary, context)
    if is_summary(expr) and not reads_summaries:
        return [_leaf(expr, scope)]
    if expr.function in (*MODELS, *_ON_MODELS):
        raise expr.error(
            "This needs a model on the right of the ~.", "Write, for example, coef(x) ~ lm(y ~ x)."
        )
    if not (
        expr.is_operator
        or expr.function in COMBINERS
        or is_summary(expr)
        or expr.function == "nrow"
    ):
        raise unknown_statistic(
            expr, [*STATISTICS, *(name for name in scope.env if scope.function(name))]
        )
    return [leaf for child in expr.children for leaf in find_leaves(child, context)]


def _transforms(call: Call, scope: Scope) -> bool:
    """Only calling a user's function tells `mean(boxcox(y))` from `mean(gini(y))`."""
    try:
        return len(evaluate(call, scope)) > 1
    except FormulaError:
        return False


def _leaf(call: Call, scope: Scope) -> Leaf:
    if not call.args:
        raise call.error(f"{call.function}() needs a column.", f"Write {call.function}(y).")
    if function := scope.function(call.function):
        return _users_leaf(call, function, scope)
    if call.function not in STATISTICS:
        by_sorting = REDUCERS[call.function]
        return Leaf(
            call,
            call.args,
            None,
            function=lambda v, axis=-1: by_sorting(v, axis=axis, keepdims=False),
            batched=True,
        )
    statistic, columns, keywords = STATISTICS[call.function], call.args, dict(call.keywords)
    keywords.pop("na.rm", None)  # missing values are always left out
    if statistic.unnamed and len(columns) > 1 and statistic.unnamed not in keywords:
        columns, keywords[statistic.unnamed] = columns[:-1], columns[-1]
    bind(
        call.call(call.function, **keywords),
        (),
        [*statistic.options, *["success"] * (statistic.reads == "successes")],
    )
    options = {
        name.replace(".", "_"): _option(keywords[name], default, scope, name)
        if name in keywords
        else default
        for name, default in statistic.options.items()
    }
    return Leaf(call, columns, statistic, options, keywords.get("success"))


def _option(expr: Expr, default: Any, scope: Scope, name: str) -> Any:
    readers = {
        bool: settings.flag,
        float: settings.number,
        str: settings.word,
        tuple: settings.numbers,
    }
    return readers[type(default)](expr, scope, name)


def _users_leaf(call: Call, function: Callable[..., Any], scope: Scope) -> Leaf:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in functions do not say
        parameters = {}  # type: ignore[assignment]
    columns = tuple(
        a
        for a in call.args
        if not all(map(scope.is_constant, a.names)) or len(evaluate(a, scope)) > 1
    )
    extras = [python_value(evaluate(arg, scope)) for arg in call.args if arg not in columns]
    keywords = {name: python_value(evaluate(arg, scope)) for name, arg in call.keywords.items()}
    required = [
        p for p in parameters.values()
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        and p.name not in ("axis", *keywords)
    ]  # fmt: skip
    safe = guarded(function, call)

    def bound(*arrays: Array, **axis: int) -> Any:
        result = np.asarray(safe(*arrays, *extras, **keywords, **axis))
        if result.dtype.kind not in "biuf" or result.size != (len(arrays[0]) if axis else 1):
            raise call.error(
                f"{call.function}() must return one number for each array it is given."
            )
        return result.reshape(-1 if axis else ())

    if not columns:
        raise call.error(f"{call.function}() needs a column.", f"Write {call.function}(y).")
    return Leaf(
        call,
        columns,
        None,
        function=bound,
        batched="axis" in parameters,
        together=len(required) - len(extras) > 1,
    )
