"""A model's variables and responses, read from the data, and its design on some of the rows."""

from __future__ import annotations

from dataclasses import field, replace
from functools import partial

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_infinite, refuse_stray_words
from permformula.data.column import Column
from permformula.data.design import Design, design
from permformula.data.expressions import evaluate
from permformula.errors import counted
from permformula.language.models import Terms, expand
from permformula.language.spec import Model
from permformula.language.syntax import Expr, Name, is_dot
from permformula.plan.context import Context, every_number, too_little
from permformula.plan.rows import Rows, Subset
from permformula.records import cached_property, record
from permformula.statistics.regression.basis import Basis
from permformula.statistics.regression.model import Regression


@record
class Variables:
    """For every row of the table."""

    model: Model
    terms: Terms
    rows: Rows
    columns: dict[str, Column]
    responses: Array
    names: list[str]
    offset: Array
    weights: Array | None
    success: str = ""


def read_variables(context: Context) -> list[tuple[Variables, Subset]]:
    """For each level of by()."""
    model, scope = context.spec.model, context.scope
    assert model
    dotted = is_dot(model.responses[0])
    if dotted and "." in model.terms.names:
        raise model.terms.error("A dot can stand on one side of a model only.", "Name the terms.")
    terms = expand(model.terms, _other_columns(model, context) if "." in model.terms.names else ())
    from_table = dotted or scope.reads_table(model.responses[0])
    rows = Rows(
        context,
        scope.table.length
        if scope.table and from_table
        else len(evaluate(model.responses[0], scope)),
    )
    read = partial(_variables, model, terms)
    return rows.levels(model.parts, read(rows), read)


def _variables(model: Model, terms: Terms, rows: Rows) -> Variables:
    used = {key for term in terms.terms for key in term}
    if twice := [terms.variables[r.key] for r in model.responses if r.key in used]:
        raise twice[0].error("The response cannot also be a term of its own model.", "Remove it.")
    columns = {
        key: rows.require(_variable(expr, rows))
        for key, expr in terms.variables.items()
        if key in used
    }
    offset = sum(
        (_numbers(expr, rows, "an offset") for expr in terms.offsets), np.zeros(rows.length)
    )
    weights = _numbers(model.weights, rows, "weights=") if model.weights else None
    if model.weights and weights is not None and (weights < 0).any():
        raise model.weights.error("Weights cannot be negative.")
    if is_dot(model.responses[0]):
        names, responses = every_number(model.responses[0], rows.context)
        return Variables(
            model, terms, rows, columns, responses, names, offset, _nonzero(weights, rows)
        )
    responses, weights, success = _responses(model, rows, weights)
    names = [response.label for response in model.responses][: len(responses)]
    return Variables(
        model, terms, rows, columns, responses, names, offset, _nonzero(weights, rows), success
    )


def _other_columns(model: Model, context: Context) -> list[str]:
    """As in R, all but the response; nor any column that only arranges the analysis."""
    spec, table = context.spec, context.scope.table
    steps = (*spec.steps.values(), context.scheme.step)
    arranging = [
        arg
        for step in steps
        for name, arg in step.args.items()
        if name in ("within", "cluster", "column")
    ]
    taken = {name for expr in (*model.responses, *arranging) for name in expr.names}
    return [name for name in table.names if name not in taken] if table else []


def _variable(expr: Expr, rows: Rows) -> Column:
    column = rows.column(expr)
    if column.kind == "date" or (
        column.kind == "text"
        and all("," in level and level[:1].isdigit() for level in column.levels)
    ):
        as_numbers(column, expr, "a model")
    refuse_stray_words(column, expr)
    return column


def _numbers(expr: Expr, rows: Rows, use: str) -> Array:
    return as_numbers(rows.require(rows.column(expr)), expr, use)


def _nonzero(weights: Array | None, rows: Rows) -> Array | None:
    if weights is not None:
        rows.require(Column("number", np.where(weights == 0, np.nan, 0)))
    return weights


def _responses(model: Model, rows: Rows, weights: Array | None) -> tuple[Array, Array | None, str]:
    first = model.responses[0]
    if (
        model.family == "binomial"
        and len(model.responses) == 1
        and (column := rows.column(first)).has_levels
    ):
        refuse_stray_words(column, first)
        levels = rows.require(as_groups(column, first, rows.kept))
        return (levels.values > 0)[None] * 1.0, weights, " or ".join(levels.levels[1:])
    values = np.array([_numbers(expr, rows, "a response") for expr in model.responses])
    if model.family != "binomial" or len(values) != 2:
        return values, weights, ""
    if (values < 0).any():
        raise first.error(
            "In a binomial model, cbind() holds the counts of successes and of failures."
        )
    trials = values.sum(axis=0)
    return (
        values[:1] / np.where(trials, trials, 1),
        trials * (1 if weights is None else weights),
        "",
    )


