"""A cluster that is drawn twice is two clusters, wherever the formula tells clusters apart."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.frame import Frame
from permformula.data.variables import Factor, Variable
from permformula.language.syntax import Call, Expr, as_call
from permformula.plan.schemes.arrangement import varies_inside
from permformula.plan.statistic import Statistic
from permformula.records import cached_property, record


def names_clusters(exprs: tuple[Expr, ...], cluster: Factor) -> bool:
    return list(map(_bare, exprs)) == list(map(_bare, cluster.exprs))


def _bare(expr: Expr) -> str:
    call = as_call(expr, "factor", "as.factor")
    return call.children[0].key if call and call.children else expr.key


def given_clusters(statistic: Statistic, cluster: Factor) -> list[Variable]:
    """The labels of the clusters, where a user's statistic takes them beside its values."""
    functions = (
        own for own in statistic.summaries if not own.is_built_in and len(own.variables) > 1
    )
    return [v for own in functions for v in own.variables if names_clusters(v.exprs, cluster)]


@record
class Copies:
    """The clusters of a stack of resamples, in the order drawn."""

    units: Array
    resamples: Array
    lengths: Array

    @cached_property
    def numbers(self) -> Array:
        """For each row, how often its cluster was drawn before it in the same resample."""
        keys = self.resamples * (self.units.max() + 1) + self.units
        order, before = keys.argsort(kind="stable"), np.empty(len(keys), np.int64)
        before[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
        return before.repeat(self.lengths)

    def suffixed(self, labels: Column) -> Column:
        suffixes = ["", *(f" ({copy + 2})" for copy in range(self.numbers.max()))]
        codes = np.where(
            labels.missing, -1, labels.values.astype(np.int64) * len(suffixes) + self.numbers
        )
        return Column(
            "factor", codes, tuple(a + b for a in labels.levels for b in suffixes), vouched=True
        )

    def relabelled(
        self,
        stack: Frame,
        data: Frame,
        statistic: Statistic,
        cluster: Factor,
        terms: list[Variable],
    ) -> Frame:
        """`terms` call the kth cluster drawn by the kth label, so a design keeps its columns."""
        places = np.arange(len(self.units)) - self.resamples.searchsorted(self.resamples)
        codes, firsts = np.unique(data[cluster].values, return_index=True)
        if terms and codes[0] < 0:
            raise cluster.expr.error(
                f"The other rows' values depend on rows that lack {cluster.label}.",
                f"Leave those out first: where(!is.na({cluster.expr.text})).",
            )
        examples = firsts.take(places, mode="wrap").repeat(self.lengths)
        scope, values = data.alone().scope, dict[Expr | str, Column]()
        for call in _calls(statistic):
            if (within := call.keywords.get("within")) and _is_inside(
                evaluate(within, scope), data[cluster]
            ):
                values[within] = self.suffixed(evaluate(within, stack.scope).as_labels())
            elif scope.function(call.function) and len(call.children) > 1:
                given = (arg for arg in call.children if names_clusters((arg,), cluster))
                values |= {arg: evaluate(arg, scope).take(examples) for arg in given}
        labels = {term: data[term].take(examples) for term in terms}
        return stack.changed(values).with_values({cluster: self.suffixed(stack[cluster])} | labels)


def _calls(statistic: Statistic) -> Iterator[Call]:
    parts = (e for variable in statistic.variables for expr in variable.exprs for e in expr.walk())
    return (e for e in parts if isinstance(e, Call))


def _is_inside(column: Column, clusters: Column) -> bool:
    """Whether each of its levels lies in one cluster."""
    known = np.flatnonzero(~column.missing)
    return varies_inside(clusters.values[known], column.as_labels().take(known)) is None
