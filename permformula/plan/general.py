"""The general path: each resample is a table, on which the variables are worked out again.

It takes any statistic, and is quick because it stacks a batch of resamples in one table. The
kernels are shortcuts for the case where each row keeps its values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.expressions import sight, whole_column_calls
from permformula.data.frame import Frame
from permformula.data.variables import Variable
from permformula.engine.graph import Node, as_observed, observe
from permformula.engine.job import CACHED_VALUES
from permformula.errors import FormulaError, TooLittleError
from permformula.plan.models import Fit
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.statistic import Statistic
from permformula.plan.summaries import Summary
from permformula.plan.variables import Argument
from permformula.schemes.draws import Draw, Observed
from permformula.schemes.stack import StackSample
from permformula.statistics import carried
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits
from permformula.statistics.table import Inputs

WEIGHTS = 1_000_000  # resamples times stacked rows, where a statistic needs that table


def _pool(frame: Frame, redone: Sequence[Variable], scheme: Scheme) -> Frame:
    """The rows to draw from: those in use, unless the variables depend on the others too."""
    held = scheme.held()
    if frame.rows is None or not frame.whole or _stands_alone(frame.holding(held), redone):
        return frame.holding(held)
    whole = frame.whole if frame.columns is None else frame.whole.narrowed(frame.columns)
    return whole.complete([]).case_by_case(scheme.call).settled().holding(held)


def arranged(frame: Frame, redone: Sequence[Variable], scheme: Scheme, stream: int) -> Arrangement:
    data = _pool(frame, redone, scheme)
    _refuse_idle_clusters(frame, data, scheme)
    factors = (own for own in (scheme.statistic.groups, scheme.within, scheme.cluster) if own)
    labels: dict[Variable, Column] = {
        own: _all_labelled(data[own], apart=own is scheme.cluster)
        for own in factors
        if data[own].missing.any()
    }
    return replace(scheme.arrange(data.with_values(labels), stream), data=data)


def _refuse_idle_clusters(frame: Frame, pool: Frame, scheme: Scheme) -> None:
    """A design with an effect for each cluster has no column for one with no complete row."""
    for own in scheme.cluster_terms(frame):
        if isinstance(own, Argument):
            continue
        if idle := sorted(set(pool[own].without_unused().levels) - set(frame[own].levels)):
            raise own.expr.too_little(
                f"{own.expr.label} {idle[0]} has no complete row, but the other rows' values "
                "depend on it.",
                "Leave the incomplete rows out first, as in where(!is.na(x)).",
            )


def _all_labelled(labels: Column, apart: bool) -> Column:
    """Rows with no label are drawn as one more set, or each as a set `apart`."""
    codes, gaps = labels.values.astype(np.int64), np.flatnonzero(labels.missing)
    codes[gaps] = len(labels.levels) + np.arange(len(gaps)) * apart
    extra = (f"<NA {at + 1}>" if apart else "<NA>" for at in range(len(gaps) if apart else 1))
    return replace(labels, values=codes, levels=(*labels.levels, *extra))


def _stands_alone(frame: Frame, redone: Sequence[Variable]) -> bool:
    alone = frame.alone()
    try:
        return all(alone.read(variable).equals(frame[variable]) for variable in redone)
    except FormulaError:
        return False


def stacks(
    frame: Frame, arrangement: Arrangement, redone: Sequence[Variable], scheme: Scheme
) -> Node:
    """Each batch of resamples as one frame: complete, and with the levels of the data's."""

    def stack(*draws: Draw) -> Frame:
        if all(type(draw) is Observed for draw in draws):
            return _as_stack(frame)
        drawn = scheme.apply(arrangement, *draws).evaluated(scheme.statistic.variables)
        return _completed(drawn, frame, redone, scheme)

    scope, rows = frame.scope, arrangement.data.length
    calls = (
        call for own in redone for expr in own.exprs for call in whole_column_calls(expr, scope)
    )
    loops = any(sight(call, scope) != "sets" for call in calls)
    return Node(
        stack,
        *arrangement.samplers,
        roundings=0,
        width=rows * len(scheme.statistic.names if frame.columns is None else frame.columns),
        cost=60 * rows + 30_000 * loops,
        serial=loops,
    )


def _as_stack(frame: Frame) -> Frame:
    return frame.redrawn(resamples=np.zeros(frame.length, np.int64))


def _completed(drawn: Frame, like: Frame, redone: Sequence[Variable], scheme: Scheme) -> Frame:
    """A resample with a value that the data could not have had loses all its rows."""
    assert drawn.table.stack
    resamples, values = drawn.table.stack.codes, {}
    unusable, variables = np.zeros(drawn.length, bool), scheme.statistic.variables
    for variable in variables:
        column = drawn[variable]
        if column.has_levels and not isinstance(variable, Argument):
            values[variable] = column.recoded(like[variable].levels)
            # Rows of another group are not compared, but a model would need a column for them.
            if variable in redone or variable is not scheme.statistic.groups:
                unusable |= values[variable].missing & ~column.missing
        elif variable in redone and not column.has_levels and np.isinf(column.values).any():
            unusable |= np.isinf(column.values).reshape(len(column), -1).any(axis=1)
    needed = [*variables, *(own for own in scheme.variables if own in drawn.values)]
    ready = drawn.with_values(values)
    if unusable.any():
        unusable &= ~np.any([drawn[own].missing for own in needed], axis=0)  # left out anyway
        ready = ready.take(np.flatnonzero(~np.isin(resamples, resamples[unusable])))
    return ready.complete(needed).scored()


