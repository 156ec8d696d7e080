"""A statistic on a model, in words."""

from permformula.errors import listing
from permformula.language.syntax import Call, Name, is_dot, unbracketed
from permformula.plan.models.study import ModelStudy
from permformula.plan.models.targets import Target
from permformula.plan.story import Story, restrictions, rows_redrawn

_MEASURES = {
    "t": "t statistic of {}",
    "coef": "coefficient of {}",
    "F": "F statistic of {}",
    "anova": "F statistic of {}",
    "rsquared": "R-squared of {}",
    "deviance": "drop in deviance from {}",
}
_MOVED = {
    "smith": "what is left of {term} after regressing it on the other terms is shuffled",
    "draper_stoneman": "{term} is shuffled",
    "freedman_lane": "the residuals of the model without {term} are shuffled",
    "ter_braak": "the residuals of the full model are shuffled",
    "manly": "{y} is shuffled",
    "flip": "the residuals of the model without {term} get random signs",
    "residuals": "the residuals are drawn with replacement and added to the fitted values",
    "wild": "the residuals get random signs and are added to the fitted values",
}


def tell(study: ModelStudy, targets: list[Target], measure: str = "") -> Story:
    """`measure` names the statistic where it is not the formula's own."""
    variables, context = study.frame.variables, study.context
    scheme, terms, statistic = context.scheme, variables.terms, unbracketed(context.spec.statistic)
    y = variables.names[0] if len(variables.names) == 1 else "each response"
    measure = measure or (statistic.function if isinstance(statistic, Call) else "")
    measure = "deviance" if measure == "anova" and variables.model.family != "gaussian" else measure
    term = targets[0].name if len(targets) == 1 else "each term"
    fit = f"{variables.model.call.function}({y} ~ {variables.model.terms.text})"
    others = (
        [terms.label(own) for own in terms.terms if own not in targets[0].terms] if targets else []
    )
    adjusted = f", given {listing(others) if len(targets) == 1 else 'the others'}" * bool(others)
    moved = (
        listing(map(terms.label, targets[0].terms))
        if context.spec.presentation and targets
        else term
    )
    method = (
        "flip"
        if scheme.name == "flip"
        else "draper_stoneman"
        if study.method == "smith" and not others
        else study.method
    )
    redrawn = (
        rows_redrawn(scheme, False)
        if method == "cases"
        else _MOVED[method].format(term=moved, y=y) + restrictions(scheme)
    )
    if study.redrawn:
        redrawn = "each column in shuffle() is shuffled on its own, and the model is refitted"
    value = getattr(context.settings.test, "null", None)
    null, finding = f"{term} has no bearing on {y}{adjusted}", f"{term} has a bearing on {y}"
    if value or measure not in _MEASURES:
        what = f"the coefficient of {term}" if measure in _MEASURES else statistic.text
        null, finding = f"{what} is {value or 0:g}", f"it is not {value or 0:g}"
    notes = [
        f"In a model, {p.text} means just {p.args[0].text}; the power is I({p.text})."
        for p in terms.idle_powers
    ]
    if scheme.name == "shuffle" and not terms.intercept:
        notes.append(
            "A shuffle keeps the mean, so with no intercept it can miss an effect; flip() does not."
        )
    notes += [f"The success is {y} = {variables.success}."] * bool(variables.success)
    notes += [
        f"The reference level of {terms.variables[key].label} is {column.levels[0]}."
        for key, column in study.frame.columns.items()
        if column.has_levels
        and measure in ("t", "coef")
        and terms.intercept
        and any(key in own for target in targets for own in target.terms)
    ]
    across = next(
        (
            terms.variables[key]
            for target in targets
            for own in target.terms
            for key in terms.ordered(own)
        ),
        None,
    )
    return Story(
        f"{_MEASURES[measure].format(term) if measure in _MEASURES else statistic.text} in {fit}",
        redrawn
        + ", with replacement" * scheme.replace
        + " and given random signs" * scheme.marked("signed"),
        null,
        finding,
        notes=tuple(notes),
        picture=(
            across,
            Name(statistic.span, variables.names[0])
            if is_dot(variables.model.responses[0])
            else variables.model.responses[0],
        ),
        is_classical=not (scheme.arg("cluster") or scheme.block),
    )