@record
class Frame:
    """The model on some rows, in the sampler's order, for some of the responses."""

    variables: Variables
    rows: Array | None
    responses: Array  # which
    _fits: dict[bool, tuple[Design, Regression]] = field(default_factory=dict)

    def taken(self, values: Array) -> Array:
        return values if self.rows is None else values.take(self.rows, axis=-1)

    @cached_property
    def cases(self) -> int:
        return self.variables.rows.length if self.rows is None else len(self.rows)

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {
            key: self._column(key, column.take(self.rows))
            for key, column in self.variables.columns.items()
        }

    def _column(self, key: str, column: Column) -> Column:
        expr = self.variables.terms.variables[key]
        if column.kind == "number":
            refuse_infinite(column.values, expr, self.rows)
            return column
        groups = as_groups(column, expr)
        if len(groups.levels) < 2:
            raise too_little(
                expr,
                f"{expr.label} has only one level here, {groups.levels[0]}.",
                "Remove it from the model.",
            )
        return groups

    @cached_property
    def y(self) -> Array:
        variables, model = self.variables, self.variables.model
        y = self.taken(
            variables.responses
            if len(self.responses) == len(variables.names)
            else variables.responses[self.responses]
        )
        low, high = {"gaussian": (-1e300, 1e300), "binomial": (0, 1), "poisson": (0, 1e300)}[
            model.family
        ]
        if len(wrong := np.flatnonzero((y.min(axis=1) < low) | (y.max(axis=1) > high))):
            expr = Name(model.responses[0].span, variables.names[self.responses[wrong[0]]])
            refuse_infinite(y[wrong[0]], expr, self.rows)
            fix = "Give 0 and 1, a condition, two labels, or cbind(successes, failures)." * (
                high == 1
            )
            raise expr.error(f"{expr.name} is outside the range of a {model.family} response.", fix)
        return y

    def fit(self, sum_to_zero: bool = False) -> tuple[Design, Regression]:
        if sum_to_zero not in self._fits:
            self._fits[sum_to_zero] = self._fitted(
                design(self.variables.terms, self.columns, self.cases, sum_to_zero)
            )
        return self._fits[sum_to_zero]

    def _fitted(self, matrix: Design) -> tuple[Design, Regression]:
        variables, model = self.variables, self.variables.model
        if not matrix.names:
            raise model.terms.error("The model has no terms.")
        offset, weights = (
            self.taken(variables.offset),
            None if variables.weights is None else self.taken(variables.weights),
        )
        for values in (matrix.matrix.T, offset, np.ones(1) if weights is None else weights):
            refuse_infinite(values, model.call, self.rows)
        root_weights = (
            np.sqrt(weights) if weights is not None and model.family == "gaussian" else None
        )
        basis = Basis(matrix.matrix, variables.terms.intercept, root_weights)
        if basis.rank >= self.cases + (model.family != "gaussian") or not basis.rank:
            cause = (
                f"The model has {counted(len(matrix.names), 'coefficient')} for "
                f"{counted(self.cases, 'row')}, so nothing is left to measure its error."
            )
            raise too_little(
                model.call, cause if basis.rank else "Every column of the model is zero."
            )
        prior = np.ones(self.cases) if weights is None else weights
        fitted = Regression(basis, self.y, model.family, offset, prior)
        if not fitted.is_linear and np.isnan(fitted.coordinates).any(axis=1).all():
            raise too_little(
                model.call,
                "The fit does not converge: the terms separate the outcomes perfectly, "
                "so a coefficient is infinite.",
                "Remove the term that does so, or merge its levels.",
            )
        return matrix, fitted

    def shifted(self, column: int, amount: float) -> Frame:
        """With this much of one coefficient's effect moved into the offset."""
        offset = self.variables.offset.copy()
        rows = self.variables.rows.spelled(self.rows)
        offset[rows] = offset[rows] + amount * self.fit()[0].matrix[column]
        return Frame(replace(self.variables, offset=offset), self.rows, self.responses)
