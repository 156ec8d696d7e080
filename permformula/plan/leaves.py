"""The calls of a statistic that read columns: which they are, and the values they read."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_stray_words
from permformula.data.column import Column
from permformula.data.expressions import evaluate, guarded, python_value
from permformula.data.scope import Scope
from permformula.errors import FormulaError, listing, suggestion
from permformula.language.arguments import bind
from permformula.language.models import MODELS
from permformula.language.spec import Inner
from permformula.language.syntax import Call, Expr, Name, is_dot
from permformula.plan import settings
from permformula.plan.context import Context, Rows
from permformula.plan.statistic import COMBINERS, bare_columns, unknown_statistic
from permformula.rounding import tie_codes
from permformula.statistics import STATISTICS
from permformula.statistics.combine import REDUCERS
from permformula.statistics.table import Statistic

_ON_MODELS = ("coef", "anova", "rsquared", "deviance", "predict")


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
class Values:
    """What one leaf reads: columns by rows, with NaN for missing."""

    matrix: Array
    names: list[str]
    exprs: tuple[Expr, ...]  # one for each column, or just the dot
    noise: float = 0.0
    labels: Column | None = None  # for a table of counts, or text for a user's function
    successes: tuple[str, ...] = ()


def read(leaf: Leaf, rows: Rows, scope: Scope | None = None) -> Values:
    if any(map(is_dot, leaf.columns)):
        if len(leaf.columns) > 1 or leaf.reads == "labels":
            raise leaf.call.error(
                "A dot stands alone, for all the numeric columns.", "Write mean(.) ~ g."
            )
        names, matrix = every_number(leaf.columns[0], rows.context)
        if leaf.reads == "successes" and len(
            other := np.flatnonzero(
                (matrix * (1 - matrix) != 0).any(axis=1, where=matrix == matrix)
            )
        ):
            raise leaf.call.error(f"The column {names[other[0]]} holds values other than 0 and 1.")
        return Values(matrix, names, leaf.columns)
    columns = [rows.column(expr, scope) for expr in leaf.columns]
    converted = [
        _converted(leaf, column, expr, rows)
        for column, expr in zip(columns, leaf.columns, strict=True)
    ]
    values, labels, successes = zip(*converted, strict=True)
    return Values(
        values[0][None] if len(values) == 1 else np.array(values),
        [expr.label for expr in leaf.columns],
        leaf.columns,
        max(column.noise for column in columns),
        labels[0] if len(labels) == 1 else None,
        successes,
    )


def every_number(dot: Expr, context: Context) -> tuple[list[str], Array]:
    """What a dot stands for."""
    table = context.scope.table
    names, matrix, others = (
        table.numeric(context.spec.mentioned) if table else ([], np.empty(0), [])
    )
    for name in others:
        assert table
        refuse_stray_words(table.column(name), Name(dot.span, name))
    if not names:
        raise dot.error("There are no numeric columns left for the dot to stand for.")
    return names, matrix


def _converted(
    leaf: Leaf, column: Column, expr: Expr, rows: Rows
) -> tuple[Array, Column | None, str]:
    if leaf.reads == "successes":
        values, success = _successes(leaf, column, expr, rows.context.scope)
        return values, None, success
    takes_text = (
        bool(rows.context.scope.function(leaf.call.function))
        and column.has_levels
        and len(leaf.columns) == 1
    )
    if leaf.reads == "labels" or takes_text:
        refuse_stray_words(column, expr)
        as_groups(column, expr)
        labels = column.as_labels()
        if (
            column.kind == "number"
            and rows.context.spec.infers
            and len(labels.levels) > max(20, len(column) / 2)
        ):
            cause = (
                f"{expr.label} has {len(labels.levels):,} different values, "
                "but a table needs categories."
            )
            raise expr.error(
                cause, f"Write ks({expr.text}) or mean({expr.text}), or group it with cut()."
            )
        return np.where(labels.missing, np.nan, labels.values), labels, ""
    return as_numbers(column, expr, f"{leaf.call.function}()"), None, ""


def _successes(leaf: Leaf, column: Column, expr: Expr, scope: Scope) -> tuple[Array, str]:
    if leaf.success:
        success = evaluate(leaf.success, scope)
        if len(success) != 1 or success.missing[0]:
            raise leaf.success.error("success= names one level.")
        name, levels = success.as_labels().shown()[0], column.as_labels().levels
        if column.kind == "logical" and name in ("TRUE", "FALSE", "1", "0"):
            return column.values if name in "TRUE1" else 1 - column.values, name
        if name not in levels and len(levels) > 1:
            raise leaf.success.error(
                f'{expr.label} has no level "{name}".', suggestion(name, levels, "levels")
            )
        return evaluate(
            expr.call("==", expr, leaf.success), replace(scope, stand_ins={expr.key: column})
        ).values, name
    if column.kind == "logical":
        return column.values, column.names[0] if column.names else "TRUE"
    if (
        column.kind == "number"
        and ((column.values == 0) | (column.values == 1) | column.missing).all()
    ):
        return column.floats, "1"
    levels = as_groups(column, expr).levels or ("",)
    example = (
        f'{expr.text} == "{levels[-1]}"'
        if column.has_levels
        else f"{expr.text} > {levels[len(levels) // 2]}"
    )
    raise expr.error(
        f"{leaf.call.function}() needs to know which of {listing(levels, 'or', 4)} is the success.",
        f"Write {leaf.call.function}({example}), or add success=.",
    )


def as_read(leaf: Leaf, matrix: Array, noise: float) -> Array:
    """On the rows in use."""
    return np.array([tie_codes(row, noise) for row in matrix]) if leaf.reads == "ranks" else matrix
