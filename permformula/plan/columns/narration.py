"""A statistic on columns, in words."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.errors import listing
from permformula.language.syntax import Expr, Name, as_call, is_dot, unbracketed
from permformula.plan.columns.setup import Setup
from permformula.plan.columns.study import Piece, Study
from permformula.plan.story import Story, restrictions, rows_redrawn, sized
from permformula.statistics.combine import REDUCERS
from permformula.statistics.quantity import Quantity


def tell(study: Study, piece: Piece, setup: Setup, quantity: Quantity) -> Story:
    spec, scheme = study.context.spec, study.context.scheme
    columns = list(dict.fromkeys(name for values in study.values for name in values.names))
    y = "each column" if study.has_several else listing(columns)
    g = " and ".join(group.label for group in spec.groups)
    varying = piece.pair or (setup.layout.groups == 2 and study.has_own_groups)
    names = ("the earlier group", "the later group") if varying else setup.group_names
    spoken = tuple(
        name if name[:1].isalpha() and name not in ("TRUE", "FALSE") else f"{g} = {name}"
        for name in names
    )
    measured = _measured(spec.statistic, study, spoken)
    sizes = np.bincount(setup.layout.labels, setup.counts).astype(np.int64)
    first = study.leaves[0].columns[0]
    across = (
        first.call("interaction", *spec.groups)
        if len(spec.groups) > 1
        else next(iter(spec.groups), None)
    )
    story = Story(
        measured,
        groups=() if piece.pair or study.rows.by or piece.among_others else sized(names, sizes),
        notes=_notes(study, setup),
        picture=(across, Name(first.span, columns[0]) if is_dot(first) else first),
        is_classical=not (scheme.arg("within") or scheme.arg("cluster") or scheme.block),
    )
    return replace(story, **_hypothesis(study, setup, quantity, y, g, measured))


def _measured(expr: Expr, study: Study, groups: tuple[str, ...]) -> str:
    expr = unbracketed(expr)
    outer = as_call(expr, "diff", ".gap", "ratio", "each")
    if outer and (each := as_call(outer.args[0], "each")):
        outer = replace(outer, args=each.args)
    summary = unbracketed(outer.args[0]) if outer and outer.args else expr
    words, compares_itself = _summary(summary, study), as_call(summary, "F", "chisq", "ks", "tally")
    is_per_group = not summary.functions & {"diff", ".gap", "ratio", "each", "pairwise"}
    leaves = {leaf.call for leaf in study.leaves}
    reducers = (e for e in summary.walk() if as_call(e, *REDUCERS) and e not in leaves)
    is_per_group &= all(leaves.isdisjoint(e.walk()) for e in reducers)
    if len(groups) < 2 or compares_itself or not is_per_group:
        return words
    if outer and outer.function == "each":
        return f"{words} in each group"
    if len(groups) > 2:
        return f"mean absolute gap between groups in the {words}"
    return (
        f"{words}, {groups[1]} {'over' if outer and outer.function == 'ratio' else 'minus'} "
        f"{groups[0]}"
    )


def _summary(expr: Expr, study: Study) -> str:
    index = next((i for i, leaf in enumerate(study.leaves) if leaf.call is expr), None)
    leaf = None if index is None else study.leaves[index]
    if index is None or leaf is None or leaf.statistic is None:
        return (
            f"{leaf.call.function} of each column"
            if leaf and study.has_several
            else expr.text.replace(".gap", "diff")
        )
    values, options = study.values[index], leaf.options
    y = "each column" if study.has_several else values.names[0]
    if leaf.reads == "successes" and not study.has_several and values.successes[0] != "TRUE":
        y = f"{y} = {values.successes[0]}"
    x = study.context.spec.groups[0].label if study.context.spec.groups else ""
    words = leaf.statistic.words.format(
        y=y, x=x, probs=listing(f"{p:g}" for p in options.get("probs", ()))
    )
    if options.get("trim"):
        return f"{options['trim']:.0%} trimmed {words}"
    if options.get("var_equal") is False and study.groups:
        return f"Welch's {words}"
    return (
        f"{options['method'].title()} {words}"
        if options.get("method", "pearson") != "pearson"
        else words
    )


def _notes(study: Study, setup: Setup) -> tuple[str, ...]:
    notes, scheme, values = [], study.context.scheme, study.values[0]
    if values.successes and values.successes[0] and study.has_several:
        notes.append(f"The success is {listing(dict.fromkeys(values.successes), 'or')}.")
    sizes = setup.sample.sampler.units.sizes
    if scheme.name == "resample" and len(sizes) > 1 and sizes.min() == 1:
        notes.append("A group of one never varies, so the interval leaves its uncertainty out.")
    if scheme.name == "jackknife" and any(
        leaf.statistic and leaf.statistic.sorts for leaf in study.leaves
    ):
        notes.append("The jackknife is unreliable for medians and other quantiles; use resample().")
    return tuple(notes)


def _hypothesis(
    study: Study, setup: Setup, quantity: Quantity, y: str, g: str, measured: str
) -> dict[str, Any]:
    scheme, test = study.context.scheme, study.context.settings.test
    value, within = test.null if test else None, scheme.arg("within")
    inside = f" within each {within.label}" if within else ""
    if scheme.name == "shuffle":
        how = "drawn with replacement from all rows" if scheme.replace else "shuffled"
        redrawn = (
            f"{y} is {how} against {g}"
            if setup.x is not None
            else f"{y} is {how}{' across the groups' * (not scheme.replace)}"
        )
        after = (
            f", once an effect of {value:g} is taken out"
            if value and value != 1 * quantity.is_ratio
            else ""
        )
        if setup.x is not None:
            null, finding = f"{y} is unrelated to {g}{inside}{after}", f"{y} and {g} are related"
        else:
            null = f"the groups are interchangeable{inside}: {g} has no bearing on {y}{after}"
            finding = "the groups are not interchangeable"
        return {"null": null, "finding": finding + after, "redrawn": redrawn + restrictions(scheme)}
    if scheme.name == "swap":
        null = "the values in each row are interchangeable"
        return {
            "null": null,
            "finding": "they are not",
            "redrawn": "the values in each row trade places at random",
        }
    if scheme.name == "flip":
        centre = f"{value or study.leaves[0].options.get('mu', 0):g}"
        null, finding = f"{y} is symmetric about {centre}", f"{y} is not symmetric about {centre}"
        if study.leaves[0].reads == "successes":
            null, finding = (
                f"{y} is as likely as its opposite",
                f"{y} is not as likely as its opposite",
            )
        redrawn = f"each value of {y} is mirrored or not, by the toss of a coin" + restrictions(
            scheme
        )
        return {"null": null, "finding": finding, "redrawn": redrawn}
    if setup.shares is not None:
        labels, redrawn = setup.values[0].labels, f"{setup.cases:,} new cases are drawn"
        if labels is None:
            chance = f"{setup.shares[1]:g}"
            return {
                "null": f"the chance of a success is {chance}",
                "finding": f"the chance is not {chance}",
                "redrawn": f"{redrawn}, each a success with chance {chance}",
            }
        shares = listing(
            f"{share:.3g} ({name})" for share, name in zip(setup.shares, labels.levels, strict=True)
        )
        return {
            "null": f"the true shares are {shares}",
            "finding": "the shares are different",
            "redrawn": f"{redrawn} with those shares",
        }
    redrawn = rows_redrawn(scheme, setup.layout.groups > 1 and not setup.sample.riding)
    if quantity.effect:
        measured = "difference of means" if setup.layout.groups > 1 else f"mean of {y}"
    usual = study.leaves[0].options.get("mu") or np.mean(quantity.neutral or 0)
    stated = f"{usual if value is None else value:g}"
    return {
        "null": f"in the population, the {measured} is {stated}",
        "finding": f"it is not {stated}",
        "redrawn": redrawn,
    }
