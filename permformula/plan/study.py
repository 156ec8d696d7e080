"""One statistic on one set of rows: from columns to a sample, a quantity and a part."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.caching import cached_property
from permformula.data.checks import refuse_infinite
from permformula.data.column import Column
from permformula.data.expressions import WHOLE_COLUMN
from permformula.errors import listing
from permformula.language.syntax import Expr, Name, is_dot
from permformula.plan import mirrors
from permformula.plan.arrangement import Arrangement, Layout, arrange, refuse_varying
from permformula.plan.collapsing import can_collapse, collapse
from permformula.plan.context import Context, Rows, Subset, too_little
from permformula.plan.leaves import Leaf, Values, as_read, read
from permformula.plan.simulation import simulated
from permformula.plan.statistic import build, compared
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Restricted
from permformula.statistics.custom import custom
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs


@dataclass(frozen=True, eq=False)
class Piece:
    """Which rows and columns."""

    subset: Subset
    rows: Array | None
    columns: Array
    pair: tuple[int, ...] | None
    place: tuple[int, int]
    stream: int
    among_others: bool = False  # other columns of the subset are complete in other rows


@dataclass(frozen=True, eq=False)
class Setup:
    """A piece's data, arranged for its sampler."""

    rows: Array | None
    counts: Array | None
    layout: Layout
    group_names: tuple[str, ...]
    arrangement: Arrangement
    sample: Sample
    values: list[Values]  # for each leaf, in the sample's order
    x: Array | None = None
    shares: Array | None = None

    @property
    def cases(self) -> int:
        return len(self.layout.labels) if self.counts is None else int(self.counts.sum())


