"""What a result says."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from permformula.errors import big, listing
from permformula.inference.options import TestOptions
from permformula.plan.signals import is_along_signal
from permformula.results import explanation
from permformula.results.clusters import with_clusters
from permformula.results.display import Report
from permformula.results.explanation import Lines, interval_name, noun
from permformula.results.intervals import UNDEFINED, ReadOff
from permformula.results.numbers import limits_text, percent, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.phrases import (
    count_text,
    direction,
    is_doubled,
    method_text,
    middle_name,
    read_off_line,
)
from permformula.results.rows import with_rows
from permformula.results.stopping import stopping_notes


def report(formula: str, seed: int, outcome: Outcome) -> Report:
    question, analyses, several = outcome.question, outcome.analyses, len(outcome.terms) > 1
    lines = explanation.setting(analyses, outcome.story)
    notes = explanation.notes(analyses, outcome.story)
    scheme = question.scheme
    if scheme.given is None and scheme.is_random and not all(own.exact for own in outcome.live):
        lines[-1] = (lines[-1][0], f"{lines[-1][1]} (seed {seed})")
    if (undefined := outcome.undefined) > 0:
        count = f"Up to {big(undefined)}" if several else big(undefined)
        notes.append(f"{count} {noun(question)} had an undefined statistic and were left out.")
    notes += _open_limits(outcome)
    title, measured = explanation.title(analyses), outcome.story.measured
    notes += stopping_notes(outcome)
    if several:
        finish = with_clusters if is_along_signal(question) else with_rows
        return finish(
            outcome, Report(title, formula, [*lines, ("Statistic", measured)], notes=notes)
        )
    row = {name: values.tolist()[0] for name, values in outcome.columns.items()}
    width = row["high"] - row["low"] if "low" in row else math.inf
    name, value = outcome.marked(0)
    lines += [("Statistic", measured), (name.capitalize(), shown(value, beside=width))]
    if "low" in row:
        lines += _interval(outcome, row, width)
    if outcome.tested:
        lines += _test(outcome, row)
    return Report(title, formula, lines, notes=notes + _warnings(outcome, row))


def _open_limits(outcome: Outcome) -> list[str]:
    columns, question, notes = outcome.columns, outcome.question, []
    if not question.is_default:
        return []
    if "low" in columns and np.isinf([columns["low"], columns["high"]]).any():
        assert question.interval
        needed = math.ceil(2 / (1 - question.interval.level) - 1 - 1e-9)
        notes.append("An infinite limit means that these data cannot bound that side.")
        if question.scheme.is_random and question.scheme.resamples < needed:
            notes[0] = f"An interval at this level needs {needed:,} resamples or more."
    found = columns["low"] if "low" in columns else columns["pvalue"]
    if lacking := np.flatnonzero(np.isnan(found) & ~np.isnan(columns["statistic"])).tolist():
        notes.append(f"{listing(outcome.terms[row] for row in lacking)}: {UNDEFINED}")
    return notes


def _interval(outcome: Outcome, row: dict[str, Any], width: float) -> Lines:
    question = outcome.question
    how = method_text(outcome)
    middle = middle_name(outcome)
    drawn = f"{row['resamples']:,} {noun(question)}"
    if outcome.estimated and question.scheme.is_random and not middle:
        how += f", {drawn}"
    lines = [
        (interval_name(question).capitalize(), f"{limits_text(row['low'], row['high'])} ({how})")
    ]
    if middle:
        low, high = outcome.middle(0)
        ends = f"all {shown(low)}" if low == high else limits_text(low, high)
        lines.append((middle.capitalize(), f"{ends} (of {drawn})"))
    if question.scheme.is_simulation:
        return [*lines, ("Standard error", shown(row["standard_error"]))]
    if outcome.estimated:
        error = row["standard_error"]
        bias = 0 if abs(row["bias"]) <= 1e-9 * error else row["bias"]  # not mere rounding
        return [*lines, ("Standard error", f"{shown(error)} (bias {shown(bias, 2)})")]
    if not math.isclose(row["statistic"], outcome.trials[0].observed[0], rel_tol=1e-9):
        lines.insert(0, ("Estimated effect", shown(row["statistic"], beside=width)))
    return lines


def _counted(outcome: Outcome, row: dict[str, Any], options: TestOptions) -> Lines:
    p, rule = row["pvalue"], "exact"
    factor = 2 if is_doubled(outcome, 0) else 1
    if not outcome.live[0].exact:
        extreme, total = row["extreme"], row["resamples"]
        rule = f"({extreme} + 1) / ({total} + 1)" if options.plus_one else f"{extreme} / {total}"
        if options.plus_one and p > factor * (extreme + 1) / (total + 1) * (1 + 1e-3):
            rule += " plus an allowance for stopping early"
        error = factor * math.sqrt(p / factor * (1 - p / factor) / total)
        rule = f"{'2 x ' if factor == 2 else ''}{rule}, Monte Carlo error {shown(error, 2)}"
    elif factor == 2:
        rule = "exact, twice that tail"
    return [
        ("Count", f"{count_text(outcome, 0)} were at least as extreme ({direction(outcome)})"),
        ("p-value", f"{shown_p(p, options.alpha)}  [{rule}]"),
    ]


def _test(outcome: Outcome, row: dict[str, Any]) -> Lines:
    options = outcome.question.test
    assert options
    if isinstance(outcome.tested, ReadOff):
        pvalue = shown_p(row["pvalue"], options.alpha)
        lines = [read_off_line(outcome.tested, options), ("p-value", pvalue)]
    else:
        lines = _counted(outcome, row, options)
    if (welch := outcome.welch) and not np.isnan(welch[0][0]):
        source = "the same shuffles" if welch[1] else "random shuffles"
        pvalue = shown_p(welch[0][0], options.alpha)
        lines.append(("Welch's t", f"p = {pvalue} from {source}; safer if spreads differ too"))
    if (classical := outcome.classical) and not np.isnan(classical[1][0]):
        lines.append(
            ("Classical", f"p = {shown_p(classical[1][0], options.alpha)} ({classical[0]})")
        )
    level = f"at the {percent(options.alpha)} level"
    verdict = f"reject the null hypothesis {level}: there is evidence that {outcome.story.finding}"
    if not row["reject"]:
        verdict = f"do not reject the null hypothesis {level}: chance alone could give this result"
    return [*lines, ("Verdict", verdict)]


def _warnings(outcome: Outcome, row: dict[str, Any]) -> list[str]:
    options, exact = outcome.question.test, bool(outcome.live[0].exact)
    if "extreme" in row and options and options.plus_one and row["resamples"] < 1 / options.alpha:
        return [
            f"With only {row['resamples']} {noun(outcome.question, exact)}, "
            f"no p-value can be below {options.alpha:g}."
        ]
    if isinstance(outcome.tested, ReadOff) and options and not row["reject"]:
        least = (2 if options.alternative == "two-sided" else 1) / (row["resamples"] + 1)
        if least >= options.alpha and math.isclose(row["pvalue"], least, rel_tol=1e-6):
            return [f"With only {row['resamples']} resamples, this is the least p-value possible."]
    if outcome.estimated and row["low"] == row["high"] and not outcome.estimated[0].method:
        return ["The resamples hardly vary, so this interval cannot show the real uncertainty."]
    return []
