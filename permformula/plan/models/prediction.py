"""`predict(x=60)`: rows of the design for values that are not in the data."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.design import design
from permformula.data.expressions import evaluate
from permformula.data.functions import concatenated
from permformula.data.scope import Cases
from permformula.errors import listing, suggestion
from permformula.language.syntax import Call, Expr, Name
from permformula.plan.models.frame import Frame


def points(call: Call, frame: Frame) -> tuple[Array, Array, list[str]]:
    """The design's rows, their offsets and their names."""
    variables, scope = frame.variables, frame.variables.rows.context.scope
    exprs = [
        *(variables.terms.variables[key] for key in variables.columns),
        *variables.terms.offsets,
    ]
    needed = list(
        dict.fromkeys(name for expr in exprs for name in expr.names if scope.is_column(name))
    )
    given = _given(call, needed, frame)
    count, known = max(map(len, given.values()), default=1), variables.rows.length
    given = {name: column.take(np.arange(count) % len(column)) for name, column in given.items()}
    # The new rows go below the data, so that scale() and poly() treat them by the data's rules.
    longer = {
        Name(call.span, n).key: _appended(scope.lookup(Name(call.span, n)), c, call)
        for n, c in given.items()
    }
    cases = variables.rows.scope.cases or Cases(known, np.arange(known))
    scope = replace(scope, stand_ins=longer, cases=replace(cases, length=known + count))

    def at_points(expr: Expr) -> Column:
        column = evaluate(expr, scope)
        if (
            len(column) != known + count
            or column.missing[known:].any()
            or np.isinf(column.values[known:]).any()
        ):
            raise call.error(f"{expr.label} has no value there.")
        return column.take(np.arange(known, known + count))

    columns = {
        key: _recoded(at_points(variables.terms.variables[key]), own, call)
        for key, own in frame.columns.items()
    }
    offsets = sum((at_points(expr).floats for expr in variables.terms.offsets), np.zeros(count))
    shown = {name: column.as_labels().shown() for name, column in given.items()}
    names = [
        f"predict({', '.join(f'{n} = {v[i]}' for n, v in shown.items())})" for i in range(count)
    ]
    return design(variables.terms, columns, count).matrix.T, offsets, names


def _given(call: Call, needed: list[str], frame: Frame) -> dict[str, Column]:
    scope = frame.variables.rows.context.scope
    example = f"Write predict({', '.join(f'{name}=...' for name in needed)})."
    for name, value in call.keywords.items():
        if name not in needed:
            raise value.error(
                f"The model does not use {name}.", suggestion(name, needed, "predictors")
            )
    if (lacking := [name for name in needed if name not in call.keywords]) or call.args:
        raise call.error(
            f"predict() needs a named value for {listing(lacking or needed)}.", example
        )
    given = {name: evaluate(call.keywords[name], scope) for name in needed}
    if len({len(column) for column in given.values()} - {1}) > 1 or any(
        not 0 < len(c) <= 1000 for c in given.values()
    ):
        raise call.error("Give one value for each predictor, or equally many, up to 1,000.")
    return given


def _appended(data: Column, new: Column, call: Call) -> Column:
    if new.has_levels and not data.has_levels:
        raise call.error(f'"{new.shown()[0]}" is text, but that column holds numbers.')
    both = concatenated([data, new], call)
    return both if data.has_levels else replace(both, kind=data.kind)


def _recoded(column: Column, like: Column, call: Call) -> Column:
    if not like.has_levels:
        return column
    labels = column.as_labels().shown().tolist()
    if unknown := [label for label in labels if label not in like.levels]:
        raise call.error(
            f'The model has seen no level "{unknown[0]}".',
            suggestion(unknown[0], like.levels, "levels"),
        )
    return replace(like, values=np.array([like.levels.index(label) for label in labels]))
