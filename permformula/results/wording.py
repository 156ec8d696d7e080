"""An analysis in words; `model_wording.py` has those of a model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.errors import listing
from permformula.language.syntax import Expr, Name, as_call, is_dot, unbracketed
from permformula.plan.analysis import Analysis
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.summaries import Summary
from permformula.plan.variables import SecondColumn
from permformula.results.model_wording import of_model
from permformula.results.story import Story, tested_side
from permformula.statistics import STATISTICS
from permformula.statistics.blocked import IN_BLOCKS
from permformula.statistics.combine import REDUCERS

WELCH = "Welch's "


def story(analysis: Analysis) -> Story:
    statistic = analysis.question.statistic
    found = of_model(analysis) if statistic.measures else _of_columns(analysis)
    notes = analysis.question.scheme.notes(analysis.arrangement)
    return replace(found, notes=(*found.notes, *notes))


def success(analysis: Analysis, summary: Summary) -> str:
    """The level that it counts, if it counts one of one column."""
    column = analysis.frame[summary.y]
    return (*column.names, "TRUE")[0] if column.kind == "logical" else ""


def _of_columns(analysis: Analysis) -> Story:
    question, frame, statistic = analysis.question, analysis.frame, analysis.question.statistic
    columns = list(dict.fromkeys(name for own in statistic.responses for name in own.names))
    y = "each column" if statistic.several else listing(columns)
    weights = [own.expr.label for own in statistic.weights]
    carried = listing(dict.fromkeys([*([y] if statistic.several else columns), *weights]))
    right = " and ".join(statistic.right.names) if statistic.right else ""
    names = frame[statistic.groups].levels if statistic.groups else ()
    sizes = np.bincount(statistic.grouping(frame)[0], frame.counts).astype(np.int64).tolist()
    has_one_table = not (question.pairwise or question.by or frame.among)
    groups = tuple(zip(names, sizes, strict=True)) if names and has_one_table else ()
    varies = (
        question.by
        and statistic.groups
        and len(names) == 2
        and not statistic.groups.is_rowwise(frame.scope)
    )
    if question.pairwise or varies:
        ref = question.pairwise and question.pairwise.keywords.get("ref")
        names = (names[0], "each other group") if ref else ("the earlier group", "the later group")
    spoken = [
        n if n[:1].isalpha() and n not in ("TRUE", "FALSE") else f"{right} = {n}" for n in names
    ]
    measured, quantity = _measured(analysis, spoken), analysis.measured
    in_blocks = analysis.arrangement.sample.blocks is not None and not statistic.has_distances
    is_adjusted = all(
        own.is_built_in and own.call.function in IN_BLOCKS for own in statistic.summaries
    )
    if question.scheme.within and in_blocks and is_adjusted:
        measured = f"{measured.removeprefix(WELCH)}, inside each {question.scheme.within.label}"
    null, tested = analysis.shift, measured
    if not question.scheme.makes_null:
        usual = statistic.summaries[0].options.get("mu") or np.mean(
            0 if quantity.neutral is None else quantity.neutral
        )
        null = float(usual) if question.null is None else question.null
        if quantity.effect:
            tested = "difference of means" if names else f"mean of {y}"
    words = Words(y, right, tested, null, side=tested_side(analysis), carried=carried)
    first = statistic.responses[0].expr
    across = statistic.right.expr if statistic.right else None
    if statistic.right and len(statistic.right.exprs) > 1:
        across = first.call("interaction", *statistic.right.exprs)
    return Story(
        measured,
        question.scheme.describe(words, analysis.arrangement),
        *question.scheme.hypothesis(words, analysis.arrangement),
        groups,
        (),
        (across, Name(first.span, columns[0]) if is_dot(first) else first),
    )


def _measured(analysis: Analysis, groups: list[str]) -> str:
    statistic = analysis.question.statistic
    expr = unbracketed(statistic.expr)
    outer = as_call(expr, "diff", ".gap", "ratio", "each")
    if outer:
        expr = unbracketed((as_call(outer.children[0], "each") or outer).children[0])
    words = _summary(expr, analysis)
    if len(groups) < 2 or not _is_per_group(expr, statistic):
        return words
    if as_call(expr, "logrank"):
        sign = f"z, positive if {groups[1]} has its events sooner"
        return f"{words} ({sign if len(groups) == 2 else 'chi-square'})"
    if outer and outer.function == "each":
        return f"{words} in each group"
    if len(groups) > 2:
        return f"mean absolute gap between groups in the {words}"
    joint = "over" if outer and outer.function == "ratio" else "minus"
    return f"{words}, {groups[1]} {joint} {groups[0]}"


def _is_per_group(expr: Expr, statistic: Statistic) -> bool:
    """Whether it still has a value for each group, which the formula then compares."""
    if isinstance(statistic.groups, SecondColumn):
        return False
    if as_call(expr, "F", "chisq", "ks", "levene", "tally"):
        return False
    if expr.functions & {"diff", ".gap", "ratio", "each", "pairwise"}:
        return False
    leaves = {own.call for own in statistic.summaries}
    reducers = (e for e in expr.walk() if as_call(e, *REDUCERS) and e not in leaves)
    return all(leaves.isdisjoint(e.walk()) for e in reducers)


def _summary(expr: Expr, analysis: Analysis) -> str:
    statistic = analysis.question.statistic
    summary = next((own for own in statistic.summaries if own.call is expr), None)
    if not summary or not summary.is_built_in:
        if summary and statistic.several:
            return f"{summary.call.function} of each column"
        return expr.text
    options = summary.options
    y = "each column" if statistic.several else summary.y.names[0]
    if summary.reads == "successes" and success(analysis, summary) not in ("", "TRUE"):
        y = f"{y} = {success(analysis, summary)}"
    x = summary.second or statistic.right
    words = STATISTICS[summary.call.function].words.format(
        y=y,
        x=x and x.names[0],
        probs=listing(f"{p:g}" for p in options.get("probs", ())),
    )
    if summary.weights:
        return f"{words}, weighted by {summary.weights.expr.label}"
    if options.get("trim"):
        return f"{options['trim']:.0%} trimmed {words}"
    if options.get("var_equal") is False and statistic.groups:
        return WELCH + words
    method = options.get("method", "pearson")
    return words if method == "pearson" else f"{method.title()} {words}"
