"""Planning a statistic on columns: which rows and columns go together into which parts."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.checks import as_groups, as_numbers, refuse_stray_words
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.functions import crossed
from permformula.language.syntax import Expr, as_call, is_dot, unbracketed
from permformula.plan.columns.leaves import Leaf, find_leaves
from permformula.plan.columns.mixed import is_mixed, mixed_part
from permformula.plan.columns.questions import check_scheme, parts_of
from permformula.plan.columns.study import Piece, Study
from permformula.plan.columns.values import read
from permformula.plan.context import Context, TooLittleError
from permformula.plan.part import Part, spoiled, windows
from permformula.plan.rows import Rows, Subset, patterns
from permformula.plan.statistic import build


def plan_columns(context: Context) -> tuple[Context, list[Part]]:
    """Also gives the context back, as some statistics change it."""
    context, is_pairwise = _without_pairwise(_as_pair(context))
    spec = context.spec
    leaves = find_leaves(spec.statistic, context)
    if not leaves:
        build(spec.statistic, {}, context)
        raise spec.statistic.error(
            "There is no statistic here.", "Write, for example, mean(y) ~ g."
        )
    rows = Rows(context, _length(leaves[0].columns[0], context))

    def studied(rows: Rows, whole: Study | None = None) -> Study:
        x, groups = _right_side(leaves, rows, checked=whole is not None)
        return Study(context, rows, leaves, [read(leaf, rows) for leaf in leaves], groups, x, whole)

    if is_mixed(whole := studied(rows)):
        return context, [mixed_part(whole)]
    check_scheme(whole)
    exprs = [*spec.groups, *(column for leaf in leaves for column in leaf.columns)]
    levels, parts = rows.levels(exprs, whole, lambda own: studied(own, whole)), list[Part]()
    for b, (study, subset) in enumerate(levels):
        groups = len(study.groups.levels) if is_pairwise and study.groups else 0
        pairs: list[tuple[int, int] | None] = [*combinations(range(groups), 2)] or [None]
        if len(pairs) * len(levels) > limits.ANALYSES:
            raise spec.statistic.error(
                f"This makes over {limits.ANALYSES:,} analyses, which is the limit."
            )
        for p, pair in enumerate(pairs):
            own, alone = _on_pair(subset, pair, study), len(levels) * len(pairs) == 1
            parts += _parts(study, own, pair, (b, p), alone)
    return context, parts


def _as_pair(context: Context) -> Context:
    """`cor(x, y)` is `cor(x) ~ y`."""
    call = as_call(context.spec.statistic, "cor", "slope")
    if not call or len(call.args) != 2 or context.spec.groups:
        return context
    spec = replace(context.spec, statistic=replace(call, args=call.args[:1]), groups=call.args[1:])
    return replace(context, spec=spec)


def _without_pairwise(context: Context) -> tuple[Context, bool]:
    """Outermost, it is the two-group analysis of each pair, adjusted by Holm."""
    spec, test = context.spec, context.settings.test
    call = as_call(unbracketed(spec.statistic), "pairwise")
    if not call or len(call.children) != 1 or not spec.groups or spec.presentation:
        return context, False
    method = spec.steps["adjust"].args.get("method") if "adjust" in spec.steps else None
    if test and method and test.adjustment in ("maxT", "minP"):
        cause = "Each pair is shuffled on its own rows, so the pairs have no joint distribution."
        raise method.error(cause, 'Write adjust("holm"), or test max(abs(pairwise(t(y)))) ~ g.')
    test = replace(test, adjustment="holm") if test and not method else test
    spec = replace(spec, statistic=call.children[0])
    return replace(context, spec=spec, settings=replace(context.settings, test=test)), True


def _length(column: Expr, context: Context) -> int:
    """The table's, unless the formula reads only vectors from elsewhere."""
    table = context.scope.table
    from_table = is_dot(column) or context.scope.reads_table(column)
    if table and (from_table or not column.functions | {*column.names}):
        return table.length
    return len(evaluate(column, context.scope))


def _right_side(
    leaves: list[Leaf], rows: Rows, checked: bool
) -> tuple[Array | None, Column | None]:
    """The second column of a pair, or the groups; `checked` if a larger table has passed."""
    spec, paired = rows.context.spec, [leaf for leaf in leaves if leaf.reads == "pairs"]
    if paired:
        call = paired[0].call
        if len(spec.groups) != 1 or len(paired) < len(leaves):
            fix = (
                f"Write {call.function}(y) ~ x. To allow for more columns, "
                "write t(x) ~ lm(y ~ x + z)."
            )
            raise call.error(f"{call.function}() relates a column to one other, after the ~.", fix)
        column = rows.require(rows.column(spec.groups[0]))
        return as_numbers(column, spec.groups[0], f"{call.function}()"), None
    factors = [_groups(expr, rows, checked) for expr in spec.groups]
    groups = rows.require(crossed(factors)) if factors else None
    if groups and len(groups.levels) > limits.GROUPS and spec.infers:
        raise spec.groups[0].error(
            f"There are {len(groups.levels):,} groups; the limit is {limits.GROUPS:,}."
        )
    return None, groups


def _groups(expr: Expr, rows: Rows, checked: bool) -> Column:
    if as_call(expr, "*", ":"):
        raise expr.error(
            "Outside a model, groups are crossed with +.", "Write ~ a + b, or use lm(y ~ a * b)."
        )
    column = rows.column(expr)
    groups = as_groups(column, expr, rows.kept)
    if checked or (count := len(groups.levels)) <= 2:
        return groups
    if column.kind == "number" and rows.context.spec.infers:
        counts = None if rows.counts is None else rows.counts[rows.spelled(rows.kept)]
        sizes = np.bincount(groups.take(rows.kept).values.astype(int) + 1, counts)[1:]
        if sizes.mean() < 2 or (count > 20 and sizes.min() < 2):
            raise expr.error(
                f"{expr.label} has {count:,} different numbers, so it looks continuous, "
                "not like groups.",
                f"To relate the two, write cor(y) ~ {expr.text} or slope(y) ~ {expr.text}. "
                f"If these are groups, write factor({expr.text}).",
            )
    elif column.kind == "text":
        refuse_stray_words(column, expr)
    return groups


def _on_pair(subset: Subset, pair: tuple[int, ...] | None, study: Study) -> Subset:
    if pair is None or study.groups is None:
        return subset
    rows = study.rows.spelled(subset.rows)
    labels = study.groups.values[rows]
    kept = rows[(labels == pair[0]) | (labels == pair[1])]
    return Subset(subset.label, len(kept) + subset.wanted - len(rows), kept)


def _parts(
    study: Study, subset: Subset, pair: tuple[int, ...] | None, place: tuple[int, int], alone: bool
) -> list[Part]:
    present = study.present(subset.rows)
    alike, parts, stream = patterns(present), [], next(study.context.streams)
    for columns, kept in alike:
        rows = subset.rows if kept is None else kept if subset.rows is None else subset.rows[kept]
        piece = Piece(subset, rows, columns, pair, place, stream, among_others=len(alike) > 1)
        try:
            for window in windows(columns, study.context):
                parts += parts_of(study, replace(piece, columns=window))
        except TooLittleError as error:
            if alone and len(alike) == 1:
                raise
            cases = len(study.rows.spelled(rows))
            parts.append(spoiled(study.labelled(piece, ("",)), cases, subset, error))
    return parts
