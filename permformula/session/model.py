"""A saved `lm` or `glm`. The planner fits it; residuals and predictions follow from the fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.design import Design, design
from permformula.errors import FormulaError
from permformula.language.models import Terms, expand, read_model
from permformula.language.syntax import Call, Expr, Literal
from permformula.records import cached_property, record
from permformula.session import planner
from permformula.session.coercion import checked_level
from permformula.session.planner import Held
from permformula.session.printing import printed
from permformula.session.values import (
    Formula,
    Frame,
    RList,
    Vector,
    frame,
    labelled_matrix,
    named,
    rlist,
    vector,
)
from permformula.session.vocabulary import Site

INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "gaussian": lambda eta: eta,
    "binomial": lambda eta: 1 / (1 + np.exp(-eta)),
    "poisson": np.exp,
}
VARIANCES: dict[str, Callable[[Array], Array]] = {
    "gaussian": np.ones_like,
    "binomial": lambda mean: mean * (1 - mean),
    "poisson": lambda mean: mean,
}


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
        return read_model(self.call)[0].family

    @cached_property
    def terms(self) -> Terms:
        return expand(self.call.args[0].children[1])

    @property
    def held(self) -> list[Held]:
        """The variables on its right side."""
        return [e for e in self.call.args[0].children[1].walk() if isinstance(e, Held)]

    @property
    def predictors(self) -> list[str]:
        names = dict.fromkeys(name for own in self.held for name in own.original.names)
        return [name for name in names if self.table is None or name in self.table.columns]

    @cached_property
    def variables(self) -> dict[str, Column]:
        found = {k: planner.predictor_of(e, self.columns) for k, e in self.terms.variables.items()}
        return {
            k: c if c.kind == "number" else c.as_labels().without_unused() for k, c in found.items()
        }

    @cached_property
    def _design(self) -> Design:
        return design(self.terms, self.variables, len(self.rows))

    @property
    def matrix(self) -> Array:
        """A row for each case, and a column for each coefficient."""
        return self._design.matrix.T

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return self._design.names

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
    def linear_predictor(self) -> Array:
        return self.matrix @ np.nan_to_num(self.coefficients) + self.offset(self.columns)

    @cached_property
    def fitted(self) -> Array:
        return INVERSE_LINKS[self.family](self.linear_predictor)

    @cached_property
    def variances(self) -> Array:
        """Of each response, but for the dispersion."""
        return VARIANCES[self.family](self.fitted)

    def deviances(self, means: Array) -> Array:
        y = self.response
        if self.family == "binomial":
            return (
                2
                * self.weights
                * (scipy.special.rel_entr(y, means) + scipy.special.rel_entr(1 - y, 1 - means))
            )
        return self.weights * (
            2 * scipy.special.kl_div(y, means) if self.family == "poisson" else (y - means) ** 2
        )

    @cached_property
    def deviance(self) -> float:
        return self.deviances(self.fitted).sum()

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.coefficients)))

    @property
    def df_residual(self) -> int:
        return int(np.count_nonzero(self.weights)) - self.rank

    @property
    def dispersion(self) -> float:
        return np.float64(self.deviance) / self.df_residual if self.family == "gaussian" else 1.0

    @cached_property
    def covariance_root(self) -> Array:
        """Times its transpose and the dispersion, the covariance of the coefficients."""
        known = ~np.isnan(self.coefficients)
        weighted = self.matrix[:, known] * np.sqrt(self.weights * self.variances)[:, None]
        root = np.zeros((len(known), self.rank))
        root[known] = np.linalg.inv(np.linalg.qr(weighted, "r"))
        return root

    def standard_errors_at(self, points: Array) -> Array:
        return np.linalg.norm(points @ self.covariance_root, axis=1) * np.sqrt(self.dispersion)

    @cached_property
    def leverages(self) -> Array:
        return (
            np.sum((self.matrix @ self.covariance_root) ** 2, axis=1)
            * self.weights
            * self.variances
        )

    @cached_property
    def null_deviance(self) -> float:
        if self.family != "gaussian" and self.terms.offsets:
            intercept = Literal(self.call.span, float(self.terms.intercept))
            offsets = (expr.call("offset", expr) for expr in self.terms.offsets)
            return self.with_terms(intercept.call("+", intercept, *offsets), {}).deviance
        centre = INVERSE_LINKS[self.family](0)
        if self.terms.intercept:
            centre = np.average(self.response, weights=self.weights)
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
                "dendf": self.df_residual,
            }
        return found

    @cached_property
    def log_likelihood(self) -> float:
        if self.family == "gaussian":
            spread = np.sqrt(self.deviance / len(self.rows) / self.weights)
            return scipy.stats.norm.logpdf(self.response, self.fitted, spread).sum()
        if self.family == "poisson":
            return np.sum(self.weights * scipy.stats.poisson.logpmf(self.response, self.fitted))
        return scipy.stats.binom.logpmf(
            np.rint(self.response * self.weights), self.weights, self.fitted
        ).sum()

    def aic(self, penalty: float = 2) -> float:
        return penalty * (self.rank + (self.family == "gaussian")) - 2 * self.log_likelihood

    def critical_value(self, level: float) -> float:
        law = scipy.stats.t(self.df_residual) if self.family == "gaussian" else scipy.stats.norm
        return law.ppf((1 + checked_level(level, "level")) / 2)

    @cached_property
    def row_names(self) -> tuple[str, ...]:
        names = self.table and self.table.row_names
        return tuple(names[row] if names else str(row + 1) for row in self.rows.tolist())

    def by_row(self, values: Array) -> Vector:
        return vector(values, self.row_names)

    def with_terms(self, terms: Expr, columns: dict[str, Column]) -> Model:
        """Another model of the same response, which may need more columns."""
        formula = terms.call("~", self.call.args[0].children[0], terms)
        call = replace(self.call, args=(formula,))
        return replace(self, call=call, columns=self.columns | columns)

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
        own = dict(zip(self.names, self.coefficients, strict=True))
        return named(own | (self.fit if self.family == "gaussian" else {}))

    @cached_property
    def parts(self) -> RList:
        """What `$` finds."""
        residuals = (self.response - self.fitted) / self.variances
        return rlist(
            {
                "coefficients": vector(self.coefficients, self.names),
                "residuals": self.by_row(residuals),
                "fitted.values": self.by_row(self.fitted),
                "rank": self.rank,
                "df.residual": self.df_residual,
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
