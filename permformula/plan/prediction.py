"""`predict(x=60)`: rows of the design for values that are not in the data."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.casts import as_predictor
from permformula.data.checks import as_logical
from permformula.data.column import Column
from permformula.data.conversion import to_column
from permformula.data.dates import as_days
from permformula.data.design import design
from permformula.data.expressions import evaluate, reads_rows
from permformula.data.functions import concatenated
from permformula.data.scope import Scope
from permformula.data.table import Table
from permformula.errors import listing, suggestion
from permformula.language.syntax import Call, Expr, Name
from permformula.plan.models import Fit


def points(call: Call, fit: Fit) -> tuple[Array, Array, list[str]]:
    """The design's rows, their offsets and their names."""
    fitting, scope = fit.fitting, fit.frame.scope
    if fitting.effects:
        raise call.error(
            "A prediction needs the absorbed effects, which are not estimated.",
            f"Write factor({fitting.effects[0].expr.text}) before the bar.",
        )
    variables = [*fitting.predictors.values(), *fitting.offsets]
    parts = (part for own in variables for part in own.expr.walk())
    read = [part for part in parts if isinstance(part, Name) and reads_rows(part, scope)]
    data = {part.name: evaluate(part, scope) for part in read}
    given = _given(call, list(data), scope)
    assert scope.table
    count, known = max(map(len, given.values()), default=1), scope.table.length
    given = {name: column.take(np.arange(count) % len(column)) for name, column in given.items()}
    # As rows with a count of 0, the new values are scaled by the data's rules, and change none.
    counts = np.ones(known, np.int64) if scope.table.counts is None else scope.table.counts
    longer = Table(known + count).changed(
        counts=np.pad(counts, (0, count)),
        values={n: _appended(data[n], c, call) for n, c in given.items()},
    )

    def at_points(expr: Expr) -> Column:
        column = evaluate(expr, scope.on(longer))
        new = column.take(np.arange(known, len(column)))
        if len(new) != count or new.missing.any() or np.isinf(new.values).any():
            raise call.error(f"{expr.label} has no value there.")
        if not column.take(np.arange(known)).equals(
            evaluate(expr, replace(scope, table=scope.table))
        ):
            raise call.error(
                f"{expr.label} would change with the new rows.", "Compute that column first."
            )
        return new

    columns = {
        key: _recoded(as_predictor(at_points(own.expr), own.expr), fit.columns[key], call)
        for key, own in fitting.predictors.items()
    }
    offsets = sum((at_points(own.expr).floats for own in fitting.offsets), np.zeros(count))
    shown = {name: column.as_labels().shown() for name, column in given.items()}
    names = [
        f"predict({', '.join(f'{n} = {v[i]}' for n, v in shown.items())})" for i in range(count)
    ]
    return design(fitting.terms, columns, count).matrix.T, offsets, names


def _given(call: Call, needed: list[str], scope: Scope) -> dict[str, Column]:
    for name, value in call.keywords.items():
        if name not in needed:
            raise value.error(
                f"The model does not use {name}.", suggestion(name, needed, "predictors")
            )
    if (lacking := [name for name in needed if name not in call.keywords]) or call.args:
        raise call.error(
            f"predict() needs a named value for {listing(lacking or needed)}.",
            f"Write predict({', '.join(f'{name}=...' for name in needed)}).",
        )
    given = {name: evaluate(call.keywords[name], scope) for name in needed}
    lengths = {len(column) for column in given.values()}
    if len(lengths - {1}) > 1 or not all(0 < length <= 1000 for length in lengths):
        raise call.error("Give one value for each predictor, or equally many, up to 1,000.")
    return given


def _appended(data: Column, new: Column, call: Call) -> Column:
    if data.unit:
        new = as_days(new, call)
    if new.has_levels and not data.has_levels:
        raise call.error(f'"{new.shown()[0]}" is text, but that column holds numbers.')
    both = replace(concatenated([data, _as_labelled_in(data, new)], call), codes=data.codes)
    if data.kind == "date" and both.kind != "date":
        raise call.error("That column holds dates.", 'Write one in quotes, as in "2024-01-31".')
    if data.kind == "factor":
        return replace(
            both.recoded(tuple(dict.fromkeys((*data.levels, *both.levels)))), kind="factor"
        )
    return both if data.has_levels else replace(both, kind=data.kind)


def _as_labelled_in(data: Column, new: Column) -> Column:
    """TRUE as the label T, and a code as its value label."""
    if new.has_levels or not data.has_levels:
        return new
    truth = as_logical(replace(data, values=np.arange(len(data.levels))))
    labels = {code: label for label, code in (data.codes or {}).items()}
    if not labels and truth.kind == "logical":
        labels = dict(zip(truth.values, data.levels, strict=True))
    if not all(value in labels for value in new.floats):
        return new
    return to_column([labels[value] for value in new.floats])


def _recoded(column: Column, like: Column, call: Call) -> Column:
    if not like.has_levels:
        return column
    labels = column.as_labels()
    if (found := labels.recoded(like.levels)).missing.any():
        unknown = labels.shown()[found.missing][0]
        raise call.too_little(
            f'The model has seen no level "{unknown}".', suggestion(unknown, like.levels, "levels")
        )
    return found
