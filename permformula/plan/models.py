"""A model's variables, and its fit to a frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.casts import as_predictor
from permformula.data.checks import as_groups, as_numbers, refuse_infinite, refuse_stray_words
from permformula.data.column import Column, logical, numbers
from permformula.data.design import Design, design
from permformula.data.frame import Frame, is_met
from permformula.data.scope import Scope
from permformula.data.variables import Dot, Numbers, Variable
from permformula.errors import counted
from permformula.language.models import Terms, expand
from permformula.language.spec import Model, Spec
from permformula.language.syntax import Expr, Name, is_dot
from permformula.plan.distances import sites
from permformula.plan.terms import Targets
from permformula.records import cached_property, record
from permformula.statistics.regression.basis import Basis
from permformula.statistics.regression.model import Regression

_RANGES = {"gaussian": (-1e300, 1e300), "binomial": (0, 1), "poisson": (0, 1e300)}


@record
class Predictor(Variable):
    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        column = as_predictor(column, expr)
        return column if column.kind == "number" else as_groups(column, expr)


@record
class Weights(Numbers):
    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        weights = as_numbers(column, expr, self.use)
        if (weights < 0).any():
            raise expr.error("Weights cannot be negative.")
        return numbers(np.where(weights == 0, np.nan, weights))


@record
class Binary(Numbers):
    """Of labels, every level but the first is a success, and `names` lists those."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if not column.has_levels:
            return super().converted(column, expr, scope)
        refuse_stray_words(column, expr)
        labels = as_groups(column, expr)
        return replace(logical(labels.values > 0, labels.missing), names=labels.levels[1:])


@record
class Subset(Variable):
    """Missing where the condition fails."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if not (kept := is_met(expr, column)).any() and not (scope.table and scope.table.stack):
            raise expr.too_little("No row meets this condition.")
        return logical(kept, ~kept)


@record
class Fitting:
    """What a model reads."""

    model: Model
    terms: Terms
    response: Variable
    predictors: dict[str, Variable]  # by the keys of the terms
    offsets: list[Variable]
    weights: Variable | None
    failures: Variable | None  # beside the successes, in a binomial cbind()
    subset: Variable | None  # as in R, it applies once the terms are worked out

    @classmethod
    def of(cls, model: Model, spec: Spec, scope: Scope) -> Fitting:
        first, failures = model.responses[0], None
        if "." in first.names and "." in model.terms.names:
            raise model.terms.error(
                "A dot can stand on one side of a model only.", "Name the terms."
            )
        terms = expand(
            model.terms, _other_columns(model, spec, scope) if "." in model.terms.names else ()
        )
        used = {key for term in terms.terms for key in term}
        if twice := [terms.variables[r.key] for r in model.responses if r.key in used]:
            raise twice[0].error(
                "The response cannot also be a term of its own model.", "Remove it."
            )
        response: Variable = Numbers(model.responses, "a response")
        if len(model.responses) == 1 and (distances := sites(first, spec, scope)):
            response = distances
        elif is_dot(first):
            response = Dot.of(first, scope, spec.mentioned)
        elif model.family == "binomial" and len(model.responses) == 1:
            response = Binary(model.responses, "a response")
        elif model.family == "binomial" and len(model.responses) == 2:
            response, failures = (Numbers((expr,), "a response") for expr in model.responses)
        return cls(
            model,
            terms,
            response,
            {key: Predictor((expr,)) for key, expr in terms.variables.items() if key in used},
            [Numbers((expr,), "an offset") for expr in terms.offsets],
            Weights((model.weights,), "weights=") if model.weights else None,
            failures,
            Subset((model.subset,)) if model.subset else None,
        )

    @property
    def with_response(self) -> list[Variable]:
        """All but the predictors."""
        return [self.response, *self.offsets, *filter(None, [self.weights, self.failures])]

    @property
    def variables(self) -> list[Variable]:
        return [*self.with_response, *self.predictors.values(), *filter(None, [self.subset])]

    def offset(self, frame: Frame) -> Array:
        return sum((frame[offset].floats for offset in self.offsets), np.zeros(frame.length))

    def observations(self, frame: Frame) -> tuple[Array, Array | None]:
        """The responses, and their prior weights."""
        y = frame.matrix(self.response)
        weights = frame[self.weights].floats if self.weights else None
        if not self.failures:
            return y, weights
        if min(y.min(initial=0), frame[self.failures].floats.min(initial=0)) < 0:
            raise self.response.expr.error(
                "In a binomial model, cbind() holds the counts of successes and of failures."
            )
        trials = y[0] + frame[self.failures].floats
        return y / np.where(trials, trials, 1), trials * (1 if weights is None else weights)


def _other_columns(model: Model, spec: Spec, scope: Scope) -> list[str]:
    """As in R, all but the response; nor any column that only arranges the analysis."""
    taken = {name for expr in (*model.responses, *spec.arranging) for name in expr.names}
    return [name for name in scope.table.names if name not in taken] if scope.table else []


@record
class Fit:
    fitting: Fitting
    frame: Frame
    sum_to_zero: bool = False
    shift: tuple[int, float] | None = None  # so much of this column's effect joins the offset

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = {key: self.frame[v] for key, v in self.fitting.predictors.items()}
        for key, column in columns.items():
            if len(column.levels) == 1:
                expr = self.fitting.terms.variables[key]
                raise expr.too_little(
                    f"{expr.label} has only one level here, {column.levels[0]}.",
                    "Remove it from the model.",
                )
        return columns

    @cached_property
    def design(self) -> Design:
        found = design(self.fitting.terms, self.columns, self.frame.length, self.sum_to_zero)
        if not found.names:
            raise self.fitting.model.terms.error("The model has no terms.")
        refuse_infinite(found.matrix.T, self.fitting.model.call, self.frame.table.rows)
        return found

    @cached_property
    def regression(self) -> Regression:
        model, matrix, cases = self.fitting.model, self.design.matrix, self.frame.length
        (y, weights), offset = (
            self.fitting.observations(self.frame),
            self.fitting.offset(self.frame),
        )
        self._check_range(y)
        if self.shift:
            offset = offset + self.shift[1] * matrix[self.shift[0]]
        is_linear = model.family == "gaussian"
        roots = np.sqrt(weights) if weights is not None and is_linear else None
        basis = Basis(matrix, self.fitting.terms.intercept, roots)
        if not basis.rank:
            raise model.call.too_little("Every column of the model is zero.")
        if basis.rank >= cases + (not is_linear):
            raise model.call.too_little(
                f"The model has {counted(len(matrix), 'coefficient')} for {counted(cases, 'row')}, "
                "so nothing is left to measure its error."
            )
        fitted = Regression(
            basis, y, model.family, offset, np.ones(cases) if weights is None else weights
        )
        if not is_linear and np.isnan(fitted.coordinates).any(axis=1).all():
            raise model.call.too_little(
                "The fit does not converge: the terms separate the outcomes perfectly, so a "
                "coefficient is infinite.",
                "Remove the term that does so, or merge its levels.",
            )
        return fitted

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.fitting.terms, self.design, self.regression.basis)

    def _check_range(self, y: Array) -> None:
        family, response = self.fitting.model.family, self.fitting.response
        low, high = _RANGES[family]
        if len(wrong := np.flatnonzero((y.min(axis=1) < low) | (y.max(axis=1) > high))):
            name = list(response.parts(self.frame[response]))[wrong[0]]
            fix = "Give 0 and 1, a condition, two labels, or cbind(successes, failures)."
            raise Name(response.expr.span, name).error(
                f"{name} is outside the range of a {family} response.", fix if high == 1 else ""
            )
