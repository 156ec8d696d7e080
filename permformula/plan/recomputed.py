"""A course line such as `lm(scale(y) ~ scale(x), data = resample(D))`.

In R, `scale`, `rank`, `mean` and the like then see each resampled table. No sums can be prepared
for that, so the plain line is planned again on every table: right, at about a millisecond each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.table import DrawnTable
from permformula.engine.graph import Node, as_observed
from permformula.errors import FormulaError
from permformula.language.redraws import DRAWS, draws_in
from permformula.language.spec import Inner, Spec
from permformula.language.syntax import Call, Expr, Literal, as_call
from permformula.plan.context import Context
from permformula.plan.part import Evaluate, Part, trial_of
from permformula.schemes.draws import Draw


def needs_recomputing(context: Context) -> bool:
    spec = context.spec
    if not spec.presentation or not context.scheme.marked("rows"):
        return False
    response = spec.presentation.options.get("of")
    exprs = spec.model.parts if spec.model else [*filter(None, [response]), *spec.groups]
    subset = [spec.model.subset] if spec.model and spec.model.subset else []
    whole = whole_column_calls([*exprs, *subset], context.scope)
    whole = [call for call in whole if context.scope.reads_table(call) or draws_in(call)]
    draws_a_column = any(not expr.functions.isdisjoint(DRAWS) for expr in exprs)
    others = any(isinstance(part, Inner) for part in spec.statistic.walk()) or "by" in spec.steps
    fix = "Redraw the table, in a line with one call: mean(~ rank(y), data = resample(D))."
    if subset:
        others, fix = True, "Keep the rows first: data = resample(filter(D, ...))."
    if awkward := [call for call in whole if (draws_in(call) if draws_a_column else others)]:
        raise awkward[0].error("This cannot be worked out again in each resample.", fix)
    return bool(whole) and not draws_a_column


def recomputed(part: Part, context: Context, plan: Callable[[Context], list[Part]]) -> Part:
    table, rows_drawn = context.scope.table, part.rows_drawn
    assert part.trial and table and rows_drawn
    quantity, sampler = part.trial.quantity, part.trial.sampler
    spec = _plain_line(context)

    def on_each(measure: Callable[[Part], Array], shape: tuple[int, ...], draw: Draw) -> Array:
        found = np.full((len(resamples := rows_drawn(draw)), *shape), np.nan)
        for b, rows in enumerate(resamples):
            scope = replace(context.scope, table=DrawnTable(table, rows))
            try:
                (plain,) = plan(replace(context, spec=spec, scope=scope))
            except FormulaError:  # the data itself passed, so this resample has too little
                continue
            if (values := measure(plain)).shape == shape:  # otherwise a level was not drawn
                found[b] = values
        return found

    def node(measure: Callable[[Part], Array]) -> Node:
        read = partial(on_each, measure, measure(part).shape)
        return Node(read, sampler, roundings=64, width=part.cases, cost=2e6, serial=True)

    def report(found: Evaluate) -> pd.DataFrame:
        values, shown = found(node(_reported)), _report(part)
        table = pd.concat([shown] * len(values), ignore_index=True)
        table[shown.select_dtypes("number").columns] = values.reshape(len(table), -1)
        return table

    quantity = replace(quantity, node=node(_observed), error=None, pivot=None)
    return replace(part, trial=trial_of(quantity, sampler, context), report=part.report and report)


def _plain_line(context: Context) -> Spec:
    def settled(expr: Expr) -> Expr:
        """The level that counts as a success is the data's, whichever ones a resample has."""
        call = as_call(expr, ".success", ".first")
        if call and (level := evaluate(call, context.scope).names):
            return replace(call, args=(*call.args, Literal(call.span, level[0])))
        return expr.mapped(settled) if isinstance(expr, Call) else expr

    spec = replace(context.spec, scheme=None, table=None, steps={}, filters=(), infers=False)
    return replace(spec, statistic=settled(spec.statistic), groups=tuple(map(settled, spec.groups)))


def _observed(part: Part) -> Array:
    assert part.trial
    return as_observed(part.trial.quantity.node)[0]


def _report(part: Part) -> pd.DataFrame:
    assert part.report
    return part.report(as_observed)


def _reported(part: Part) -> Array:
    return _report(part).select_dtypes("number").to_numpy(float)
