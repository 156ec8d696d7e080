"""A statistic on columns meets its question: the null value, the null centre, the inverted test."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from permformula.engine.graph import Node, as_observed, evaluate
from permformula.inference.exact import Exact, listed
from permformula.inference.trial import Trial
from permformula.language.syntax import as_call, unbracketed
from permformula.plan.columns.classical import classical_test, plain_summary
from permformula.plan.columns.narration import tell
from permformula.plan.columns.resampled import resampled
from permformula.plan.columns.setup import Setup, set_up
from permformula.plan.columns.study import Piece, Study
from permformula.plan.context import Context
from permformula.plan.part import Inversion, Part, exact_method, trial_of, wants_exact
from permformula.plan.redrawn import rows_drawn
from permformula.statistics import comparisons
from permformula.statistics.quantity import Quantity

_SIZED = {"sum", "count", "length", "tally"}  # their differences depend on the groups' sizes


def check_scheme(study: Study) -> None:
    """Refuse the pairings of statistic and scheme that make no sense."""
    spec, scheme, leaf = study.context.spec, study.context.scheme, study.leaves[0]
    call, name = scheme.step.call, scheme.name
    if name == "shuffle" and not spec.groups:
        raise call.error(
            "There are no groups to shuffle between.",
            "Add them (mean(y) ~ g). For pairs write mean(after - before) | flip(), and for one "
            "mean write mean(y) | resample() | test(null=0).",
        )
    if name in ("flip", "swap") and spec.groups:
        raise call.error(
            f"{name}() is for one column of paired differences, with no groups.",
            "Write mean(after - before) | flip(). With a row for each measurement, "
            "write shuffle(within=id).",
        )
    many_quantiles = [own for own in study.leaves if len(own.options.get("probs", ())) > 1]
    if many_quantiles and spec.groups and "each" not in spec.statistic.functions:
        fix = "Write c(quantile(y, 0.1), quantile(y, 0.9)) ~ g."
        raise many_quantiles[0].call.error("Groups are compared by one quantile at a time.", fix)
    one_table = (
        len({e.key for own in study.leaves for e in own.columns}) == 1 and len(study.names) == 1
    )
    if name == "simulate" and (
        spec.groups or leaf.reads not in ("successes", "labels") or not one_table
    ):
        raise call.error(
            "simulate() draws one proportion, or one column of categories, under stated shares.",
            "To compare groups write shuffle(); for a mean, resample() | test(null=0).",
        )
    if scheme.marked("unobserved") and (leaf.function or (leaf.statistic and leaf.statistic.sorts)):
        raise call.error(
            "With prob=, the statistic must be built from sums.",
            "Use mean, sd, sum, prop or tally.",
        )
    if study.context.draws is not None and name == "simulate":
        raise call.error("draws= cannot stand in for simulate().")
    if name == "shuffle" and not spec.presentation and as_call(unbracketed(spec.statistic), "each"):
        raise call.error(
            "each() gives a value for each group, but a shuffle asks whether the groups differ.",
            "For an interval on each, write resample(). To test, remove each().",
        )


def parts_of(study: Study, piece: Piece) -> list[Part]:
    context = study.context
    setup, quantity = _at_null(
        study, piece, context.settings.test.null if context.settings.test else None
    )
    if (
        len(piece.columns) > 1
        and wants_exact(setup.sample.sampler, context)
        and not listed(setup.sample.sampler)
    ):
        columns = piece.columns[:, None]  # past listing, each column needs its own shortcut
        return [part for own in columns for part in parts_of(study, replace(piece, columns=own))]
    if (
        len(quantity.items) > 1
        and context.spec.infers
        and as_call(unbracketed(context.spec.statistic), "t")
    ):
        fix = "For any difference among them write F(y) ~ g; for each pair, pairwise(t(y)) ~ g."
        raise context.spec.statistic.error(
            f"t() compares two groups, but there are {setup.layout.groups}.", fix
        )
    trial = trial_of(quantity, setup.sample.sampler, context)
    several = wants_exact(trial.sampler, context) and len(trial.observed) > 1
    shown = len(quantity.items) > 1 or (quantity.per == "item" and not piece.pair)
    labels = study.labelled(piece, quantity.items if shown else ("",))
    rows = study.rows.length if piece.rows is None else len(piece.rows)
    return [
        Part(
            labels,
            setup.cases,
            piece.subset.wanted - rows,
            partial(tell, study, piece, setup, quantity),
            trial,
            (several and listed(trial.sampler)) or exact_method(trial, context),
            partial(resampled, study, setup),
            _inversion(study, piece) if context.settings.inverts else None,
            partial(rows_drawn, setup.sample, setup.rows, setup.arrangement.order),
            classical=classical_test(study, setup, quantity),
            welch=partial(_welch, study, setup) if _needs_welch(study, setup) else None,
            aliases={f"prop_{name}": "prop" for name in setup.values[0].successes},
        )
    ]


def _at_null(study: Study, piece: Piece, null: float | None) -> tuple[Setup, Quantity]:
    """With the null value taken out of the data, where the scheme needs that."""
    context, setup = study.context, set_up(study, piece)
    name = context.scheme.name
    options = {"p": tuple(setup.shares)} if setup.shares is not None else {}
    quantity, shift = setup.quantity(context, **options), 0.0
    if null is not None and quantity.effect and name == "resample":
        quantity = setup.quantity(context, mu=null)
    elif (
        null is not None
        and name in ("shuffle", "flip", "swap")
        and not np.all(null == (quantity.neutral or 0))
    ):
        _check_shiftable(study, setup, quantity)
        shift = null
        setup = set_up(study, piece, shift)
        quantity = setup.quantity(context, **{"mu": shift} if name == "flip" else {})
        if name == "shuffle" and quantity.is_location and not study.is_ranked:
            quantity = replace(
                quantity, node=Node(np.add, quantity.node, shift), neutral=shift, classical=None
            )
    elif name == "flip" and (mu := study.leaves[0].options.get("mu")):
        return _at_null(study, piece, mu)
    if context.scheme.marked(
        "unobserved"
    ):  # tosses to come have no observed value, only an expected one
        return setup, replace(
            quantity, value=evaluate(quantity.node, lambda sampler: sampler.averaged())[0]
        )
    return setup, _centred(
        quantity, setup, context, shift
    ) if context.scheme.makes_null else quantity


def _centred(quantity: Quantity, setup: Setup, context: Context, shift: float) -> Quantity:
    """Drop the usual centre where it does not hold; a linear statistic then has its exact mean."""
    units, statistic = setup.sample.sampler.units, context.spec.statistic
    if context.scheme.name == "flip" and as_call(unbracketed(statistic), "mean", "median", "sum"):
        return quantity if quantity.is_linear else replace(quantity, neutral=shift)
    if (
        context.scheme.name == "simulate"
        and as_call(statistic, "odds")
        and setup.shares is not None
    ):
        return replace(
            quantity, neutral=setup.shares[1] / max(setup.shares[0], 1e-300), is_ratio=True
        )
    uneven = units.strata is not None and (bool(setup.sample.moves) or not units.is_balanced)
    if uneven or (quantity.is_linear and statistic.functions & _SIZED):
        return replace(quantity, neutral=None)
    return quantity


def _check_shiftable(study: Study, setup: Setup, quantity: Quantity) -> None:
    name, columns = study.context.scheme.name, study.leaves[0].columns
    is_shift = (
        (quantity.is_location or quantity.effect) and len(quantity.items) == 1 and name != "swap"
    )
    is_rank_sum = (
        study.is_ranked and len(columns) == 1 and name == "shuffle" and setup.layout.groups == 2
    )
    if not is_shift or ("rank" in study.context.spec.statistic.functions and not is_rank_sum):
        raise study.context.spec.statistic.error(
            f"After {name}(), an interval or another null value needs a shift: a mean, "
            "a median or a "
            "slope, or a difference of two groups in one.",
            "For any other statistic, use resample().",
        )


def _inversion(study: Study, piece: Piece) -> Inversion:
    context, (setup, quantity) = study.context, _at_null(study, piece, None)
    _check_shiftable(study, setup, quantity)
    y = study.unranked(setup.rows) if study.is_ranked else setup.values[0].matrix[0]
    scale = (
        (y.std() or abs(y[0]) or 1)
        / (1 if setup.x is None else setup.x.std() or 1)
        / setup.cases**0.5
    )

    def shifted(row: int, shift: float) -> tuple[Trial, Exact | None]:
        own, quantity = _at_null(study, piece, shift)
        trial = trial_of(quantity, own.sample.sampler, context)
        return trial, exact_method(trial, context)

    estimate = 0.0 if study.is_ranked else as_observed((quantity.effect or quantity).node)
    uneven = quantity.neutral is None and setup.layout.within is not None
    return Inversion(shifted, np.ravel(estimate), np.array([3 * scale]), study.is_ranked or uneven)


def _needs_welch(study: Study, setup: Setup) -> bool:
    """A plain difference of means misleads where sizes and spreads both differ."""
    sizes, is_shuffle = setup.sample.sampler.units.sizes, study.context.scheme.name == "shuffle"
    uneven = len(sizes) == 2 and sizes[0] != sizes[1] and sizes.min() > 1
    return is_shuffle and uneven and plain_summary(study) == "mean" and not study.is_ranked


def _welch(study: Study, setup: Setup) -> Trial:
    quantity = _centred(comparisons.t(setup.inputs()), setup, study.context, 0.0)
    return trial_of(quantity, setup.sample.sampler, study.context)
