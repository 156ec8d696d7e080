"""A saved model's predictions, for its own rows or for new ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.design import design
from permformula.errors import FormulaError, suggestion
from permformula.language.syntax import as_call
from permformula.session import planner
from permformula.session.coercion import as_numbers, one_of
from permformula.session.handover import Variables
from permformula.session.model import INVERSE_LINKS, VARIANCES, Model
from permformula.session.values import Frame, Vector, complete, labelled_matrix, rlist, vector
from permformula.session.vocabulary import Site, word
from permformula.session.words.models import as_model


@word("predict")
def predict(
    site: Site,
    object: Any,
    newdata: Frame | None = None,
    interval: str = "none",
    level: float = 0.95,
    type: str = "link",
    se_fit: bool = False,
) -> Any:
    model = as_model(object)
    if newdata is None:
        points, linear, names = model.matrix, model.linear_predictor, model.row_names
    else:
        points, offset = _design_at(site, model, newdata)
        linear = points @ np.nan_to_num(model.coefficients) + offset
        names = newdata.row_names or tuple(map(str, range(1, newdata.length + 1)))
    scale = model.family if one_of(type, ("link", "response")) == "response" else "gaussian"
    values, errors = INVERSE_LINKS[scale](linear), model.standard_errors_at(points)
    kind = one_of(interval, ("none", "confidence", "prediction"))
    if kind == "prediction" and model.family != "gaussian":
        raise FormulaError("Only a linear model has prediction intervals.")
    found = vector(values, names)
    if kind != "none":
        spread = np.sqrt(errors**2 + model.dispersion) if kind == "prediction" else errors
        ends = linear[:, None] + np.outer(model.critical_value(level) * spread, [0, -1, 1])
        found = labelled_matrix(INVERSE_LINKS[scale](ends), names, ["fit", "lwr", "upr"])
    if not se_fit:
        return found
    slopes = VARIANCES[scale](values)  # of a canonical link's inverse
    return rlist({"fit": found, "se.fit": vector(errors * slopes, names), "df": model.df_residual})


def _design_at(site: Site, model: Model, table: Frame) -> tuple[Array, Any]:
    """The design's rows and the offsets, for a new table."""
    new, columns = Variables(site, model.formula.names.within(table)), {}
    for held in model.held:
        if scaled := as_call(held.original, "scale"):
            inner = scaled.children[0]
            old = site.interpreter.value(inner, model.formula.names.within(model.table))
            x, wanted = as_numbers(old)[model.rows], new.columns[new.hold(inner).name].floats
            columns[held.name] = _continued(x, model.columns[held.name], wanted, 1)
        else:
            columns[held.name] = new.columns[new.hold(held.original).name]
        if len(columns[held.name]) != table.length:
            raise FormulaError(f"newdata has no column for {held.label}.")
    variables = {key: _variable_at(model, key, columns) for key in model.variables}
    points = design(model.terms, variables, table.length).matrix.T.copy()
    points[~complete(columns.values())] = np.nan
    return points, model.offset(columns)


def _variable_at(model: Model, key: str, columns: dict[str, Column]) -> Column:
    expr, old = model.terms.variables[key], model.variables[key]
    if as_call(expr, "poly"):
        x = planner.predictor_of(expr.children[0], model.columns).floats
        wanted = planner.predictor_of(expr.children[0], columns).floats
        return _continued(x, old, wanted, len(old.names))
    column = planner.predictor_of(expr, columns)
    if not old.has_levels:
        return numbers(as_numbers(Vector(column)))
    labels = column.as_labels().without_unused()
    if unknown := [level for level in labels.levels if level not in old.levels]:
        fix = suggestion(unknown[0], old.levels, "levels")
        raise FormulaError(f'The model has seen no level "{unknown[0]}".', fix)
    # A missing value stands as the first level here; its row is blanked later.
    return replace(old, values=np.maximum(labels.recoded(old.levels).values, 0))


def _continued(x: Array, column: Column, new: Array, degree: int) -> Column:
    """`scale(x)` and `poly(x)` are polynomials in x, which the data has settled."""
    old, wanted = (np.vander((values - x.mean()) / x.std(), degree + 1) for values in (x, new))
    return replace(column, values=wanted @ np.linalg.lstsq(old, column.values, rcond=None)[0])
