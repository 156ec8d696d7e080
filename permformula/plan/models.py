"""A model's variables, and its fit to a frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import refuse_infinite
from permformula.data.column import Column
from permformula.data.design import Design, design, indicators
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Dot, Factor, Numbers, Variable
from permformula.errors import counted
from permformula.language.models import Terms, expand
from permformula.language.spec import Model, Spec
from permformula.language.syntax import Name, as_call, is_dot, operands
from permformula.plan.distances import Sites, sites
from permformula.plan.terms import Targets
from permformula.plan.variables import SAME_ROWS, Binary, Predictor, PriorWeights, Subset
from permformula.records import cached_property, record
from permformula.statistics.regression.absorbed import Absorbed
from permformula.statistics.regression.basis import Basis
from permformula.statistics.regression.model import Regression

_RANGES = {"gaussian": (-1e300, 1e300), "binomial": (0, 1), "poisson": (0, 1e300)}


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
    effects: list[Factor]  # absorbed
    strata: dict[str, Variable]  # of Error()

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
            PriorWeights((model.weights,), "weights=") if model.weights else None,
            failures,
            Subset((model.subset,)) if model.subset else None,
            [Factor(exprs) for exprs in terms.absorbed],
            _strata(terms, used),
        )

    def among_others(self) -> Fitting:
        """The parts of one statistic share their rows."""
        if self.subset:
            raise self.subset.expr.error("The parts of one statistic share their rows.", SAME_ROWS)
        if self.weights:
            return replace(self, weights=PriorWeights(self.weights.exprs, "weights=", False))
        return self

    def in_blocks(self, blocks: Factor) -> Fitting:
        keys = [expr.key for expr in blocks.exprs]
        spellings = (
            {f"{name}({keys[0]})" for name in ("factor", "as.factor")} if len(keys) == 1 else set()
        )
        is_term = any(frozenset({key}) in self.terms.terms for key in spellings)
        if is_term or any([expr.key for expr in own.exprs] == keys for own in self.effects):
            return self
        return replace(self, effects=[*self.effects, blocks])

    @property
    def with_response(self) -> list[Variable]:
        """All but the predictors."""
        return [self.response, *self.offsets, *filter(None, [self.weights, self.failures])]

    @property
    def variables(self) -> list[Variable]:
        terms = [*self.predictors.values(), *self.effects, *self.strata.values()]
        return [*self.with_response, *terms, *filter(None, [self.subset])]

    def design(self, frame: Frame, sum_to_zero: bool, absorbs: bool = False) -> Design:
        """Unless it `absorbs` any effects, they get columns."""
        columns = {key: frame[own] for key, own in self.predictors.items()}
        found = design(self.terms, columns, frame.length, sum_to_zero)
        if not self.effects:
            return found
        if absorbs:
            return found.beside(np.empty((0, frame.length)))
        return found.beside(indicators([frame[own] for own in self.effects], frame.length))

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


def _strata(terms: Terms, predictors: set[str]) -> dict[str, Variable]:
    """Numbers that name units or plots are labels. Those of a predictor give each unit a slope."""
    if not terms.error:
        return {}
    slopes = predictors - terms.error.terms[0]
    each = terms.error.variables.items()
    return {key: Predictor((expr,)) if key in slopes else Factor((expr,)) for key, expr in each}


def _other_columns(model: Model, spec: Spec, scope: Scope) -> list[str]:
    """As in R, all but the response; nor any column that only arranges the analysis."""
    apart = [
        *operands(model.terms, "|")[1:],
        *(e for e in model.terms.walk() if as_call(e, "Error")),
    ]
    taken = {name for expr in (*model.responses, *spec.arranging, *apart) for name in expr.names}
    return [name for name in scope.table.names if name not in taken] if scope.table else []


@record
class Fit:
    fitting: Fitting
    frame: Frame
    sum_to_zero: bool = False
    shift: tuple[int, float] | None = None  # so much of this column's effect joins the offset
    needs_columns: bool = False  # for absorbed effects too, as each resample's design is made anew

    @property
    def absorbs(self) -> bool:
        fitting = self.fitting
        return bool(fitting.effects) and not (
            self.needs_columns or isinstance(fitting.response, Sites)
        )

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
        _ = self.columns
        found = self.fitting.design(self.frame, self.sum_to_zero, self.absorbs)
        if not found.shown:
            raise self.fitting.model.terms.error("The model has no terms.")
        refuse_infinite(found.matrix.T, self.fitting.model.call, self.frame.table.rows)
        return found

    @cached_property
    def regression(self) -> Regression:
        model, matrix, cases = self.fitting.model, self.design.matrix, self.frame.length
        y, weights = self.fitting.observations(self.frame)
        offset = self.fitting.offset(self.frame)
        self._check_range(y)
        if self.shift:
            offset = offset + self.shift[1] * matrix[self.shift[0]]
        is_linear = model.family == "gaussian"
        roots = np.sqrt(weights) if weights is not None and is_linear else None
        basis = self._basis(roots)
        if not basis.rank and not self.absorbs:
            raise model.call.too_little("Every column of the model is zero.")
        absorbed = basis.absorbed.rank if basis.absorbed else 0
        if basis.rank + absorbed >= cases + (not is_linear):
            raise model.call.too_little(
                f"The model has {counted(len(matrix) + absorbed, 'coefficient')} for "
                f"{counted(cases, 'row')}, so nothing is left to measure its error."
            )
        fitted = Regression(
            basis, y, model.family, offset, np.ones(cases) if weights is None else weights
        )
        if not is_linear and np.isnan(fitted.coordinates).any(axis=1).all():
            raise model.call.too_little(
                "The fit does not converge.", "Rescale the terms, or leave some out."
            )
        return fitted

    def _basis(self, roots: Array | None) -> Basis:
        terms, matrix = self.fitting.terms, self.design.matrix
        if not self.absorbs:
            factors = [c for key, c in self.columns.items() if frozenset({key}) in terms.terms]
            largest = max(factors, key=lambda column: len(column.levels), default=None)
            codes = largest.values if largest and largest.has_levels else None
            return Basis(matrix, terms.intercept, roots, factor=codes)
        factors = [self.frame[own].without_unused() for own in self.fitting.effects]
        if (others := sum(sorted(len(own.levels) for own in factors)[:-1])) > limits.ABSORBED:
            raise self.fitting.effects[-1].expr.error(
                f"Besides the largest, the absorbed factors have {others:,} levels; the limit is "
                f"{limits.ABSORBED:,}."
            )
        return Basis(matrix, False, roots, Absorbed([own.values for own in factors], roots))

    @cached_property
    def targets(self) -> Targets:
        effects = [own.label for own in self.fitting.effects]
        return Targets(self.fitting.terms, self.design, self.regression.basis, effects)

    def _check_range(self, y: Array) -> None:
        family, response = self.fitting.model.family, self.fitting.response
        low, high = _RANGES[family]
        if len(wrong := np.flatnonzero((y.min(axis=1) < low) | (y.max(axis=1) > high))):
            name = list(response.parts(self.frame[response]))[wrong[0]]
            fix = "Give 0 and 1, a condition, two labels, or cbind(successes, failures)."
            raise Name(response.expr.span, name).error(
                f"{name} is outside the range of a {family} response.", fix if high == 1 else ""
            )
