"""A model's table as it was in one resample."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from permformula.engine.graph import evaluate
from permformula.language.redraws import draws_in
from permformula.plan.models.study import ModelStudy
from permformula.plan.redrawn import sources, table_of, with_moved
from permformula.schemes.draws import Draw
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Sampler
from permformula.statistics.regression.shuffled import MOVE_TERM


def resampled(
    study: ModelStudy,
    columns: dict[str, tuple[Sampler, list[str]]],
    draw_of: Callable[[Sampler], Draw],
) -> pd.DataFrame:
    """With several hypotheses, that of the first. `columns` are the course form's shuffles."""
    frame, variables, scope = study.frame, study.frame.variables, study.context.scope
    sample, exprs = (
        study.arrangement.sample,
        {"": variables.model.responses[0]} | variables.terms.variables,
    )
    table = table_of(variables.rows, frame.rows, [exprs[key] for key in ("", *variables.columns)])
    if study.method == "cases":
        return table.iloc[sample.members(draw_of(sample.sampler), 0)[0]].reset_index(drop=True)

    def taken(sampler: Sampler) -> np.ndarray:
        return evaluate(moved(sampler, np.arange(float(frame.cases))[None]), draw_of)[0, 0]

    for sampler, keys in columns.values():
        table = with_moved(table, sources(draws_in(exprs[keys[0]]), scope), taken(sampler))
    design, model = frame.fit()
    bare = len(frame.responses) == 1 and variables.weights is None and not variables.terms.offsets
    moves_response = study.method == "manly" and (bare or not model.is_linear)
    if not columns and (moves_response or study.method == "draper_stoneman"):
        keys = (
            [""]
            if study.method == "manly"
            else [key for term in study.seen[0].terms for key in term]
        )
        moving = sources((exprs[key] for key in keys), scope) or variables.names
        table = with_moved(table, moving, taken(sample.sampler))
    elif not columns and study.method in MOVE_TERM:
        shuffled = study.shuffled(study.seen[0])
        tested, root = (
            shuffled.hypothesis.columns,
            1 if model.basis.root_weights is None else model.basis.root_weights,
        )
        own = design.matrix[tested] * root @ shuffled.term.T @ shuffled.term
        change = (evaluate(moved(sample.sampler, own), draw_of)[0] - own) / root
        table = table.assign(
            **{
                design.names[j].strip("`"): design.matrix[j] + c
                for j, c in zip(tested, change, strict=True)
            }
        )
    elif not columns:
        if study.shuffles:
            errors = study.shuffled(study.seen[0]).response
            change = evaluate(moved(sample.sampler, errors), draw_of)[0] - errors
        else:
            change = evaluate(study.measures().refits.y, draw_of)[0] - model.y
        y = frame.y + change / model.units[:, None] / (
            1 if model.basis.root_weights is None else model.basis.root_weights
        )
        table = table.assign(
            **{variables.names[c]: own for c, own in zip(frame.responses, y, strict=True)}
        )
    order = study.arrangement.order
    return table if order is None else table.iloc[order.argsort()].reset_index(drop=True)
