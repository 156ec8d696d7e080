"""Spec and data to parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.scope import Scope
from permformula.engine.graph import Node, as_observed
from permformula.errors import FormulaError
from permformula.language.spec import Spec
from permformula.plan.columns.planning import plan_columns
from permformula.plan.columns.typed import with_typed_counts
from permformula.plan.context import Context
from permformula.plan.part import Part, check_size
from permformula.plan.recomputed import needs_recomputing, recomputed
from permformula.plan.settings import settings
from permformula.statistics.quantity import Quantity


def plan(spec: Spec, scope: Scope, draws: Array | None = None) -> tuple[Context, list[Part]]:
    context, parts = _planned(spec, scope, draws, iter(range(2**40)))
    check_size(parts, context)
    if spec.infers:
        _check_defined(parts, context)
    return context, parts


def _planned(
    spec: Spec, scope: Scope, draws: Array | None, streams: Iterator[int]
) -> tuple[Context, list[Part]]:
    spec, scope = with_typed_counts(spec, scope.using(spec.table))
    context = Context(spec, scope, settings(spec, scope), _inner, draws, streams)
    with np.errstate(all="ignore"):
        if spec.model:
            from permformula.plan.models.planning import plan_model

            parts = plan_model(context)
        else:
            context, parts = plan_columns(context)
        if needs_recomputing(context):
            parts = [recomputed(parts[0], context, _planned_again)]
    return context, parts


def _planned_again(context: Context) -> list[Part]:
    return _planned(context.spec, context.scope, None, iter(range(2**40)))[1]


def _inner(spec: Spec, outer: Context) -> Quantity:
    """A second call in a course line has its own rows and draws; with no draws, it is fixed."""
    if spec.scheme and (
        outer.draws is not None
        or (
            "confint" in outer.spec.steps
            and getattr(outer.settings.interval, "method", "") == "bca"
        )
    ):
        raise spec.statistic.error(
            "BCa and draws= need a line with one random call.", "Write mean(y) ~ g | resample()."
        )
    scope = replace(outer.scope, table=outer.scope.argument)
    spec = replace(
        spec,
        infers=False,
        presentation=spec.presentation and replace(spec.presentation, kind="result"),
    )
    context, (part, *_) = _planned(spec, scope, None, outer.streams)
    if spec.scheme and context.scheme.makes_null != outer.scheme.makes_null:
        raise spec.statistic.error(
            "This line both shuffles and resamples.",
            "Keep shuffle() for a test, or resample() for an interval.",
        )
    assert part.trial
    quantity = part.trial.quantity
    if spec.scheme:
        return replace(quantity, per="item", error=None)
    return Quantity(
        Node(np.asarray, as_observed(quantity.node)), "item", quantity.items, is_linear=True
    )


def _check_defined(parts: list[Part], context: Context) -> None:
    """Among several rows, an undefined one spoils only itself."""
    trials = [part.trial for part in parts if part.trial]
    if not trials:
        raise FormulaError(
            "No part of the analysis has enough data.",
            parts[0].story.notes[0],
            context.spec.statistic.span,
        )
    usable = (
        np.isfinite
        if context.settings.interval and not context.settings.inverts
        else lambda values: values == values
    )
    if not any(np.count_nonzero(usable(trial.observed)) for trial in trials):
        what = "infinite" if np.isinf(trials[0].observed).any() else "undefined"
        raise context.spec.statistic.error(
            f"The statistic is {what} on the observed data.",
            "That happens when a group has a single row, when values do not vary, "
            "or on dividing by 0.",
        )