@dataclass(frozen=True, eq=False)
class Study:
    context: Context
    rows: Rows
    leaves: list[Leaf]
    values: list[Values]
    groups: Column | None
    x: Array | None
    _arranged: dict[Any, Arrangement] = field(default_factory=dict)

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

    def setup(self, piece: Piece, shift: Any = None) -> Setup:
        """`shift` takes an effect out of the values; for a flip, it is the mirror's position."""
        context, scheme = self.context, self.context.scheme
        by_case = (
            self.x is not None
            or any(leaf.function for leaf in self.leaves)
            or context.draws is not None
        )
        by_case |= bool(
            self.rows.within
            or self.rows.cluster
            or scheme.block
            or scheme.name in ("flip", "swap", "sample")
        )
        rows, counts = self.rows.cases(piece.rows, by_case)
        layout, names = self._layout(piece, rows)
        whole = [
            self._reread(leaf, v, rows, counts)
            for leaf, v in zip(self.leaves, self.values, strict=True)
        ]
        values = [
            self._chosen(leaf, v, piece, rows) for leaf, v in zip(self.leaves, whole, strict=True)
        ]
        x = None if self.x is None else _taken(self.x, rows)
        if x is not None:
            refuse_infinite(x, context.spec.groups[0], rows)
        if scheme.name == "simulate":
            sample, one, shares = simulated(
                self.leaves[0], values[0], counts, context, piece.stream
            )
            return Setup(
                rows,
                counts,
                layout,
                names,
                Arrangement(sample),
                sample,
                [one] * len(values),
                None,
                shares,
            )
        if (
            self.leaves[0].statistic
            and self.leaves[0].statistic.sorts
            and len(piece.columns) == 1 == len(self.names)
        ):
            layout = replace(layout, inside=(values[0].matrix[0],))
        if shift and scheme.name == "shuffle":
            values = [shift(v, rows, layout.labels if x is None else x, counts) for v in values]
        arrangement = self._arrangement(
            piece, layout, values, counts, x, by_case or (bool(shift) and counts is None)
        )
        sample, matrices = arrangement.sample, [arrangement.ordered(v.matrix) for v in values]
        if scheme.name in ("flip", "swap"):
            for i, (leaf, own) in enumerate(zip(self.leaves, whole, strict=True)):
                others = mirrors.other_versions(leaf, own, self.rows, shift or 0.0)
                chosen = (
                    self._chosen(leaf, replace(own, matrix=m), piece, rows).matrix for m in others
                )
                matrices[i] = np.hstack([matrices[i], *map(arrangement.ordered, chosen)])
            if np.isnan(matrices[0]).any():
                raise scheme.step.call.error(
                    "Some rows lack a value to swap with.", "Leave them out with where()."
                )
            sample = mirrors.with_versions(arrangement, 1 + len(others))
        values = [
            replace(v, matrix=m) if m is not v.matrix else v
            for v, m in zip(values, matrices, strict=True)
        ]
        return Setup(
            rows,
            counts,
            layout,
            names,
            arrangement,
            sample,
            values,
            None if x is None else arrangement.ordered(x),
        )

    def _layout(self, piece: Piece, rows: Array | None) -> tuple[Layout, tuple[str, ...]]:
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

    @cached_property
    def _levels(self) -> tuple[str, ...]:
        """Those that have any data at all."""
        assert self.groups
        rows = np.concatenate([self.rows.spelled(subset.rows) for subset in self.rows.subsets()])
        return self.groups.without_unused(rows[self.present(rows).any(axis=0)]).levels

    def _reread(
        self, leaf: Leaf, values: Values, rows: Array | None, counts: Array | None
    ) -> Values:
        """Ranks and the like are taken among the rows in use."""
        if rows is None or not any(expr.functions & WHOLE_COLUMN for expr in leaf.columns):
            return values
        weights = None if counts is None else self.rows.counts
        return read(leaf, self.rows, replace(self.context.scope, rows=rows, counts=weights))

    def _chosen(self, leaf: Leaf, values: Values, piece: Piece, rows: Array | None) -> Values:
        matrix, columns = values.matrix, np.arange(len(values.matrix))
        if not leaf.together and len(matrix) > len(piece.columns):
            matrix, columns = matrix[piece.columns], piece.columns
        matrix = _taken(matrix, rows)
        if leaf.reads != "ranks" and len(infinite := np.flatnonzero(np.isinf(matrix).any(axis=1))):
            at = columns[infinite[0]]
            expr = (
                Name(values.exprs[0].span, values.names[at])
                if is_dot(values.exprs[0])
                else values.exprs[at]
            )
            refuse_infinite(matrix[infinite[0]], expr, rows)
        return values if matrix is values.matrix else replace(values, matrix=matrix)

    def _arrangement(
        self,
        piece: Piece,
        layout: Layout,
        values: list[Values],
        counts: Array | None,
        x: Array | None,
        by_case: bool,
    ) -> Arrangement:
        context, stream = self.context, piece.stream
        if (
            not by_case
            and can_collapse(layout, context)
            and (counts is not None or len(self.names) == 1)
        ):
            columns = [column for own in values for column in own.matrix]
            if collapsed := collapse(columns, layout, counts, context, stream):
                return collapsed
        key = (
            (stream, None if piece.rows is None else piece.rows.tobytes())
            if len(self.names) > 1
            else stream
        )
        if key not in self._arranged:  # windows of columns, and shifts, share their draws
            self._arranged[key] = self._arranged_anew(piece, layout, x)
        return self._arranged[key]

    def _arranged_anew(self, piece: Piece, layout: Layout, x: Array | None) -> Arrangement:
        context, moves = self.context, ""
        if x is not None and context.scheme.name == "shuffle":
            refuse_varying(x, layout, context.spec.groups[0].label, context)
            moves = "x" if layout.cluster else "y"
        if not piece.among_others:
            return arrange(layout, context, piece.stream, moves)
        in_step = context.scheme.name == "shuffle" and not (
            context.scheme.replace or layout.cluster
        )
        if not in_step or self.rows.counts is not None:
            return arrange(layout, context, next(context.streams), moves)
        # Skipping missing rows in a shuffle of all of them keeps the columns' dependence, for maxT.
        every = self.rows.spelled(piece.subset.rows)
        if (key := ("all", piece.stream)) not in self._arranged:
            whole = self._layout(replace(piece, among_others=False), every)[0]
            self._arranged[key] = arrange(whole, context, piece.stream, moves, indexed=True)
        shared, own = self._arranged[key], np.full(len(every), -1)
        own[np.searchsorted(every, self.rows.spelled(piece.rows))] = np.arange(len(layout.labels))
        own = shared.ordered(own)
        order, alone = (
            own[own >= 0],
            arrange(layout, replace(context, draws=None), 0, moves, indexed=True),
        )
        strata = layout.within.values[order] if layout.within else None
        units = replace(alone.sample.sampler.units, labels=layout.labels[order], strata=strata)
        sampler = Restricted(units, shared.sample.sampler, np.flatnonzero(own >= 0))
        return Arrangement(replace(alone.sample, sampler=sampler, labels=units.labels), order)

    def inputs(self, setup: Setup, index: int = 0) -> Inputs:
        values = setup.values[index]
        matrix = as_read(self.leaves[index], values.matrix, values.noise)
        levels = values.labels.levels if values.labels else ()
        return Inputs(setup.sample, setup.group_names, matrix, values.noise, levels, setup.x)

    def quantity(self, setup: Setup, **options: Any) -> Quantity:
        """`options` override those of the leaves that have them."""

        def measured(index: int) -> Quantity:
            leaf, values = self.leaves[index], setup.values[index]
            if leaf.statistic:
                own = leaf.options | {k: v for k, v in options.items() if k in leaf.options}
                return leaf.statistic.build(self.inputs(setup, index), **own)
            assert leaf.function
            matrix = values.matrix
            if values.labels:
                matrix = np.array(values.labels.levels, object)[matrix.astype(int)]
            columns = [list(matrix)] if leaf.together else [[column] for column in matrix]
            return custom(setup.sample, setup.group_names, leaf.function, columns, leaf.batched)

        leaves: dict[Expr, Any] = {
            leaf.call: partial(measured, i) for i, leaf in enumerate(self.leaves)
        }
        return compared(build(self.context.spec.statistic, leaves, self.context))

    def labelled(
        self, piece: Piece, items: tuple[str, ...]
    ) -> tuple[list[tuple[str, ...]], list[tuple[int, ...]]]:
        pair = (
            " - ".join(self.groups.levels[i] for i in piece.pair[::-1])
            if piece.pair and self.groups
            else ""
        )
        if pair and "ratio" in self.context.spec.statistic.functions:
            pair = pair.replace(" - ", " / ")
        columns, several, (by, within) = piece.columns.tolist(), self.has_several, piece.place
        labels = [
            (piece.subset.label, self.names[c] * several, pair, item)
            for c in columns
            for item in items
        ]
        return labels, [(by, c, within, i) for c in columns for i in range(len(items))]  # type: ignore[return-value]


def _taken(values: Array, rows: Array | None) -> Array:
    return values if rows is None else values.take(rows, axis=-1)
