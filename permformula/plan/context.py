"""What every planner is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import refuse_stray_words
from permformula.data.scope import Scope
from permformula.errors import FormulaError
from permformula.language.spec import Spec
from permformula.language.syntax import Expr, Name
from permformula.plan.settings import Scheme, Settings
from permformula.records import record
from permformula.statistics.quantity import Quantity


@record
class Context:
    spec: Spec
    scope: Scope
    settings: Settings
    inner: Callable[[Spec, Context], Quantity]  # plans an analysis that stands inside this one
    draws: Array | None
    streams: Iterator[int]  # numbers for samplers that must be independent

    @property
    def scheme(self) -> Scheme:
        return self.settings.scheme


class TooLittleError(FormulaError):
    """Too little data for one part of an analysis. Among several, it spoils only that part."""


def too_little(expr: Expr, cause: str, fix: str = "") -> TooLittleError:
    return TooLittleError(cause, fix, expr.span)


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