def inputs(summary: Summary, statistic: Statistic, frame: Frame) -> Inputs:
    """Of a stack; a frame that is none is taken as one resample."""
    stack = frame.table.stack or _as_stack(frame).table.stack
    assert stack
    return statistic.inputs(summary, frame, StackSample.of(*statistic.grouping(frame), stack))


def summarised(
    summary: Summary, statistic: Statistic, frame: Frame, stacked: Node, stated: dict[str, Any]
) -> Quantity:
    """The summary's own builder, run on each stack."""
    seen = inputs(summary, statistic, frame)
    plain = summary.quantity(frame, seen, stated)
    value, noise = observe(plain.node)
    assert isinstance(seen.sample, StackSample)
    width = CACHED_VALUES / (WEIGHTS / frame.length) ** 0.5 if seen.sample.is_quadratic else 1.0

    def build(stack: Frame) -> Quantity | None:
        if not stack.length:
            return None
        try:
            return summary.quantity(stack, inputs(summary, statistic, stack), stated)
        except TooLittleError:
            return None

    built = Node(
        build,
        stacked,
        roundings=0,
        width=width,
        cost=40 * frame.length,
        serial=not summary.is_built_in,
    )

    def each(part: Callable[[Any], Node]) -> Node:
        def read(stack: Frame, quantity: Quantity | None) -> Array:
            assert stack.table.stack
            has_rows = stack.table.stack.sizes[:, None, None] > 0
            return np.where(
                has_rows, as_observed(part(quantity)) if quantity else value * np.nan, np.nan
            )

        return Node(read, stacked, built, noise=noise, roundings=64)

    def redone(part: Quantity, node: Callable[[Any], Node]) -> Quantity:
        return Quantity(
            each(node),
            items=part.items,
            neutral=part.neutral,
            interval=lambda: carried.redone(part),
        )

    def pivot() -> Node:
        assert plain.effect
        effects, errors = each(lambda own: own.effect.node), each(lambda own: own.effect.error())
        return Node(
            lambda e, se, seen: (e - seen) / se, effects, errors, as_observed(plain.effect.node)
        )

    return Quantity(
        each(lambda own: own.node),
        plain.per,
        plain.items,
        neutral=plain.neutral,
        is_ratio=plain.is_ratio,
        is_size=plain.is_size,
        error=plain.error and (lambda: each(lambda own: own.error())),
        classical=plain.classical,
        pivot=plain.pivot and pivot,
        effect=plain.effect and redone(plain.effect, lambda own: own.effect.node),
        tested_effect=plain.tested_effect,
        interval=lambda: carried.redone(plain),
    )


def refits(fit: Fit, stacked: Node, cluster: Variable | None) -> Refits:
    """The model on each resample's own design, in the coordinates of its fit to the data."""
    fitting, model = fit.fitting, fit.regression
    basis = model.basis
    from_columns = np.zeros((basis.rank, len(basis.shift)))
    from_columns[:, basis.kept] = basis.from_columns

    def arrays(stack: Frame) -> tuple[Array, ...]:
        assert stack.table.stack
        resamples = stack.table.stack
        frame = stack if stack.length else fit.frame.take(np.zeros(0, int))
        labels = np.empty((0, frame.length))
        if cluster:  # each cluster's rows must stand together
            frame = frame.take(np.lexsort((frame[cluster].values, resamples.codes)))
            labels = frame.matrix(cluster)
        matrix = fit.design.matrix[:, :0]
        if stack.length:
            matrix = fitting.design(frame, fit.sum_to_zero).matrix
        (y, weights), offset = fitting.observations(frame), fitting.offset(frame)
        if fit.shift:
            offset = offset + fit.shift[1] * matrix[fit.shift[0]]
        matrix = matrix - basis.shift[:, None]
        matrix *= basis.scale[:, None]
        rows = from_columns @ matrix
        if basis.rank < len(matrix):
            _check_still_redundant(fit, resamples.padded(matrix), resamples.padded(rows))
        ones, extras = np.ones((1, frame.length)), np.empty((0, frame.length))
        if not model.is_linear:
            extras = np.array([offset, ones[0] if weights is None else weights])
        else:
            y = (y - offset - model.level[:, None]) * model.units[:, None]
            if weights is not None:
                y, rows = y * np.sqrt(weights), rows * np.sqrt(weights)
        return tuple(map(resamples.padded, (y, extras, rows, ones, labels)))

    both = Node(
        arrays,
        stacked,
        roundings=0,
        width=model.cases * (basis.rank + 2),
        cost=10 * model.cases * basis.rank,
    )
    y, extras, rows = (Node(itemgetter(at), both, roundings=0) for at in range(3))
    counts, labels = (Node(lambda own, at=at: own[at][:, 0], both, roundings=0) for at in (3, 4))
    return Refits(model, y, counts, extras, rows, labels if cluster else None)


def _check_still_redundant(fit: Fit, columns: Array, kept: Array) -> None:
    """A column that the fit to the data left out would be missing from these fits too."""
    left = columns - columns @ np.linalg.pinv(kept) @ kept
    is_needed = np.linalg.norm(left, axis=2) > 1e-6 * (1 + np.linalg.norm(columns, axis=2))
    if is_needed.any():
        raise fit.fitting.model.terms.error(
            f"{fit.design.names[is_needed.any(axis=0).argmax()]} follows from the other terms "
            "in the data, but not in every resample.",
            "Remove one of the terms that repeat each other.",
        )
