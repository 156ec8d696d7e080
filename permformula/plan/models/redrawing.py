"""A scheme applied to a model: what is redrawn, and whether that makes sense."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.plan.arrangement import Arrangement, Layout, arrange
from permformula.plan.context import Context
from permformula.plan.models.frame import Frame, Variables
from permformula.plan.models.targets import Target
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Flip, RowsOf, Sampler
from permformula.statistics.regression.model import Refits, Regression
from permformula.statistics.regression.shuffled import MOVE_TERM, Shuffled


def method_of(context: Context) -> str:
    scheme = context.scheme
    if scheme.name == "flip":
        return "freedman_lane"
    if scheme.name == "shuffle":
        return scheme.method or "smith"
    return "residuals" if scheme.marked("signed") else scheme.method or "cases"


def check_scheme(variables: Variables, context: Context) -> None:
    scheme, method = context.scheme, method_of(context)
    if scheme.name == "resample" and (stated := scheme.arg("p")):
        raise stated.error("prob= does not apply to a model.")
    if scheme.name in ("simulate", "swap"):
        raise scheme.step.call.error(
            f"{scheme.name}() does not apply to a model.", "Use shuffle(), flip() or resample()."
        )
    if variables.model.family != "gaussian" and method not in (*MOVE_TERM, "manly", "cases"):
        raise scheme.step.call.error(
            "This redraws residuals, and a glm has none that can be added back to its fit.",
            "Use shuffle() for a test, or resample() for an interval.",
        )
    if method == "wild" and (extra := scheme.arg("block") or scheme.arg("within")):
        raise extra.error(
            "The wild bootstrap leaves each residual in its own row.",
            "Remove this, or use cluster=.",
        )


def arranged(
    variables: Variables, rows: Array | None, context: Context, stream: int
) -> Arrangement:
    method, count = method_of(context), variables.rows.length if rows is None else len(rows)
    within, cluster = (c and c.take(rows) for c in (variables.rows.within, variables.rows.cluster))
    moves, inside = "y" * (method != "cases"), tuple[Array, ...]()
    if cluster and moves:  # clusters trade row for row, so line their rows up: time with time
        columns = (column.take(rows).values for column in variables.columns.values())
        ordered = sorted(columns, key=lambda values: -len(np.unique(values)))
        inside = tuple(values if values.ndim == 1 else values[:, 0] for values in ordered)
    if method == "wild":
        context = replace(
            context, settings=replace(context.settings, scheme=replace(context.scheme, name="flip"))
        )
    return arrange(
        Layout(np.zeros(count, np.int8), 1, within, cluster, inside), context, stream, moves
    )


def refits(model: Regression, arrangement: Arrangement, context: Context) -> Refits:
    sample, method = arrangement.sample, method_of(context)
    if context.scheme.name in ("none", "shuffle", "flip"):
        return Refits(model)
    if method == "cases":
        return Refits(model, counts=sample.weights(0, np.arange(model.cases)))
    _refuse_uneven(sample.sampler, context, 'method="wild" or method="cases"')
    errors, fitted = model.residuals, model.y - model.residuals
    if context.scheme.marked("signed"):
        signs = moved(Flip(sample.sampler.units, next(context.streams)), np.ones((1, model.cases)))
        drawn = Node(np.multiply, moved(sample.sampler, errors), signs, roundings=0)
    else:  # residuals that do not average 0 would push every refit the same way
        middle = sample.sampler.averaged().moved(errors)[0] if method == "residuals" else 0
        drawn = moved(sample.sampler, errors - middle)
    return Refits(model, y=Node(np.add, drawn, fitted, roundings=0))


def _is_uneven(sampler: Sampler) -> bool:
    return isinstance(sampler, RowsOf) and bool(np.ptp(np.bincount(sampler.unit_of_row)))


def _refuse_uneven(sampler: Sampler, context: Context, instead: str) -> None:
    if _is_uneven(sampler):
        cluster = context.scheme.step.args["cluster"]
        raise cluster.error(
            "The clusters differ in size, so they cannot trade their rows.", f"Write {instead}."
        )


def _constant_in(values: Array, sets: Array) -> Array:
    """For each row of values. The sets stand together."""
    same = sets[1:] == sets[:-1]
    return np.asarray((values[..., 1:][..., same] == values[..., :-1][..., same]).all(axis=-1))


def shuffled(
    frame: Frame,
    model: Regression,
    target: Target,
    arrangement: Arrangement,
    method: str,
    context: Context,
) -> Shuffled:
    scheme, sampler, clusters = context.scheme, arrangement.sample.sampler, arrangement.unit_of_row
    columns, between = model.basis.columns[target.hypothesis.columns], None
    if scheme.name == "flip":
        return Shuffled(model, target.hypothesis, sampler, method)
    if target.terms == [frozenset()]:
        raise target.expr.error(
            "A shuffle leaves the intercept as it is.", "Use flip() or resample() for it."
        )
    within, cluster = scheme.arg("within"), scheme.arg("cluster")
    blocks = frame.variables.rows.within
    if (
        within
        and blocks
        and context.draws is None
        and _constant_in(columns, frame.taken(blocks.values)).all()
    ):
        raise within.error(
            f"{target.name} is constant in each {within.label}, "
            "so shuffling inside them cannot test it.",
            f"For an effect between them, write shuffle(cluster={within.text}).",
        )
    if cluster and clusters is not None:
        for term in target.terms:
            if not any(_constant_in(frame.columns[key].values.T, clusters).all() for key in term):
                raise cluster.error(
                    f"{frame.variables.terms.label(term)} varies inside each {cluster.label}, "
                    "so whole clusters cannot trade it.",
                    f"For an effect inside them, write shuffle(within={cluster.text}) or "
                    f"flip(cluster={cluster.text}).",
                )
        if method not in MOVE_TERM or not _constant_in(columns, clusters).all():
            _refuse_uneven(sampler, context, f"flip(cluster={cluster.text})")
        if _is_uneven(sampler):
            between = model.basis.coordinates[_constant_in(model.basis.columns, clusters)]
    return Shuffled(model, target.hypothesis, sampler, method, between)
