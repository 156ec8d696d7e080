"""The table as it was in one resample."""

from __future__ import annotations

from collections.abc import Callable
from itertools import permutations

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.language.syntax import Name, as_call, is_dot, unbracketed
from permformula.plan.columns.collapsing import Collapsed
from permformula.plan.columns.mirrors import swapped_names
from permformula.plan.columns.setup import Setup
from permformula.plan.columns.study import Study
from permformula.plan.redrawn import sources, table_of, with_moved
from permformula.schemes.draws import Draw
from permformula.schemes.samplers import Sampler


def resampled(study: Study, setup: Setup, draw_of: Callable[[Sampler], Draw]) -> pd.DataFrame:
    context, sample = study.context, setup.sample
    scheme, draw = context.scheme, draw_of(sample.sampler)
    exprs = [expr for leaf in study.leaves for expr in leaf.columns]
    responses = (
        study.names if is_dot(exprs[0]) else sources(exprs, context.scope) or [exprs[0].label]
    )
    by = sources(context.spec.groups, context.scope) or [g.label for g in context.spec.groups]
    if scheme.name == "simulate":
        return _simulated(setup, draw, exprs[0].label)
    frame = table_of(study.rows, setup.rows, [*exprs, *context.spec.groups], setup.counts is None)
    order, labels = setup.arrangement.ordered(np.arange(len(frame))), setup.layout.labels
    if scheme.name in ("flip", "swap"):
        return _mirrored(study, setup, frame, order, draw)
    if sample.moves:
        taken = np.empty(len(frame), np.int64)
        taken[order] = draw.moved(order[None] * 1.0)[0, 0]
        if scheme.marked("moves_groups"):
            return with_moved(frame, by, taken.argsort())
        return with_moved(frame, responses if sample.moves == "y" else by, taken)
    if setup.counts is not None:
        return _counted(study, setup, frame, draw, by)
    if isinstance(setup.arrangement, Collapsed):
        members = _cases_drawn(setup.arrangement, draw)
    else:
        members = [order[sample.members(draw, group)[0]] for group in range(sample.groups)]
    if scheme.name != "shuffle":
        return frame.iloc[np.concatenate(members)].reset_index(drop=True)
    taken, relabels = (
        np.empty(len(frame), np.int64),
        setup.layout.cluster or scheme.marked("moves_groups"),
    )
    if setup.layout.cluster and scheme.replace:
        models = np.concatenate(
            [np.full(len(m), np.argmax(labels == g)) for g, m in enumerate(members)]
        )
        return (
            frame.iloc[np.concatenate(members)]
            .reset_index(drop=True)
            .assign(**{n: frame[n].array.take(models) for n in by})
        )
    for group, rows in enumerate(members):
        if relabels:
            taken[rows] = np.argmax(labels == group)
        else:
            places = (
                order[sample.labels == group]
                if len(order) == len(frame)
                else np.flatnonzero(labels == group)
            )
            taken[places] = rows
    return with_moved(frame, by if relabels else responses, taken)


def _cases_drawn(collapsed: Collapsed, draw: Draw) -> list[Array]:
    """The draw says how many of each value; which of the equal rows is left to chance."""
    assert collapsed.unit_of_case is not None and collapsed.kind_of_unit is not None
    permutes, kinds = collapsed.sample.sampler.permutes, collapsed.kind_of_unit
    counts = np.array([draw.weights(group)[0] for group in range(draw.groups)], np.int64)
    rng, members = np.random.default_rng(counts.ravel()), [list[Array]() for _ in counts]
    for unit in np.flatnonzero(counts.any(axis=0)):
        equal = (
            kinds[collapsed.unit_of_case] == kinds[unit]
            if permutes
            else collapsed.unit_of_case == unit
        )
        drawn = rng.choice(np.flatnonzero(equal), counts[:, unit].sum(), replace=not permutes)
        for own, rows in zip(members, np.split(drawn, counts[:-1, unit].cumsum()), strict=True):
            own.append(rows)
    return [np.concatenate(own) for own in members]


def _counted(
    study: Study, setup: Setup, frame: pd.DataFrame, draw: Draw, by: list[str]
) -> pd.DataFrame:
    units, pieces = frame.iloc[setup.arrangement.order], []
    for group in range(draw.groups):
        piece = units.assign(
            **{study.context.spec.steps["counts"].args["column"].label: draw.weights(group)[0]}
        )
        if setup.sample.mixes:
            piece = with_moved(
                piece, by, np.full(len(piece), np.argmax(setup.sample.labels == group))
            )
        pieces.append(piece[draw.weights(group)[0] > 0])
    return pd.concat(pieces, ignore_index=True)


def _simulated(setup: Setup, draw: Draw, name: str) -> pd.DataFrame:
    labels = setup.values[0].labels
    return pd.DataFrame(
        {name: labels.levels if labels else [False, True], "count": draw.weights(0)[0]}
    )


def _mirrored(
    study: Study, setup: Setup, frame: pd.DataFrame, order: Array, draw: Draw
) -> pd.DataFrame:
    picked, count = np.sort(setup.sample.members(draw, 0)[0]), len(frame)
    picked = picked[order[picked % count].argsort()]  # in the table's order
    expr = study.leaves[0].columns[0]
    pair = as_call(unbracketed(expr), "-", "<", ">", "<=", ">=")
    names = (
        [arg.label for arg in pair.args if isinstance(arg, Name) and arg.name in frame]
        if pair
        else []
    )
    if study.context.scheme.name == "swap":
        names = swapped_names(study.context)
    elif len(names) != 2 or study.has_several or getattr(study.context.settings.test, "null", None):
        for leaf, own in zip(setup.leaves, setup.values, strict=True):
            if leaf.reads != "presence":
                frame = frame.assign(**dict(zip(own.names, own.matrix[:, picked], strict=True)))
        return frame
    orders, cells = np.array(list(permutations(range(len(names))))), frame[names].to_numpy()
    return frame.assign(
        **dict(
            zip(names, np.take_along_axis(cells, orders[picked // count], axis=1).T, strict=True)
        )
    )
