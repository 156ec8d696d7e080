"""A saved `lm` or `glm`. The planner fits it; residuals and predictions follow from the fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.errors import FormulaError, suggestion
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, is_dot
from permformula.records import cached_property, record
from permformula.session import planner
from permformula.session.coercion import as_formula, as_frame, as_numbers
from permformula.session.handover import Variables
from permformula.session.names import Names
from permformula.session.planner import Held
from permformula.session.printing import printed
from permformula.session.values import (
    Bundle,
    Formula,
    Frame,
    Vector,
    bundle,
    frame,
    labelled_matrix,
    named,
    vector,
)
from permformula.session.vocabulary import Site

_BETWEEN_VARIABLES = ("+", "-", "*", ":", "/", "^", "%in%", "(", "offset", "poly")
MEANS: dict[str, Callable[[Any], Any]] = {
    "gaussian": lambda eta: eta,
    "binomial": lambda eta: 1 / (1 + np.exp(-eta)),
    "poisson": np.exp,
}


def fitted_model(site: Site, given: dict[str, Expr]) -> Model:
    source, written = site.value(given["data"]) if "data" in given else None, given["formula"]
    formula = (
        Formula(tilde, site.names) if (tilde := as_call(written, "~")) else site.value(written)
    )
    if isinstance(formula, Frame) and isinstance(source, Formula):  # the table was piped in
        formula, source = source, formula
    formula, table = as_formula(formula), None if source is None else as_frame(source)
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
    kept = ~np.any([column.missing for column in columns.values()], axis=0)
    if "subset" in given:
        kept &= as_numbers(site.interpreter.value(given["subset"], variables.names)) == 1
    family: dict[str, Expr] = {"family": given["family"]} if "family" in given else {}
    call = site.call.call(
        "glm" if family else "lm", written.call("~", response, terms), **options, **family
    )
    rows = np.flatnonzero(kept)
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
    return (
        terms.mapped(lambda e: _without_dot(e, response, table))
        if isinstance(terms, Call)
        else terms
    )


@record
class Model:
    written: Call
    formula: Formula
    table: Frame | None
    call: Call  # as the planner reads it, on `columns`
    columns: dict[str, Column]  # the rows in use
    rows: Array  # where those are in the table

    def asked(self, function: str) -> Any:
        return planner.plain(self.call.call(function, self.call), self.columns)

    def as_written(self, env: dict[str, Any]) -> Call:
        """For a line that runs on the kernels, which finds the columns in `env`."""
        env |= {name: planner.array(column) for name, column in self.columns.items()}
        return self.call

    @cached_property
    def family(self) -> str:
        return planner.read_model(self.call)[0].family

    @cached_property
    def terms(self) -> planner.Terms:
        return planner.expand(self.call.args[0].children[1])

    @property
    def predictors(self) -> list[str]:
        held = (e for e in self.call.args[0].children[1].walk() if isinstance(e, Held))
        names = dict.fromkeys(name for own in held for name in own.original.names)
        return [name for name in names if self.table is None or name in self.table.columns]

    @cached_property
    def variables(self) -> dict[str, Column]:
        found = {k: planner.predictor_of(e, self.columns) for k, e in self.terms.variables.items()}
        return {
            k: c if c.kind == "number" else c.as_labels().without_unused() for k, c in found.items()
        }

    @cached_property
    def design(self) -> tuple[Array, list[str]]:
        return planner.design_of(self.terms, self.variables, len(self.rows))

    @cached_property
    def coefficients(self) -> Array:
        """NaN for a column that the others explain."""
        return self.asked("coef").to_numpy(float)

    @property
    def response_name(self) -> str:
        return next(iter(self.columns))

    @cached_property
    def response(self) -> Array:
        column = self.columns[self.response_name]
        return (column.without_unused().values > 0) * 1.0 if column.has_levels else column.floats

    @cached_property
    def weights(self) -> Array:
        held = self.call.keywords.get("weights")
        return self.columns[held.name].floats if isinstance(held, Held) else np.ones(len(self.rows))

    def offset(self, columns: dict[str, Column]) -> Any:
        return sum(planner.column_of(expr, columns).floats for expr in self.terms.offsets)

    @cached_property
    def linear(self) -> Array:
        return self.design[0] @ np.nan_to_num(self.coefficients) + self.offset(self.columns)

    @cached_property
    def fitted(self) -> Array:
        return MEANS[self.family](self.linear)

    @cached_property
    def variances(self) -> Array:
        """Of each response, but for the dispersion."""
        mean = self.fitted
        return {"binomial": mean * (1 - mean), "poisson": mean}.get(self.family, np.ones(len(mean)))

    def deviances(self, means: Array) -> Array:
        from scipy.special import kl_div, rel_entr

        y = self.response
        if self.family == "binomial":
            return 2 * self.weights * (rel_entr(y, means) + rel_entr(1 - y, 1 - means))
        return self.weights * (
            2 * kl_div(y, means) if self.family == "poisson" else (y - means) ** 2
        )

    @cached_property
    def deviance(self) -> float:
        return self.deviances(self.fitted).sum()

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.coefficients)))

    @property
    def freedom(self) -> int:
        return int(np.count_nonzero(self.weights)) - self.rank

    @property
    def dispersion(self) -> float:
        return np.float64(self.deviance) / self.freedom if self.family == "gaussian" else 1.0

    @cached_property
    def root(self) -> Array:
        """Times its transpose and the dispersion, the covariance of the coefficients."""
        known = ~np.isnan(self.coefficients)
        weighted = self.design[0][:, known] * np.sqrt(self.weights * self.variances)[:, None]
        root = np.zeros((len(known), self.rank))
        root[known] = np.linalg.inv(np.linalg.qr(weighted, "r"))
        return root

    def errors_at(self, points: Array) -> Array:
        return np.linalg.norm(points @ self.root, axis=1) * np.sqrt(self.dispersion)

    @cached_property
    def leverages(self) -> Array:
        return np.sum((self.design[0] @ self.root) ** 2, axis=1) * self.weights * self.variances

    @cached_property
    def null_deviance(self) -> float:
        one = self.call.args[0].call(
            "~", self.call.args[0].children[0], Literal(self.call.span, float(self.terms.intercept))
        )
        if self.family != "gaussian" and self.terms.offsets:
            terms = one.call("+", one.args[1], *(one.call("offset", e) for e in self.terms.offsets))
            return replace(
                self, call=replace(self.call, args=(one.call("~", one.args[0], terms),))
            ).deviance
        centre = (
            np.average(self.response, weights=self.weights)
            if self.terms.intercept
            else MEANS[self.family](0)
        )
        return self.deviances(np.full(len(self.rows), centre)).sum()

    @cached_property
    def fit(self) -> dict[str, float]:
        """What `do` keeps of a linear model, beside its coefficients."""
        tested, explained = self.rank - self.terms.intercept, self.null_deviance - self.deviance
        found = {
            "sigma": np.sqrt(self.dispersion),
            "r.squared": explained / self.null_deviance if tested else 0.0,
        }
        if tested:
            found |= {
                "F": explained / tested / self.dispersion,
                "numdf": tested,
                "dendf": self.freedom,
            }
        return found

    @cached_property
    def log_likelihood(self) -> float:
        from scipy import stats

        if self.family == "gaussian":
            spread = np.sqrt(self.deviance / len(self.rows) / self.weights)
            return stats.norm.logpdf(self.response, self.fitted, spread).sum()
        if self.family == "poisson":
            return np.sum(self.weights * stats.poisson.logpmf(self.response, self.fitted))
        return stats.binom.logpmf(
            np.rint(self.response * self.weights), self.weights, self.fitted
        ).sum()

    def criterion(self, penalty: float = 2) -> float:
        return penalty * (self.rank + (self.family == "gaussian")) - 2 * self.log_likelihood

    def by_row(self, values: Array) -> Vector:
        names = self.table and self.table.row_names
        return vector(values, (names[row] if names else str(row + 1) for row in self.rows))

    def at(self, site: Site, table: Frame) -> tuple[Array, Any]:
        """The design's rows and the offsets, for a new table."""
        new = Variables(site, self.formula.names.within(table))
        columns = {}
        for held in (e for e in self.call.args[0].children[1].walk() if isinstance(e, Held)):
            if standardised := as_call(held.original, "scale"):
                inner = self._before_scaling(site, standardised.children[0])
                values = new.columns[new.hold(standardised.children[0]).name].floats
                columns[held.name] = _continued(inner, self.columns[held.name], values, 1)
            else:
                columns[held.name] = new.columns[new.hold(held.original).name]
            if len(columns[held.name]) != table.length:
                raise FormulaError(f"newdata has no column for {held.label}.")
        variables = {key: self._variable_at(key, columns) for key in self.variables}
        points = planner.design_of(self.terms, variables, table.length)[0].copy()
        points[np.any([column.missing for column in columns.values()], axis=0)] = np.nan
        return points, self.offset(columns)

    def _before_scaling(self, site: Site, expr: Expr) -> Array:
        names: Names = self.formula.names.within(self.table)
        return as_numbers(site.interpreter.value(expr, names))[self.rows]

    def _variable_at(self, key: str, columns: dict[str, Column]) -> Column:
        expr, old = self.terms.variables[key], self.variables[key]
        if as_call(expr, "poly"):
            x, new = (
                planner.predictor_of(expr.children[0], own).floats
                for own in (self.columns, columns)
            )
            return _continued(x, old, new, len(old.names))
        column = planner.predictor_of(expr, columns)
        if not old.has_levels:
            return numbers(as_numbers(Vector(column)))
        labels = column.as_labels().without_unused()
        if unknown := [level for level in labels.levels if level not in old.levels]:
            fix = suggestion(unknown[0], old.levels, "levels")
            raise FormulaError(f'The model has seen no level "{unknown[0]}".', fix)
        return replace(
            old, values=np.array([*map(old.levels.index, labels.levels), 0])[labels.values]
        )

    def redrawn(self, site: Site) -> Model:
        """As mosaic does it: fitted values, plus resampled residuals with random signs."""
        if self.family != "gaussian":
            raise FormulaError("Only the residuals of a linear model can be resampled.")
        if site.interpreter.held_still is not None:
            return self
        count = len(self.rows)
        noise = site.rng.choice(self.response - self.fitted, count) * site.rng.choice(
            [-1, 1], count
        )
        return replace(
            self, columns=self.columns | {self.response_name: numbers(self.fitted + noise)}
        )

    def redrawn_table(self, site: Site) -> Frame:
        if self.table is None or self.response_name not in self.table.columns:
            raise FormulaError(
                "The response must be a column of the model's table.", "Write relm(model)."
            )
        table, response = self.table.take(self.rows), numbers(self.redrawn(site).response)
        return table.holding({**table.columns, self.response_name: response})

    def culled(self) -> Vector | Frame:
        own = dict(zip(self.design[1], self.coefficients, strict=True))
        return named(own | (self.fit if self.family == "gaussian" else {}))

    @cached_property
    def parts(self) -> Bundle:
        """What `$` finds."""
        residuals = (self.response - self.fitted) / self.variances
        return bundle(
            {
                "coefficients": vector(self.coefficients, self.design[1]),
                "residuals": self.by_row(residuals),
                "fitted.values": self.by_row(self.fitted),
                "rank": self.rank,
                "df.residual": self.freedom,
                "deviance": self.deviance,
                "null.deviance": self.null_deviance,
                "model": frame(self.columns),
            }
        )

    def coefficient_table(self) -> Vector:
        table: pd.DataFrame = self.asked("summary").dropna(how="all")
        letter = "t" if self.family == "gaussian" else "z"
        headings = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        return labelled_matrix(table.to_numpy(float), list(table.index), headings)

    def __str__(self) -> str:
        return f"Call:\n{self.written.key}\n\nCoefficients:\n{printed(self.parts.items[0], 4)}"

    __repr__ = __str__


def _continued(x: Array, column: Column, new: Array, degree: int) -> Column:
    """`scale(x)` and `poly(x)` are polynomials in x, which the data has settled."""
    old, wanted = (np.vander((values - x.mean()) / x.std(), degree + 1) for values in (x, new))
    return replace(column, values=wanted @ np.linalg.lstsq(old, column.values, rcond=None)[0])
