"""From a piece of a study to a sample, and from that to a quantity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array
from permformula.language.syntax import Expr
from permformula.plan.arrangement import Arrangement, Layout, arrange, check_varies, refuse_varying
from permformula.plan.columns import mirrors
from permformula.plan.columns.collapsing import collapse
from permformula.plan.columns.leaves import Leaf
from permformula.plan.columns.simulation import simulated
from permformula.plan.columns.study import Piece, Study
from permformula.plan.columns.values import Values, as_read
from permformula.plan.context import Context
from permformula.plan.statistic import build, compared
from permformula.records import record
from permformula.rounding import midranks, tie_codes
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Restricted, Units
from permformula.statistics.custom import custom
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs


@record
class Setup:
    """A piece's data, arranged for its sampler."""

    rows: Array | None
    counts: Array | None
    layout: Layout
    group_names: tuple[str, ...]
    arrangement: Arrangement
    sample: Sample
    leaves: list[Leaf]
    values: list[Values]  # for each leaf, in the sample's order
    x: Array | None = None
    shares: Array | None = None  # that a simulation draws by

    @property
    def cases(self) -> int:
        return len(self.layout.labels) if self.counts is None else int(self.counts.sum())

    def inputs(self, index: int = 0) -> Inputs:
        values = self.values[index]
        matrix = as_read(self.leaves[index], values.matrix, values.noise)
        levels = values.labels.levels if values.labels else ()
        return Inputs(self.sample, self.group_names, matrix, values.noise, levels, self.x)

    def quantity(self, context: Context, **options: Any) -> Quantity:
        """`options` override those of the leaves that have them."""
        leaves: dict[Expr, Callable[[], Quantity]] = {
            leaf.call: partial(self._measured, i, options) for i, leaf in enumerate(self.leaves)
        }
        return compared(build(context.spec.statistic, leaves, context))

    def _measured(self, index: int, options: dict[str, Any]) -> Quantity:
        leaf, values = self.leaves[index], self.values[index]
        if leaf.statistic:
            own = leaf.options | {k: v for k, v in options.items() if k in leaf.options}
            return leaf.statistic.build(self.inputs(index), **own)
        assert leaf.function
        matrix = values.matrix
        if values.labels:
            matrix = np.array(values.labels.levels, object)[matrix.astype(int)]
        columns = [list(matrix)] if leaf.together else [[column] for column in matrix]
        return custom(self.sample, self.group_names, leaf.function, columns, leaf.batched)


def set_up(study: Study, piece: Piece, shift: float = 0.0) -> Setup:
    """A shuffle takes an effect of `shift` out of the values; a flip mirrors them about it."""
    context, leaves, scheme = study.context, study.leaves, study.context.scheme
    rows, counts = study.rows.cases(piece.rows, study.needs_cases)
    layout, names = study.layout(piece, rows)
    values, x = study.values_of(piece, rows, counts), study.x_of(rows)
    if scheme.name == "simulate":
        sample, one, shares = simulated(study, values[0], counts, piece.stream)
        values = [one] * len(values)
        return Setup(
            rows, counts, layout, names, Arrangement(sample), sample, leaves, values, None, shares
        )
    if leaves[0].sorts and len(study.names) == 1:
        layout = replace(layout, inside=(values[0].matrix[0],))
    if shift and scheme.name == "shuffle":
        effect = shift * (layout.labels if x is None else x)
        values = [_without(effect, own, study, rows, counts) for own in values]
    collapsed = None
    if counts is not None or not (study.needs_cases or shift or len(study.names) > 1):
        columns = [column for own in values for column in own.matrix]
        collapsed = collapse(
            columns, leaves[0].reads == "labels", layout, counts, context, piece.stream
        )
    arrangement = collapsed or _arranged(study, piece, layout, x)
    sample, versions = arrangement.sample, [[own] for own in values]
    if scheme.name in ("flip", "swap"):
        versions = mirrors.versions(study, piece, rows, values, shift)
        sample = mirrors.with_versions(arrangement, len(versions[0]))
    values = [_in_order(own, arrangement) for own in versions]
    x = None if x is None else arrangement.ordered(x)
    return Setup(rows, counts, layout, names, arrangement, sample, leaves, values, x)


def _in_order(versions: list[Values], arrangement: Arrangement) -> Values:
    if len(versions) == 1 and arrangement.order is None:
        return versions[0]
    return replace(
        versions[0], matrix=np.hstack([arrangement.ordered(own.matrix) for own in versions])
    )


def _without(
    effect: Array, values: Values, study: Study, rows: Array | None, counts: Array | None
) -> Values:
    if study.is_ranked:
        return replace(
            values, matrix=midranks(tie_codes(study.unranked(rows) - effect), counts)[None]
        )
    return replace(
        values, matrix=values.matrix - effect, noise=values.noise + EPS * np.abs(effect).max()
    )


def _arranged(study: Study, piece: Piece, layout: Layout, x: Array | None) -> Arrangement:
    """Kept, so that windows of columns, and the shifts of an inverted test, share their draws."""
    context, scheme, moves = study.context, study.context.scheme, ""
    key = (
        piece.stream,
        piece.rows.tobytes() if piece.among_others and piece.rows is not None else b"",
    )
    if key in study.arrangements:
        return study.arrangements[key]
    if x is not None and scheme.name == "shuffle":
        refuse_varying(x, layout, context.spec.groups[0].label, context)
        moves = "x" if layout.cluster else "y"
    permutes_rows = scheme.name == "shuffle" and not (scheme.replace or layout.cluster)
    if piece.among_others and permutes_rows and study.rows.counts is None:
        found = _in_step(study, piece, layout, moves)
    else:
        found = arrange(
            layout, context, next(context.streams) if piece.among_others else piece.stream, moves
        )
    return study.arrangements.setdefault(key, found)


def _in_step(study: Study, piece: Piece, layout: Layout, moves: str) -> Arrangement:
    """Skipping missing rows in one shared shuffle keeps the columns' dependence, for maxT."""
    context, every = study.context, study.rows.spelled(piece.subset.rows)
    if (key := (piece.stream, b"all")) not in study.arrangements:
        whole = study.layout(replace(piece, among_others=False), every)[0]
        study.arrangements[key] = arrange(whole, context, piece.stream, moves, indexed=True)
    shared, own = study.arrangements[key], np.full(len(every), -1)
    own[np.searchsorted(every, study.rows.spelled(piece.rows))] = np.arange(len(layout.labels))
    own = shared.ordered(own)
    order = own[own >= 0]
    units = Units(
        layout.labels[order], layout.groups, layout.within.values[order] if layout.within else None
    )
    sampler = Restricted(units, shared.sample.sampler, np.flatnonzero(own >= 0))
    check_varies(sampler, layout, context)
    return Arrangement(
        replace(shared.sample, sampler=sampler, labels=units.labels, groups=layout.groups), order
    )
