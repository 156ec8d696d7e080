"""Running the bootstrap intervals of a plan, and the tests that are read off them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.confidence.bootstrap import MOST_UNDEFINED
from permformula.confidence.method import NoIntervalError
from permformula.engine.runner import Engine
from permformula.inference import adjust, duality
from permformula.inference.defaults import default_limits, resampling
from permformula.inference.intervals import Estimated
from permformula.inference.tails import tails
from permformula.inference.testing import KEPT, Tested
from permformula.inference.trial import Trial
from permformula.plan.analysis import Analysis
from permformula.records import record

UNDEFINED = (
    f"Over {MOST_UNDEFINED:.0%} of the resamples leave the statistic or its standard error "
    "undefined, so they give no interval."
)
_PERCENTILES = 'For the middle of the resamples, add | confint(method="percentile").'
_MORE_DATA = "That happens when a group, a level or an outcome has very few rows."


def estimates(analyses: Sequence[Analysis], engine: Engine) -> list[Estimated]:
    question, found = analyses[0].question, []
    options, scheme, expr = question.interval, question.scheme, question.statistic.expr
    assert options
    keeps = len(analyses) == 1 or sum(own.size for own in analyses) * scheme.resamples <= KEPT
    for analysis in analyses:
        try:
            one = scheme.estimated(analysis.trial, options, engine, analysis.on_cases)
        except NoIntervalError as error:
            plain = (
                _PERCENTILES if scheme.is_random else 'For z limits, add | confint(method="se").'
            )
            raise expr.error(error.args[0], f"{error.args[1]} {plain}") from None
        found.append(one if keeps else replace(one, values=None))
    if options.method == "auto":
        if all(np.isnan(one.low).all() for one in found):
            raise expr.error(UNDEFINED, f"{_MORE_DATA} {_PERCENTILES}")
    elif not any((one.resamples > 0).any() for one in found):
        raise expr.error("The statistic, or its standard error, is undefined in every resample.")
    return found


@record
class ReadOff(Tested):
    """Its p-values come from intervals, so it has counted nothing as extreme."""

    methods: tuple[str, ...] = ()


def is_read_off(analysis: Analysis) -> bool:
    """A statistic that only grows with any effect has no interval, and is tested by counting."""
    test = analysis.question.test
    return bool(test and test.method == "auto" and not analysis.trial.quantity.is_size)


def read_off(analyses: Sequence[Analysis], engine: Engine) -> ReadOff:
    question = analyses[0].question
    options, count, expr = question.test, question.scheme.resamples, question.statistic.expr
    assert options
    rows = sum(own.size for own in analyses)
    steps_down = rows > 1 and options.adjustment in ("maxT", "minP")
    if steps_down and rows * count > limits.KEPT_VALUES:
        raise expr.error(
            f"Adjusting would hold {rows * count:,} values; the limit is {limits.KEPT_VALUES:,}.",
            'Ask for fewer resamples, or add | adjust("holm").',
        )
    pvalues, defined, chances, methods = [], [], [], []
    for analysis in analyses:
        trial, null = _tested(analysis.trial)
        cases = analysis.on_cases and _tested(analysis.on_cases)[0]
        run = resampling(trial, count, engine)
        with np.errstate(all="ignore"):
            try:
                found = default_limits(trial, run, cases)
            except NoIntervalError as error:
                raise expr.error(*error.args) from None
            pvalue = duality.pvalues(found, null, options.alternative).T.ravel()
        pvalues.append(np.where(np.isnan(analysis.trial.observed), np.nan, pvalue))
        values = run.values(trial.quantity.node).T.reshape(-1, count).T
        defined += np.count_nonzero(values == values, axis=0).tolist()
        methods.append(found.name)
        if steps_down:
            chances.append(duality.chances(values, options.alternative))
    pvalue = np.concatenate(pvalues)
    adjusted: Array | None = None
    if np.isnan(pvalue).all():
        raise expr.error(UNDEFINED, _MORE_DATA)
    if steps_down:
        adjusted = duality.step_down(pvalue, chances)
    elif rows > 1:
        adjusted = adjust.by_formula(pvalue, options.adjustment)
    with np.errstate(all="ignore"):
        sides = [tails(own.trial, options) for own in analyses]
    undefined = [count - known for known in defined]
    return ReadOff(
        sides, pvalue, [], defined, undefined, np.empty(0), adjusted, methods=tuple(methods)
    )


def _tested(trial: Trial) -> tuple[Trial, Array]:
    """What the null hypothesis speaks of, and the value that it gives that: items by columns."""
    quantity = trial.quantity
    if quantity.pivot and quantity.effect:
        trial, null = replace(trial, quantity=quantity.effect), quantity.tested_effect
    else:
        null = np.nan if quantity.neutral is None else quantity.neutral
    return trial, np.broadcast_to(null, trial.observation[0].shape)
