"""What a result with several quantities says: a table with a row for each."""

from __future__ import annotations

import math

import numpy as np

from permformula.errors import big, counted
from permformula.inference.options import TestOptions
from permformula.results.display import Report
from permformula.results.explanation import ADJUSTMENTS, Lines, how_many, interval_name
from permformula.results.intervals import ReadOff
from permformula.results.numbers import limits_text, percent, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.phrases import direction, method_text, middle_name, read_off_line

MOST_ROWS, FIRST_ROWS = 25, 10


def with_rows(outcome: Outcome, report: Report) -> Report:
    question, columns, options = outcome.question, outcome.columns, outcome.question.test
    rows, lines, notes = list(range(len(outcome.terms))), list(report.lines), list(report.notes)
    ran = np.flatnonzero(outcome.live_row >= 0)
    totals = set((columns["resamples"] + columns["undefined"])[ran].tolist())
    exact = {bool(part.exact) for part in outcome.live}
    if len(totals) == len(exact) == 1:
        lines.append(("How many", how_many(question, max(totals), all(exact))))
    if len(rows) > MOST_ROWS:
        if options:
            rows = np.lexsort((columns["pvalue"], columns["pvalue_adjusted"])).tolist()
        rows = rows[:FIRST_ROWS]
        which = "with the smallest p-values" if options else "that come first"
        notes.insert(
            0,
            f"These are the {len(rows)} of {len(outcome.terms):,} rows {which}; "
            "tidy() has them all.",
        )
    table = {
        "": [outcome.terms[i] for i in rows],
        "statistic": [shown(columns["statistic"][i]) for i in rows],
    }
    if len(set(columns["n"].tolist())) > 1:
        table["n"] = [f"{columns['n'][i]:,}" for i in rows]
    if "low" in columns:
        table[interval_name(question)] = [
            limits_text(columns["low"][i], columns["high"][i]) for i in rows
        ]
        lines.append(("Intervals", method_text(outcome)))
    if not options and (middle := middle_name(outcome)):
        table[middle] = [
            limits_text(*outcome.middle(i)) if outcome.live_row[i] >= 0 else "" for i in rows
        ]
    if outcome.estimated:
        table["std. error"] = [shown(columns["standard_error"][i], 3) for i in rows]
    if options:
        lines += _rules(outcome, options, exact)
        table |= _test_columns(outcome, options, rows)
        notes.insert(0, _summary(outcome, options))
    return Report(report.title, report.formula, lines, table, notes)


def _rules(outcome: Outcome, options: TestOptions, exact: set[bool]) -> Lines:
    classical = [("Classical", outcome.classical[0])] if outcome.classical else []
    if isinstance(outcome.tested, ReadOff):
        return [read_off_line(outcome.tested, options), *classical]
    sampled = "(extreme + 1) / (resamples + 1)" if options.plus_one else "extreme / resamples"
    if len(exact) > 1:
        rule = f"extreme / all where exact, else {sampled}"
    elif all(exact):
        rule = "extreme / all"
    else:
        rule = sampled
    lines = [("p-values", f"{rule}; extreme means {direction(outcome)}")]
    if not all(exact) and not options.stopping:
        error = math.sqrt(options.alpha * (1 - options.alpha) / outcome.trials[0].resamples)
        lines.append(
            (
                "Precision",
                f"Monte Carlo error {shown(error, 2)} for a p-value near {options.alpha:g}",
            )
        )
    if outcome.welch:
        lines.append(
            ("Welch's t", "also shuffled, where sizes differ; safer if spreads differ too")
        )
    return lines + classical


def _test_columns(outcome: Outcome, options: TestOptions, rows: list[int]) -> dict[str, list[str]]:
    columns = outcome.columns
    table = {}
    if "extreme" in columns:
        table["extreme"] = list(map(big, columns["extreme"][rows].tolist()))
    if table and len(set(columns["resamples"].tolist())) > 1:
        table["of"] = list(map(big, columns["resamples"][rows].tolist()))
    pvalues = {"p-value": columns["pvalue"], "adjusted": columns["pvalue_adjusted"]}
    if outcome.welch:
        pvalues["Welch's t"] = outcome.welch[0]
    if outcome.classical:
        pvalues["classical"] = outcome.classical[1]
    for name, values in pvalues.items():
        table[name] = ["" if np.isnan(p) else shown_p(p, options.alpha) for p in values[rows]]
    verdicts = np.where(columns["reject"], "reject", "do not reject")
    return table | {"verdict": np.where(np.isnan(columns["pvalue"]), "", verdicts)[rows].tolist()}


def _summary(outcome: Outcome, options: TestOptions) -> str:
    raw, adjusted = outcome.columns["pvalue"], outcome.columns["pvalue_adjusted"]
    before, after = np.sum(raw < options.alpha), np.sum(adjusted < options.alpha)
    tests = int(np.sum(~np.isnan(raw)))
    if options.adjusts_verdict:
        verdicts = "follow the adjusted p-values"
    else:
        verdicts = "are unadjusted; add | adjust() to change that"
    return (
        f"{before:,} of {tests:,} differ at the {percent(options.alpha)} level; {after:,} after "
        f"adjusting for {counted(tests, 'test')} ({ADJUSTMENTS[options.adjustment]}). "
        f"The verdicts {verdicts}."
    )
