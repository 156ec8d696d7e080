"""Handing a script's expressions and columns to the planner and to its evaluator."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import pandas as pd

from permformula import compiled
from permformula.data.casts import as_predictor
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.functions import FUNCTIONS, Arguments
from permformula.data.table import as_pandas
from permformula.language import course, formula, templates
from permformula.language.models import MODELS
from permformula.language.redraws import RANDOM
from permformula.language.spec import FollowUp, Spec
from permformula.language.steps import STEPS
from permformula.language.syntax import Call, Expr, Name
from permformula.records import cached_property, record
from permformula.results.result import Result
from permformula.statistics.table import STATISTICS

KNOWN = frozenset({
    *FUNCTIONS, *STATISTICS, *STEPS, *MODELS, *RANDOM, *templates.WORDS,
    "do", "diff", "nrow", "filter", "subset", "cbind", "predict", "deviance",
})  # fmt: skip


@record
class Held(Name):
    """An expression that the session has worked out. The planner finds its value by name."""

    original: Expr

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.original.spelled(hidden)

    @cached_property
    def label(self) -> str:
        return self.original.label


def array(column: Column) -> Any:
    """A column as pandas would hold it."""
    if column.kind == "date":
        return pd.to_datetime(column.shown(), format="ISO8601", errors="coerce").array
    return column.shown() if column.kind == "text" else as_pandas(column)


def predictor_of(expr: Expr, columns: Mapping[str, Column]) -> Column:
    return as_predictor(column_of(expr, columns), expr)


def on_columns(call: Call, exprs: dict[str, Expr], columns: dict[str, Column]) -> Column:
    """One of the functions that a formula may call, with its arguments evaluated."""
    return FUNCTIONS[call.function].apply(Arguments(call, exprs, columns, None))


def plain(call: Expr, columns: Mapping[str, Column]) -> Any:
    """A course line with nothing random in it."""
    spec = course.lower(call, ())
    assert isinstance(spec, Spec)
    return compiled.Plan(call.text, spec, _scope(columns)).run(rng=0)


def _scope(columns: Mapping[str, Column]) -> Any:
    return compiled.scope_of({name: array(c) for name, c in columns.items()} or None, None)


_read = lru_cache(maxsize=64)(formula.read_tree)


def planned(expr: Expr, written: str, table: Any, env: Mapping[str, Any]) -> compiled.Plan:
    """A `do` line, or a formula in the short form."""
    spec = _read(expr)
    assert isinstance(spec, Spec)
    return compiled.Plan(written, spec, compiled.scope_of(table, env))


def interval(call: Call, result: Result, options: Mapping[str, Expr]) -> pd.DataFrame:
    line = course.lower(call.call("confint", **options), ())
    assert isinstance(line, FollowUp)
    return compiled.follow_up(line, result, None)


def column_of(expr: Expr, columns: Mapping[str, Column]) -> Column:
    return evaluate(expr, _scope(columns))


def is_of_do(result: Any) -> bool:
    return isinstance(result, Result) and result._outcome.question.spec.presentation is not None


def checked_seed(rng: Any, env: Any) -> int:
    """Refuses what `permformula.run` would."""
    compiled.scope_of(None, env)
    return compiled._seed(rng)
