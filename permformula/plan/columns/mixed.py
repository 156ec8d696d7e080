"""A drawn column inside an expression with others, as in `prop(~ shuffle(guess) == truth)`.

No sums can be prepared for that. Each batch of resamples is evaluated as one long column, and
then measured as that many columns of the observed data.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.engine.graph import Node, as_observed
from permformula.language.redraws import DRAWS, draws_in, read_draw
from permformula.language.syntax import Call, Expr, Name, as_call
from permformula.plan.columns.setup import set_up
from permformula.plan.columns.study import Piece, Study
from permformula.plan.part import Part, trial_of
from permformula.plan.settings import Scheme
from permformula.plan.story import Story
from permformula.schemes.draws import Draw
from permformula.schemes.samplers import Permute, Replace, Units
from permformula.statistics.quantity import Quantity


def _fixed_parts(expr: Expr) -> list[Expr]:
    """The largest parts that are not drawn."""
    if as_call(expr, *DRAWS):
        return []
    if not draws_in(expr):
        return [expr]
    return [part for child in expr.children for part in _fixed_parts(child)]


def is_mixed(study: Study) -> bool:
    expr = study.leaves[0].columns[0]
    if not study.context.spec.presentation or expr.functions.isdisjoint(DRAWS):
        return False
    lengths = (len(evaluate(part, study.context.scope)) for part in _fixed_parts(expr))
    return len(draws_in(expr)) > 1 or study.rows.length in lengths


def mixed_part(study: Study) -> Part:
    context, expr = study.context, study.leaves[0].columns[0]
    calls = draws_in(expr)
    whole = any(map(draws_in, whole_column_calls([expr], context.scope)))
    if (
        whole
        or context.settings.inverts
        or getattr(context.settings.interval, "method", "") == "bca"
        or any(read_draw(call)[2] for call in calls)
        or study.leaves[0].reads == "labels"
        or study.rows.by
        or study.rows.counts is not None
    ):
        raise expr.error(
            "This mixes drawn and fixed columns in a way that is not supported.",
            "Compute the column first.",
        )
    still = replace(
        context, settings=replace(context.settings, scheme=Scheme("none", context.scheme.step))
    )
    study, subset = replace(study, context=still), study.rows.subsets()[0]
    rows = study.rows.spelled(subset.rows)[study.present(subset.rows)[0]]
    piece = Piece(subset, rows, np.zeros(1, int), None, (0, 0), 0)
    setup, units = set_up(study, piece), Units(np.zeros(len(rows), np.int8))
    samplers = [
        (Replace if read_draw(call)[1] else Permute)(units, next(context.streams)) for call in calls
    ]
    keyed = {
        call: Name(call.span, f" draw {i}") for i, call in enumerate(calls)
    }  # no column's name
    columns = {call: study.rows.column(call).take(rows) for call in calls}
    fixed = {
        e.key: evaluate(e, study.scope_for([e], rows) or study.rows.scope)
        for e in _fixed_parts(expr)
    }

    def renamed(part: Expr) -> Expr:
        if not isinstance(part, Call) or not draws_in(part):
            return part
        return keyed.get(part) or part.mapped(renamed)

    def read(*draws: Draw) -> Array:
        taken = [draw.moved(np.arange(len(rows))[None] * 1.0).astype(int).ravel() for draw in draws]
        stand_ins = {
            keyed[call].key: columns[call].take(own) for call, own in zip(calls, taken, strict=True)
        }
        tiled = np.resize(rows, len(taken[0]))
        stand_ins |= {
            key: own.take(tiled) if len(own) == study.rows.length else own
            for key, own in fixed.items()
        }
        values = evaluate(renamed(expr), replace(context.scope, stand_ins=stand_ins)).floats
        matrix = setup.arrangement.ordered(values.reshape(-1, len(rows)))
        batch = replace(setup, values=[replace(own, matrix=matrix) for own in setup.values])
        return as_observed(batch.quantity(still).node).transpose(2, 1, 0)

    plain = setup.quantity(still)
    noise = 1e-15 * np.abs(setup.values[0].matrix).max()
    node = Node(
        read,
        *samplers,
        noise=noise,
        roundings=16,
        width=4 * len(rows),
        cost=50 * len(rows),
        serial=True,
    )
    shuffles = all(sampler.permutes for sampler in samplers)
    if shuffles != context.scheme.makes_null or (
        not shuffles and any(s.permutes for s in samplers)
    ):
        raise expr.error(
            "This line both shuffles and resamples.", "Use shuffle() alone for a test."
        )
    story = Story(
        context.spec.statistic.text,
        f"{' and '.join(call.label for call in calls)} is "
        f"{'shuffled' if shuffles else 'resampled'} on its own",
        "which values share a row is down to chance",
        "the values in a row are related",
    )
    trial = trial_of(Quantity(node, plain.per, plain.items), samplers[0], context)
    labels = study.labelled(piece, plain.items if len(plain.items) > 1 else ("",))
    return Part(labels, len(rows), subset.wanted - len(rows), lambda: story, trial)
