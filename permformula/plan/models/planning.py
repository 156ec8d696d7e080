"""From a model's Spec to parts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import as_observed
from permformula.inference.exact import Exact
from permformula.inference.trial import Trial
from permformula.language.syntax import as_call, is_dot, unbracketed
from permformula.plan.context import Context, TooLittleError, too_little
from permformula.plan.models import course, redrawing
from permformula.plan.models.frame import Frame, Variables, read_variables
from permformula.plan.models.narration import tell
from permformula.plan.models.resampled import resampled
from permformula.plan.models.study import ModelStudy, find_measures
from permformula.plan.models.targets import Target
from permformula.plan.part import Inversion, Labels, Part, exact_method, spoiled, trial_of, windows
from permformula.plan.redrawn import rows_drawn
from permformula.plan.rows import Subset, patterns
from permformula.plan.settings import Scheme
from permformula.statistics import combine
from permformula.statistics.quantity import Quantity

_WHOLE_FITS = ("lm", "coef", "anova", "summary")  # course results that show more than they test
_UNLABELLED = Labels("", (), (), np.empty(0))


def plan_model(context: Context) -> list[Part]:
    if not find_measures(context.spec.statistic):
        raise context.spec.statistic.error(
            "There is no statistic of the model here.", "Write, for example, t(x) ~ lm(y ~ x)."
        )
    levels, parts = read_variables(context), list[Part]()
    redrawing.check_scheme(levels[0][0], context)
    for b, (variables, subset) in enumerate(levels):
        rows = variables.rows.spelled(subset.rows)
        alike = patterns(
            ~np.isnan(variables.responses if subset.rows is None else variables.responses[:, rows])
        )
        for responses, kept in alike:
            used = subset.rows if kept is None else rows[kept]
            try:
                parts += _parts(variables, subset, used, responses, b, context)
            except TooLittleError as error:
                if len(levels) == len(alike) == 1:
                    raise
                labels = _labelled(variables, subset, responses, ("",), b)
                parts.append(spoiled(labels, len(variables.rows.spelled(used)), subset, error))
    return parts


def _labelled(
    variables: Variables, subset: Subset, responses: Array, items: tuple[str, ...], by: int
) -> Labels:
    several = len(variables.names) > 1 or is_dot(variables.model.responses[0])
    names = [variables.names[c] * several for c in responses.tolist()]
    return Labels(
        subset.label, names, ("",) if several and len(items) == 1 else items, responses, by
    )


def _parts(
    variables: Variables,
    subset: Subset,
    used: Array | None,
    responses: Array,
    by: int,
    context: Context,
) -> list[Part]:
    complete = len(variables.rows.spelled(used))
    if not complete:
        raise too_little(variables.model.call, "No row has all the values that the model needs.")
    rows = variables.rows.cases(used, one_by_one=True)[0]
    arrangement = redrawing.arranged(variables, rows, context, next(context.streams))
    rows = rows if arrangement.order is None else variables.rows.spelled(rows)[arrangement.order]
    parts = []
    for window in windows(responses, context):
        study = ModelStudy(
            context, Frame(variables, rows, window), arrangement, redrawing.method_of(context)
        )
        part, items = _course_part(study) if context.spec.presentation else _part(study)
        labels = _labelled(variables, subset, window, items, by)
        parts.append(replace(part, labels=labels, left_out=subset.wanted - complete))
    return parts


def _part(study: ModelStudy) -> tuple[Part, tuple[str, ...]]:
    context, sampler = study.context, study.arrangement.sample.sampler
    quantity, on_cases = study.quantity(), None
    is_centred = quantity.neutral is not None
    targets, null = list(study.seen), getattr(context.settings.test, "null", None)
    if null and (study.shuffles or quantity.pivot):
        each = [_at_null(study, target, null) for target in _coefficients(study, targets)]
        quantity = replace(
            combine.joined(each, quantity.items), neutral=each[0].neutral, classical=None
        )
    if study.method in ("residuals", "wild"):
        on_cases = partial(_on_cases, study)
        quantity = replace(quantity, value=as_observed(on_cases().quantity.node)[0])
    trial = trial_of(quantity, sampler, context)
    part = Part(
        _UNLABELLED,
        study.frame.cases,
        0,
        partial(tell, study, targets),
        trial,
        exact_method(trial, context),
        partial(resampled, study, {}),
        rows_drawn=partial(rows_drawn, study.arrangement.sample, study.frame.rows, None),
    )
    inversion = (
        _inversion(study, _coefficients(study, targets), is_centred)
        if context.settings.inverts
        else None
    )
    is_one_measure = unbracketed(context.spec.statistic) in find_measures(context.spec.statistic)
    items = quantity.items if is_one_measure or len(quantity.items) > 1 else ("",)
    return replace(
        part, inversion=inversion, on_cases=on_cases, classical=quantity.classical
    ), items


def _on_cases(study: ModelStudy) -> Trial:
    """The same statistic with whole rows left out."""
    scheme = Scheme(
        "jackknife",
        replace(
            study.context.scheme.step,
            args={k: v for k, v in study.context.scheme.step.args.items() if k != "signed"},
        ),
    )
    context = replace(
        study.context, settings=replace(study.context.settings, scheme=scheme), draws=None
    )
    arrangement = redrawing.arranged(study.frame.variables, study.frame.rows, context, 0)
    rows = (
        study.frame.rows
        if arrangement.order is None
        else study.frame.variables.rows.spelled(study.frame.rows)[arrangement.order]
    )
    frame = (
        study.frame
        if arrangement.order is None
        else Frame(study.frame.variables, rows, study.frame.responses)
    )
    return Trial(
        ModelStudy(context, frame, arrangement, "cases").quantity(), arrangement.sample.sampler, 1
    )


def _coefficients(study: ModelStudy, targets: list[Target]) -> list[Target]:
    if not as_call(unbracketed(study.context.spec.statistic), "t", "coef"):
        raise study.context.spec.statistic.error(
            "An interval from a shuffle, or a null value other than 0, is for a coefficient.",
            "Write coef(x), or use resample() for an interval.",
        )
    return targets


def _at_null(study: ModelStudy, target: Target, null: float) -> Quantity:
    """A test against a value is a test against 0, with that much effect as an offset."""
    call, column = find_measures(study.context.spec.statistic)[0], target.hypothesis.columns[0]
    shifted = replace(study, frame=study.frame.shifted(column, null), seen=[], _refits={})
    quantity = shifted.measure(call)(shifted.measures(target), target.hypothesis)
    if call.function == "t":
        return quantity
    assert quantity.value is not None
    node = combine.applied(
        "+", np.add, replace(quantity, stands_alone=False), np.array([null])
    ).node
    return replace(
        quantity,
        node=node,
        value=quantity.value + null,
        neutral=None if quantity.neutral is None else null,
    )


def _inversion(study: ModelStudy, targets: list[Target], is_centred: bool) -> Inversion:
    plain = replace(study.measures(), shuffled=None)
    estimates, errors = (
        np.array([plain.observed(target.hypothesis, robust=False) for target in targets])
        .reshape(-1, 2)
        .T
    )

    def shifted(row: int, shift: float) -> tuple[Trial, Exact | None]:
        trial = trial_of(
            _at_null(study, targets[row], shift), study.arrangement.sample.sampler, study.context
        )
        return trial, exact_method(trial, study.context)

    scales = np.where(errors > 0, 2.5 * errors, 1e-9 * (1 + np.abs(estimates)))
    return Inversion(shifted, estimates, scales, are_guesses=not is_centred)


def _course_part(study: ModelStudy) -> tuple[Part, tuple[str, ...]]:
    context, draws = study.context, course.shuffled_columns(study)
    kind, sampler = getattr(context.spec.presentation, "kind", ""), study.arrangement.sample.sampler
    if len(study.frame.responses) > 1:
        raise study.frame.variables.model.call.error(
            "Here a model takes one response.", "For several, write t(x) ~ lm(cbind(a, b) ~ x)."
        )

    def refitting() -> ModelStudy:
        return course.with_columns_shuffled(study, draws) if draws else study

    report = (
        (lambda evaluate: course.report(refitting(), kind, evaluate))
        if kind in _WHOLE_FITS
        else None
    )
    if not draws:
        part, items = _part(study)
        return replace(part, report=report), items
    tested, target, quantity = course.spoken_of(study, draws)
    measure, items = (
        "coef" if quantity.stands_alone else "rsquared" if kind == "rsquared" else "anova",
        (target.name,),
    )
    if kind not in _WHOLE_FITS and not (
        kind == "rsquared" and len(target.terms) == len(study.frame.variables.terms.terms)
    ):
        tested = refitting()
        quantity, measure = tested.quantity(), ""
        names = study.frame.fit()[0].names
        if set(quantity.items) & set(names) - {
            names[column] for column in target.hypothesis.columns
        }:
            quantity = replace(quantity, neutral=None)
        items = quantity.items
    items = quantity.items if len(quantity.items) > 1 else items
    if context.settings.inverts or getattr(context.settings.test, "null", None):
        raise context.spec.statistic.error(
            "A shuffled column tests only for no effect.",
            "Write coef(x) ~ lm(y ~ x) | shuffle() | confint().",
        )
    trial = trial_of(quantity, sampler, context)
    part = Part(
        _UNLABELLED,
        study.frame.cases,
        0,
        partial(tell, tested, [target], measure),
        trial,
        None,
        partial(resampled, study, draws),
    )
    return replace(part, report=report, classical=quantity.classical), items
