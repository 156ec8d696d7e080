"""From a call of `lm` or `glm` to a saved model: its variables, and the rows that it uses."""

from __future__ import annotations

import numpy as np

from permformula.language.syntax import Call, Expr, Name, is_dot
from permformula.session.coercion import as_formula, as_frame, as_vector
from permformula.session.handover import Variables
from permformula.session.indexing import places
from permformula.session.model import Model
from permformula.session.values import Formula, Frame, complete
from permformula.session.vocabulary import Site

_BETWEEN_VARIABLES = ("+", "-", "*", ":", "/", "^", "%in%", "(", "offset", "poly")


def fitted_model(site: Site, given: dict[str, Expr]) -> Model:
    source = site.value(given["data"]) if "data" in given else None
    written = given["formula"]
    formula = site.formula_or_value(written)
    if isinstance(formula, Frame) and isinstance(source, Formula):  # the table was piped in
        formula, source = source, formula
    formula = as_formula(formula)
    table = None if source is None else as_frame(source)
    if len(formula.expr.args) != 2:
        raise written.error("A model needs a response and terms.", "Write lm(y ~ x, data = D).")
    left, right = formula.expr.args
    variables = Variables(site, formula.names.within(table))
    response = variables.hold(left)
    terms = variables.split(_without_dot(right, left, table), _BETWEEN_VARIABLES)
    if "offset" in given:
        terms = terms.call("+", terms, terms.call("offset", variables.hold(given["offset"])))
    options = {name: variables.hold(given[name]) for name in ("weights",) if name in given}
    columns = variables.columns
    if len(set(map(len, columns.values()))) > 1:
        raise written.error(
            "The variables of this model differ in length, or one has several columns."
        )
    is_complete = complete(columns.values())
    rows = np.arange(len(is_complete))
    if "subset" in given:  # a condition, or row numbers, which may repeat
        rows = places(
            as_vector(site.interpreter.value(given["subset"], variables.names)), len(rows)
        )
        rows = rows[(rows >= 0) & (rows < len(is_complete))]
    rows = rows[is_complete[rows]]
    family: dict[str, Expr] = {"family": given["family"]} if "family" in given else {}
    call = site.call.call(
        "glm" if family else "lm", written.call("~", response, terms), **options, **family
    )
    model = Model(
        site.call, formula, table, call, {n: c.take(rows) for n, c in columns.items()}, rows
    )
    model.coefficients  # noqa: B018 - a model that cannot be fitted fails here
    return model


def _without_dot(terms: Expr, response: Expr, table: Frame | None) -> Expr:
    if is_dot(terms) and table:
        others = [
            Name(terms.span, name)
            for name in table.columns
            if name not in (*response.names, "orig.id")
        ]
        return terms.call("(", terms.call("+", *others) if len(others) > 1 else others[0])
    if isinstance(terms, Call):
        return terms.mapped(lambda e: _without_dot(e, response, table))
    return terms
