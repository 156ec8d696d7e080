"""The columns that a statistic reads, and the pieces of them that are analysed together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field, replace

import numpy as np

from permformula.arrays import Array
from permformula.data.checks import refuse_infinite
from permformula.data.column import Column
from permformula.data.expressions import whole_column_calls
from permformula.data.scope import Scope
from permformula.errors import listing
from permformula.language.syntax import Expr, Name, as_call, is_dot, unbracketed
from permformula.plan.arrangement import Arrangement, Layout
from permformula.plan.columns.leaves import Leaf
from permformula.plan.columns.values import Values, read
from permformula.plan.context import Context, too_little
from permformula.plan.part import Labels
from permformula.plan.recomputed import needs_recomputing
from permformula.plan.rows import Rows, Subset
from permformula.records import cached_property, record


@record
class Piece:
    """Which rows and columns."""

    subset: Subset
    rows: Array | None
    columns: Array
    pair: tuple[int, ...] | None
    place: tuple[int, int]
    stream: int
    among_others: bool = False  # other columns of the subset are complete in other rows


@record
class Study:
    context: Context
    rows: Rows
    leaves: list[Leaf]
    values: list[Values]
    groups: Column | None
    x: Array | None
    whole: Study | None = None  # where this is of one level of by()
    arrangements: dict[tuple[int, bytes], Arrangement] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that each get a row of the result."""
        each = [
            (leaf, v.names)
            for leaf, v in zip(self.leaves, self.values, strict=True)
            if not leaf.together
        ]
        widest = max((names for _, names in each), key=len, default=[""])
        for leaf, names in each:
            if len(names) not in (1, len(widest)):
                raise leaf.call.error("The summaries are of different numbers of columns.")
        return widest

    @property
    def has_several(self) -> bool:
        return len(self.names) > 1 or any(is_dot(leaf.columns[0]) for leaf in self.leaves)

    def present(self, rows: Array | None) -> Array:
        """Columns by rows."""
        present = np.ones((len(self.names), 1), bool)
        for leaf, values in zip(self.leaves, self.values, strict=True):
            own = ~np.isnan(_taken(values.matrix, rows))
            present = present & (own.all(axis=0) if leaf.together else own)
        return present

    @cached_property
    def needs_cases(self) -> bool:
        """Whether each case needs a row of its own, rather than a count."""
        scheme = self.context.scheme
        structure = self.rows.within or self.rows.cluster or scheme.block or scheme.arg("p")
        by_row = self.x is not None or self.context.draws is not None
        by_row |= any(leaf.function for leaf in self.leaves) or needs_recomputing(self.context)
        return scheme.name != "simulate" and (
            bool(structure) or by_row or scheme.name in ("flip", "swap", "sample")
        )

    @property
    def is_ranked(self) -> bool:
        return bool(as_call(unbracketed(self.leaves[0].columns[0]), "rank"))

    def unranked(self, rows: Array | None) -> Array:
        return (
            self.rows.column(unbracketed(self.leaves[0].columns[0]).children[0]).take(rows).floats
        )

    def x_of(self, rows: Array | None) -> Array | None:
        if self.x is None:
            return None
        x, exprs = self.x, self.context.spec.groups
        if scope := self.scope_for(exprs, rows):
            again = self.rows.column(exprs[0], scope).floats
            x = again if _is_complete(again, rows) else x
        refuse_infinite(x := _taken(x, rows), exprs[0], rows)
        return x

    def values_of(self, piece: Piece, rows: Array | None, counts: Array | None) -> list[Values]:
        each = zip(self.leaves, self.values, strict=True)
        return [
            self.chosen(leaf, self._reread(leaf, own, rows, counts), piece, rows)
            for leaf, own in each
        ]

    def layout(self, piece: Piece, rows: Array | None) -> tuple[Layout, tuple[str, ...]]:
        spec, count = self.context.spec, self.rows.length if rows is None else len(rows)
        if not count:
            cause = (
                "Every row lacks a value that the formula needs."
                if piece.subset.wanted
                else "There are no rows."
            )
            raise too_little(spec.statistic, cause)
        within, cluster = (c and c.take(rows) for c in (self.rows.within, self.rows.cluster))
        if self.groups is None:
            return Layout(np.zeros(count, np.int8), 1, within, cluster), ("",)
        groups = self.groups if rows is None else self.groups.take(rows).without_unused()
        compares = spec.infers and "each" not in spec.statistic.functions
        if compares and len(groups.levels) < 2:
            cause = f"There is only one group, {groups.levels[0]}, so there is nothing to compare."
            raise too_little(spec.groups[0], cause)
        has_peers = compares and not piece.pair and (piece.among_others or self.rows.by)
        if has_peers and (absent := [name for name in self._levels if name not in groups.levels]):
            raise too_little(spec.groups[0], f"There are no rows for {listing(absent)}.")
        return Layout(groups.values, len(groups.levels), within, cluster), groups.levels

    @property
    def has_own_groups(self) -> bool:
        """Whether other levels of by() may have other ones, as with `cut(x, 2)`."""
        return bool(self.whole and whole_column_calls(self.context.spec.groups, self.rows.scope))

    @cached_property
    def _levels(self) -> tuple[str, ...]:
        """Those that have any data at all."""
        if self.whole and not self.has_own_groups:
            return self.whole._levels
        assert self.groups
        rows = np.concatenate([self.rows.spelled(subset.rows) for subset in self.rows.subsets()])
        return self.groups.without_unused(rows[self.present(rows).any(axis=0)]).levels

    def scope_for(
        self, exprs: Iterable[Expr], rows: Array | None, counts: Array | None = None
    ) -> Scope | None:
        """Where these have to be read again: ranks are taken among the rows in use."""
        ranks = any("rank" in expr.functions for expr in exprs)
        return self.rows.scope_on(rows, counts) if ranks and rows is not None else None

    def _reread(
        self, leaf: Leaf, values: Values, rows: Array | None, counts: Array | None
    ) -> Values:
        if not (scope := self.scope_for(leaf.columns, rows, counts)):
            return values
        again = read(leaf, self.rows, scope)
        return again if _is_complete(again.matrix, rows) else values

    def chosen(self, leaf: Leaf, values: Values, piece: Piece, rows: Array | None) -> Values:
        matrix, columns = values.matrix, np.arange(len(values.matrix))
        if not leaf.together and len(matrix) > len(piece.columns):
            matrix, columns = matrix[piece.columns], piece.columns
        matrix = _taken(matrix, rows)
        if leaf.reads != "ranks" and np.count_nonzero(infinite := np.isinf(matrix)):
            at = columns[first := infinite.any(axis=1).argmax()]
            expr = (
                Name(values.exprs[0].span, values.names[at])
                if is_dot(values.exprs[0])
                else values.exprs[at]
            )
            refuse_infinite(matrix[first], expr, rows)
        if matrix is values.matrix:
            return values
        return replace(values, matrix=matrix, names=[values.names[c] for c in columns.tolist()])

    def labelled(self, piece: Piece, items: tuple[str, ...]) -> Labels:
        names = [self.names[c] * self.has_several for c in piece.columns.tolist()]
        if piece.pair and self.groups:
            joint = " / " if "ratio" in self.context.spec.statistic.functions else " - "
            pair = joint.join(self.groups.levels[i] for i in piece.pair[::-1])
            items = tuple(f"{pair}: {item}" if item else pair for item in items)
        return Labels(piece.subset.label, names, items, piece.columns, *piece.place)


def _is_complete(values: Array, rows: Array | None) -> bool:
    """If not, the ranks themselves chose the rows, and must stand as they were."""
    return not np.isnan(_taken(values, rows)).any()


def _taken(values: Array, rows: Array | None) -> Array:
    return values if rows is None else values.take(rows, axis=-1)
