"""The ways in which a statistic reads a column: as successes, categories, groups, weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.casts import as_predictor
from permformula.data.checks import as_groups, as_logical, as_numbers, refuse_stray_words
from permformula.data.column import Column, logical, numbers
from permformula.data.expressions import evaluate
from permformula.data.frame import is_met
from permformula.data.scope import Scope
from permformula.data.variables import Factor, Numbers, Scores, Variable
from permformula.errors import listing, suggestion
from permformula.language.syntax import Call, Expr, as_call
from permformula.records import record
from permformula.statistics import STATISTICS


@record
class Presence(Variable):
    has_own_gaps = True

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        return numbers(np.where(column.missing, np.nan, 0.0))


@record
class Successes(Variable):
    """A logical, whose `names` has the level that counts as a success."""

    call: Call

    has_own_gaps = True

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if success := self.call.keywords.get("success"):
            return _is_level(column, expr, success, scope)
        if (truth := as_logical(column)).kind == "logical":
            return truth
        if column.kind == "number" and is_binary(column.floats):
            return Column("logical", column.floats, names=("1",))
        levels, function = as_groups(column, expr).levels or ("",), self.call.function
        example = f'== "{levels[-1]}"'
        if not column.has_levels:
            example = f"> {levels[len(levels) // 2]}" if len(levels) > 2 else f"== {levels[-1]}"
        if second := STATISTICS[function].second:
            raise expr.error(
                f"{function}() needs to know which of {listing(levels, 'or', 4)} is the event.",
                f"The form is {second.usage}. Here, write a condition: {expr.text} {example}.",
            )
        raise expr.error(
            f"{function}() needs to know which of {listing(levels, 'or', 4)} is the success.",
            f"Write {function}({expr.text} {example}), or add success=.",
        )


def is_binary(values: Array) -> Array:
    return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=-1)


def _is_level(column: Column, expr: Expr, success: Expr, scope: Scope) -> Column:
    level = evaluate(success, scope)
    if len(level) != 1 or level.missing[0]:
        raise success.error("success= names one level.")
    name, labels = level.as_labels().shown()[0], column.as_labels()
    if (truth := as_logical(column)).kind == "logical" and name in ("TRUE", "FALSE", "1", "0"):
        return replace(
            logical(truth.values == (name in ("TRUE", "1")), column.missing), names=(name,)
        )
    assert scope.table
    if name not in labels.levels and len(labels.levels) > 1 and not scope.table.stack:
        raise success.error(
            f'{expr.label} has no level "{name}".', suggestion(name, labels.levels, "levels")
        )
    scope = scope.on(scope.table.with_values({expr: column}))
    return replace(evaluate(expr.call("==", expr, success), scope), names=(name,))


@record
class Categories(Variable):
    """Those that any row names, even with a count of 0 or in another level of by()."""

    stated: int  # so many shares were given
    infers: bool

    has_own_gaps = keeps_levels = True

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        refuse_stray_words(column, expr)
        labels = as_groups(column, expr)
        counts = scope.table.counts if scope.table else None
        cases = len(column) if counts is None else counts.sum()
        if column.kind == "number" and self.infers and len(labels.levels) > max(20, cases / 2):
            raise expr.error(
                f"{expr.label} has {len(labels.levels):,} different values, but a table needs "
                "categories.",
                f"Write ks({expr.text}) or mean({expr.text}), or group it with cut().",
            )
        return column if len(column.levels) == self.stated > 0 else labels


@record
class Argument(Scores):
    """Of a user's function, which may take text too."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if not column.has_levels or self.is_several:
            return super().converted(column, expr, scope)
        refuse_stray_words(column, expr)
        return as_groups(column, expr)


@record
class Ordered(Scores):
    """Read for its order alone."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if column.kind == "factor":
            raise expr.error(
                f"{expr.label} holds categories, but {self.use} needs values with an order.",
                f"If {listing(column.levels, most=5)} are in order, write rank({expr.text}).",
            )
        return super().converted(column, expr, scope)


@record
class Ratings(Argument):
    """Labels that are matched by name with those of another column."""

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if column.kind == "logical":  # TRUE agrees with 1
            return numbers(column.floats).as_labels()
        labels = as_groups(column, expr)
        if column.kind == "number" and len(labels.levels) > max(20, len(column) / 2):
            raise expr.error(
                f"{expr.label} has {len(labels.levels):,} different numbers, but {self.use} "
                "needs labels.",
                f"For numbers, write cor(a) ~ b. If these are labels, write factor({expr.text}).",
            )
        return labels


@record
class SamplingWeights(Numbers):
    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        weights = super().converted(column, expr, scope)
        if (weights.floats < 0).any() and not (scope.table and scope.table.stack):
            raise expr.error(f"Weights must be 0 or more, and {expr.label} has some below 0.")
        return weights


@record
class Groups(Factor):
    infers: bool

    def read(self, scope: Scope) -> Column:
        cells = super().read(scope)
        if (
            self.infers
            and len(cells.levels) > limits.GROUPS
            and not (scope.table and scope.table.stack)
        ):
            raise self.expr.error(
                f"There are {len(cells.levels):,} groups; the limit is {limits.GROUPS:,}."
            )
        return cells

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        if as_call(expr, "*", ":"):
            raise expr.error(
                "Outside a model, groups are crossed with +.",
                "Write ~ a + b, or use lm(y ~ a * b).",
            )
        groups = as_groups(column, expr)
        if (count := len(groups.levels)) <= 2:
            return groups
        refuse_stray_words(column, expr)
        if column.kind == "number" and self.infers and scope.table:
            sizes = np.bincount(groups.values.astype(int) + 1, scope.table.counts)[1:]
            if sizes.mean() < 2 or (count > 20 and sizes.min() < 2):
                raise expr.error(
                    f"{expr.label} has {count:,} different numbers, so it looks continuous, not "
                    "like groups.",
                    f"To relate the two, write cor(y) ~ {expr.text} or slope(y) ~ {expr.text}. If "
                    f"these are groups, write factor({expr.text}).",
                )
        return groups


@record
class SecondColumn(Groups):
    """The second column of a summary, as groups."""

    variable: Variable

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        return as_groups(self.variable.converted(column, expr, scope), expr)


SAME_ROWS = "To keep the same rows for all, write where(). To compare sets, write lm(y ~ x * g)."


@record
class Predictor(Variable):
    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        column = as_predictor(column, expr)
        return column if column.kind == "number" else as_groups(column, expr)


@record
class PriorWeights(Numbers):
    may_be_zero: bool = True  # which leaves the row out

    def converted(self, column: Column, expr: Expr, scope: Scope) -> Column:
        weights = as_numbers(column, expr, self.use)
        if (weights < 0).any():
            raise expr.error("Weights cannot be negative.")
        if not self.may_be_zero and (weights == 0).any():
            raise expr.error(
                "A weight of 0 would leave the row out of the other parts too.", SAME_ROWS
            )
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
