"""`confint(boot)`: an interval from an earlier result, by another method or at another level."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from permformula.course.naming import column_name
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.errors import suggestion
from permformula.language.spec import FollowUp
from permformula.plan.options import interval_options
from permformula.results.outcome import Outcome, outcome

NO_INTERVAL_UNDER_NULL = (
    "These resamples follow the null hypothesis, so they give no interval for the estimate.",
    "For an interval, use resample(). For the middle of this distribution, write cdata(~ column).",
)


def confint(line: FollowUp, earlier: Outcome, scope: Scope) -> pd.DataFrame:
    """mosaic's table: a row for each quantity."""
    question = earlier.question
    options = interval_options(line.step, scope, question.scheme.usual_interval)
    if question.scheme.makes_null:
        raise line.step.call.error(*NO_INTERVAL_UNDER_NULL)
    question.scheme.check_interval(line.step)
    question.scheme.check_method(options, line.step.call)
    asked = replace(question, test=None, interval=options)
    again = outcome(
        [replace(own, question=asked, shift=None) for own in earlier.analyses], earlier.engine
    )
    if question.spec.model and question.spec.presentation:
        names = list(map(column_name, again.terms))
    else:
        names = again.terms
    columns = {
        "name": names,
        "lower": again.columns["low"],
        "upper": again.columns["high"],
        "level": options.level,
    }
    table = pd.DataFrame(
        columns | {"method": options.method, "estimate": again.columns["statistic"]}
    )
    presentation = question.spec.presentation
    scheme = question.spec.scheme
    is_whole = scheme and "size" not in scheme.args  # else n is not that of the data drawn from
    is_of_means = presentation and presentation.kind in ("mean", "diffmean")
    if options.method == "se" and is_of_means and is_whole:
        table = _with_t(table, earlier.analyses[0].frame.cases - 1, options.level)
    if not (chosen := line.step.args.get("parm")):
        return table
    wanted = evaluate(chosen, scope).as_labels().shown().tolist()
    if unknown := [name for name in wanted if name not in names]:
        raise chosen.error(
            f"The result has no {unknown[0]}.", suggestion(str(unknown[0]), names, "names")
        )
    return table[table.name.isin(wanted)].reset_index(drop=True)


def _with_t(table: pd.DataFrame, freedom: int, level: float) -> pd.DataFrame:
    """For means, mosaic multiplies the standard error by a quantile of t, and not of z."""
    from scipy.special import ndtri, stdtrit

    wider = stdtrit(freedom, (1 + level) / 2) / ndtri((1 + level) / 2)
    ends = {
        end: table.estimate + wider * (table[end] - table.estimate) for end in ("lower", "upper")
    }
    return table.assign(**ends)
