"""An analysis in words."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.errors import listing
from permformula.language.syntax import Call, Expr, Name, as_call, is_dot, unbracketed
from permformula.plan.analysis import Analysis
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.summaries import Summary
from permformula.plan.variables import Binary, SecondColumn
from permformula.records import record
from permformula.statistics import STATISTICS
from permformula.statistics.blocked import IN_BLOCKS
from permformula.statistics.combine import REDUCERS

WELCH = "Welch's "
_MEASURES = {
    "t": "t statistic of {}",
    "coef": "coefficient of {}",
    "F": "F statistic of {}",
    "anova": "F statistic of {}",
    "rsquared": "R-squared of {}",
    "deviance": "drop in deviance from {}",
}


@record
class Story:
    measured: str  # "mean of weight, trt minus ctrl"
    redrawn: str  # what happens in one resample
    null: str
    finding: str  # what a small p-value is evidence of
    groups: tuple[tuple[str, int], ...]
    notes: tuple[str, ...]
    picture: tuple[Expr | None, Expr | None]  # the columns to draw the data by: across, and up


def story(analysis: Analysis) -> Story:
    statistic = analysis.question.statistic
    found = _of_model(analysis) if statistic.measures else _of_columns(analysis)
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
    groups = (
        ()
        if question.pairwise or question.by or frame.among or not names
        else tuple(zip(names, sizes, strict=True))
    )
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
        tested = (
            ("difference of means" if names else f"mean of {y}") if quantity.effect else measured
        )
    words = Words(y, right, tested, null, side=_side(analysis), carried=carried)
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


def _side(analysis: Analysis) -> str:
    test = analysis.question.test
    return test.alternative if test and test.alternative != "two-sided" else ""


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
    if as_call(expr, "F", "chisq", "ks", "levene", "tally") or expr.functions & {
        "diff",
        ".gap",
        "ratio",
        "each",
        "pairwise",
    }:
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
    options, y = summary.options, "each column" if statistic.several else summary.y.names[0]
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


def _of_model(analysis: Analysis) -> Story:
    question, statistic = analysis.question, analysis.question.statistic
    measure = statistic.measures[0]
    fitting, refitting = measure.fitting, analysis.refitting(measure)
    model, terms, targets = fitting.model, fitting.terms, analysis.targets
    y = "each response" if fitting.response.is_several else fitting.response.names[0]
    name = _measure_name(analysis)
    term = targets[0].name if len(targets) == 1 else "each term"
    measured = _MEASURES[name].format(term) if name in _MEASURES else statistic.expr.text
    if name in ("t", "F", "anova") and (
        sandwich := refitting.measures().sandwich(refitting.robust(measure))
    ):
        measured += f", with {sandwich.name} errors,"
    if len(statistic.fittings) == 1 and not statistic.summaries and question.spec.model:
        options = "" if model.family == "gaussian" else f", family = {model.family}"
        if model.weights:
            options += f", weights = {model.weights.text}"
        left = f"cbind({y}, {fitting.failures.names[0]})" if fitting.failures else y
        measured += f" in {model.call.function}({left} ~ {model.terms.text}{options})"
    within = question.scheme.within
    if within and any(own.label == within.label for own in fitting.effects):
        measured += f", inside each {within.label}"
    if refitting.drawn and name != "anova":
        targets = [refitting.drawn] if name != "coef" else targets
        term = targets[0].name
    others = [own for own in terms.terms if targets and own not in targets[0].terms]
    if measure.type == 1 and targets:  # a sequential F allows only for the terms before it
        others = [
            own
            for own in others
            if terms.terms.index(own) < terms.terms.index(targets[-1].terms[0])
        ]
    given = ""
    if others or (len(targets) > 1 and len(terms.terms) > 1):
        every = "the terms before it" if measure.type == 1 else "the others"
        given = f", given {listing(map(terms.label, others)) if len(targets) == 1 else every}"
    if effects := [own.label for own in fitting.effects]:
        given += f"{' and' if given else ', given'} the effects of {listing(effects)}"
    words = Words(y, term, measured, question.null, bool(given), _side(analysis))
    value = f"{question.null or 0:g}"
    after = f", once an effect of {value} is taken out" if question.null else ""
    null = f"{term} has no bearing on {y}{given}{after}"
    finding = words.sided(f"{term} has a bearing on {y}{after}")
    # Only a test that allows for unequal spreads may speak of the coefficient itself.
    is_robust = refitting.robust(measure) or not question.scheme.assumes_one_spread
    if (name in ("t", "coef") and is_robust) or (name not in _MEASURES and not refitting.drawn):
        what = f"the coefficient of {term}" if name in _MEASURES else statistic.expr.text
        null, finding = f"{what} is {value}", f"it is {words.unlike} {value}"
    keys = [key for target in targets for own in target.terms for key in terms.ordered(own)]
    notes = [
        f"In a model, {p.text} means just {p.args[0].text}; the power is I({p.text})."
        for p in terms.idle_powers
    ]
    if isinstance(fitting.response, Binary) and (levels := analysis.frame[fitting.response].names):
        notes.append(f"The success is {y} = {' or '.join(levels)}.")
    if name in ("t", "coef") and terms.intercept:
        columns = refitting.fit.columns.items()
        notes += [
            f"The reference level of {terms.variables[key].label} is {c.levels[0]}."
            for key, c in columns
            if c.has_levels and key in keys
        ]
    up = (
        Name(model.call.span, fitting.response.names[0])
        if is_dot(model.responses[0])
        else model.responses[0]
    )
    across = next((terms.variables[key] for key in keys if key in terms.variables), None)
    if statistic.has_distances:
        measured = measured.replace("F statistic", "pseudo-F", 1)
        notes.append("PERMANOVA also responds to groups that differ only in their spread.")
    return Story(
        measured,
        question.scheme.describe(words, analysis.arrangement),
        null,
        finding,
        (),
        tuple(notes),
        (across, up),
    )


def _measure_name(analysis: Analysis) -> str:
    """Empty after arithmetic."""
    lone, is_linear = (
        analysis.question.statistic.lone,
        analysis.question.statistic.fittings[0].model.family == "gaussian",
    )
    name = (
        lone.call.function
        if lone and isinstance(lone.call, Call) and not analysis.question.spec.models
        else ""
    )
    if name == ".effect":
        name = "anova" if analysis.targets[0].hypothesis.coefficient is None else "coef"
    return "deviance" if name == "anova" and not is_linear else name
