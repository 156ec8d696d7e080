"""The analysis of a model, in words."""

from __future__ import annotations

from permformula.errors import listing
from permformula.language.syntax import Call, Name, is_dot
from permformula.plan.analysis import Analysis
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Measure
from permformula.plan.terms import Target
from permformula.plan.variables import Binary
from permformula.results.story import Story, tested_side

_MEASURES = {
    "t": "t statistic of {}",
    "coef": "coefficient of {}",
    "F": "F statistic of {}",
    "anova": "F statistic of {}",
    "rsquared": "R-squared of {}",
    "deviance": "drop in deviance from {}",
}


def of_model(analysis: Analysis) -> Story:
    question, statistic = analysis.question, analysis.question.statistic
    measure, name = statistic.measures[0], _measure_name(analysis)
    fitting, refitting, targets = measure.fitting, analysis.refitting(measure), analysis.targets
    y = "each response" if fitting.response.is_several else fitting.response.names[0]
    term = targets[0].name if len(targets) == 1 else "each term"
    measured = _measured(analysis, name, y, term)
    if refitting.drawn and name != "anova":
        targets = [refitting.drawn] if name != "coef" else targets
        term = targets[0].name
    given = _given(measure, targets)
    words = Words(y, term, measured, question.null, bool(given), tested_side(analysis))
    value = f"{question.null or 0:g}"
    after = f", once an effect of {value} is taken out" if question.null else ""
    null = f"{term} has no bearing on {y}{given}{after}"
    finding = words.sided(f"{term} has a bearing on {y}{after}")
    # Only a test that allows for unequal spreads may speak of the coefficient itself.
    is_robust = refitting.robust(measure) or not question.scheme.assumes_one_spread
    if (name in ("t", "coef") and is_robust) or (name not in _MEASURES and not refitting.drawn):
        what = f"the coefficient of {term}" if name in _MEASURES else statistic.expr.text
        null, finding = f"{what} is {value}", f"it is {words.unlike} {value}"
    terms, up = fitting.terms, fitting.model.responses[0]
    keys = [key for target in targets for own in target.terms for key in terms.ordered(own)]
    across = next((terms.variables[key] for key in keys if key in terms.variables), None)
    if is_dot(up):
        up = Name(fitting.model.call.span, fitting.response.names[0])
    if statistic.has_distances:
        measured = measured.replace("F statistic", "pseudo-F", 1)
    redrawn = question.scheme.describe(words, analysis.arrangement)
    return Story(measured, redrawn, null, finding, (), _notes(analysis, y), (across, up))


def references(analysis: Analysis) -> dict[str, str]:
    """Of each factor whose coefficients are shown: the level that they count from."""
    measures = analysis.question.statistic.measures
    if not measures or _measure_name(analysis) not in ("t", "coef"):
        return {}
    terms, columns = measures[0].fitting.terms, analysis.refitting(measures[0]).fit.columns
    shown = {key for target in analysis.targets for term in target.terms for key in term}
    return {
        terms.variables[key].label: column.levels[0]
        for key, column in columns.items()
        if column.has_levels and key in shown and terms.intercept
    }


def _measured(analysis: Analysis, name: str, y: str, term: str) -> str:
    question, statistic = analysis.question, analysis.question.statistic
    measure = statistic.measures[0]
    fitting, refitting, model = measure.fitting, analysis.refitting(measure), measure.fitting.model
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
    return measured


def _given(measure: Measure, targets: list[Target]) -> str:
    """What the test allows for, as in ", given hp"."""
    terms, given = measure.fitting.terms, ""
    others = [own for own in terms.terms if targets and own not in targets[0].terms]
    if measure.type == 1 and targets:  # a sequential F allows only for the terms before it
        place = terms.terms.index
        others = [own for own in others if place(own) < place(targets[-1].terms[0])]
    if others or (len(targets) > 1 and len(terms.terms) > 1):
        every = "the terms before it" if measure.type == 1 else "the others"
        given = f", given {listing(map(terms.label, others)) if len(targets) == 1 else every}"
    if effects := [own.label for own in measure.fitting.effects]:
        given += f"{' and' if given else ', given'} the effects of {listing(effects)}"
    return given


def _notes(analysis: Analysis, y: str) -> tuple[str, ...]:
    statistic = analysis.question.statistic
    measure = statistic.measures[0]
    response, terms = measure.fitting.response, measure.fitting.terms
    notes = [
        f"In a model, {p.text} means just {p.args[0].text}; the power is I({p.text})."
        for p in terms.idle_powers
    ]
    if isinstance(response, Binary) and (levels := analysis.frame[response].names):
        notes.append(f"The success is {y} = {' or '.join(levels)}.")
    notes += [f"The reference level of {a} is {b}." for a, b in references(analysis).items()]
    if statistic.has_distances:
        notes.append("PERMANOVA also responds to groups that differ only in their spread.")
    return tuple(notes)


def _measure_name(analysis: Analysis) -> str:
    """Empty after arithmetic."""
    lone = analysis.question.statistic.lone
    is_linear = analysis.question.statistic.fittings[0].model.family == "gaussian"
    if lone and isinstance(lone.call, Call) and not analysis.question.spec.models:
        name = lone.call.function
    else:
        name = ""
    if name == ".effect":
        name = "anova" if analysis.targets[0].hypothesis.coefficient is None else "coef"
    return "deviance" if name == "anova" and not is_linear else name
