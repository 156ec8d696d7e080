"""What a result says."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from permformula.errors import big, counted, listing
from permformula.inference.options import TestOptions
from permformula.plan.signals import is_along_signal
from permformula.results import explanation
from permformula.results.clusters import with_clusters
from permformula.results.display import Report
from permformula.results.explanation import ADJUSTMENTS, Lines, interval_name, noun
from permformula.results.intervals import UNDEFINED, ReadOff
from permformula.results.numbers import percent, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.stopping import stopping_notes

MOST_ROWS, FIRST_ROWS = 25, 10


def report(formula: str, seed: int, outcome: Outcome) -> Report:
    question, analyses, several = outcome.question, outcome.analyses, len(outcome.terms) > 1
    lines, notes = (
        explanation.setting(analyses, outcome.story),
        explanation.notes(analyses, outcome.story),
    )
    scheme = question.scheme
    if scheme.given is None and scheme.is_random and not all(own.exact for own in outcome.live):
        lines[-1] = (lines[-1][0], f"{lines[-1][1]} (seed {seed})")
    if (undefined := outcome.undefined) > 0:
        notes.append(
            f"{'Up to ' * several}{big(undefined)} {noun(question)} had an undefined statistic "
            "and were left out."
        )
    notes += _open_limits(outcome)
    title, measured = explanation.title(analyses), outcome.story.measured
    notes += stopping_notes(outcome)
    if several:
        finish = with_clusters if is_along_signal(question) else _several
        return finish(
            outcome, Report(title, formula, [*lines, ("Statistic", measured)], notes=notes)
        )
    row = {name: values.tolist()[0] for name, values in outcome.columns.items()}
    width = row["high"] - row["low"] if "low" in row else math.inf
    name, value = outcome.marked(0)
    lines += [("Statistic", measured), (name.capitalize(), shown(value, beside=width))]
    lines += _interval(outcome, row, width) if "low" in row else []
    lines += _test(outcome, row) if outcome.tested else []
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


def limits_text(low: float, high: float) -> str:
    low, high = float(low), float(high)
    if math.isnan(low) and math.isnan(high):
        return "none"
    return f"{shown(low, beside=high - low)} to {shown(high, beside=high - low)}"


def _method(outcome: Outcome) -> str:
    return explanation.interval_method(outcome.question, (own.method for own in outcome.estimated))


def _middle_name(outcome: Outcome) -> str:
    """Empty unless the plain percentiles are worth showing beside the interval."""
    options, scheme = outcome.question.interval, outcome.question.scheme
    if options and options.method == "auto" and scheme.is_random:
        return f"middle {percent(options.level)}"
    return ""


def _interval(outcome: Outcome, row: dict[str, Any], width: float) -> Lines:
    question, how, middle = outcome.question, _method(outcome), _middle_name(outcome)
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
        bias = row["bias"] * (abs(row["bias"]) > 1e-9 * row["standard_error"])  # not mere rounding
        return [
            *lines,
            ("Standard error", f"{shown(row['standard_error'])} (bias {shown(bias, 2)})"),
        ]
    differs = not math.isclose(row["statistic"], outcome.trials[0].observed[0], rel_tol=1e-9)
    return [("Estimated effect", shown(row["statistic"], beside=width))] * differs + lines


def tally(outcome: Outcome, row: int) -> str:
    """ "39 of 1000 shuffles" """
    exact = bool(outcome.live[outcome.locate(row)[0]].exact)
    extreme, total = (outcome.columns[name].tolist()[row] for name in ("extreme", "resamples"))
    if exact and (not outcome.trials[0].sampler.permutes or total >= 10**15):
        share = outcome.columns["pvalue"][row] / (1 + _is_doubled(outcome, row))
        return f"{shown(100 * share, 3)}% of all {noun(outcome.question, exact)}"
    return f"{big(extreme)} of {'all ' * exact}{big(total)} {noun(outcome.question, exact)}"


def _is_doubled(outcome: Outcome, row: int) -> bool:
    assert outcome.tested
    index, own = outcome.locate(row)
    return bool(outcome.tested.tails[index].doubled[own])


def _direction(outcome: Outcome) -> str:
    assert outcome.tested
    tails = outcome.tested.tails[0]
    if tails.side != "two-sided":
        return "as large or larger" if tails.side == "greater" else "as small or smaller"
    if tails.doubled[0]:
        return "in the smaller tail"
    centre = tails.centre[0] * (abs(tails.centre[0]) > outcome.trials[0].tolerance[0])
    return f"as far from {shown(centre)}, either way{', on the log scale' * tails.on_log}"


def _counted(outcome: Outcome, row: dict[str, Any], options: TestOptions) -> Lines:
    p, factor, rule = row["pvalue"], 1 + _is_doubled(outcome, 0), "exact"
    if not outcome.live[0].exact:
        extreme, total = row["extreme"], row["resamples"]
        rule = f"({extreme} + 1) / ({total} + 1)" if options.plus_one else f"{extreme} / {total}"
        if options.plus_one and p > factor * (extreme + 1) / (total + 1) * (1 + 1e-3):
            rule += " plus an allowance for stopping early"
        error = factor * math.sqrt(p / factor * (1 - p / factor) / total)
        rule = f"{'2 x ' * (factor - 1)}{rule}, Monte Carlo error {shown(error, 2)}"
    elif factor == 2:
        rule = "exact, twice that tail"
    return [
        ("Count", f"{tally(outcome, 0)} were at least as extreme ({_direction(outcome)})"),
        ("p-value", f"{shown_p(p, options.alpha)}  [{rule}]"),
    ]


def _read_off(tested: ReadOff, options: TestOptions) -> tuple[str, str]:
    sides = {"greater": "lower limit", "less": "upper limit"}
    return (
        "Method",
        f"p is the least error rate at which the {sides.get(options.alternative, 'interval')} "
        f"leaves the null value out ({explanation.methods_text(tested.methods)})",
    )


def _test(outcome: Outcome, row: dict[str, Any]) -> Lines:
    options = outcome.question.test
    assert options
    if isinstance(outcome.tested, ReadOff):
        pvalue = shown_p(row["pvalue"], options.alpha)
        lines = [_read_off(outcome.tested, options), ("p-value", pvalue)]
    else:
        lines = _counted(outcome, row, options)
    if (welch := outcome.welch) and not np.isnan(welch[0][0]):
        source = "the same shuffles" if welch[1] else "random shuffles"
        lines.append(
            (
                "Welch's t",
                f"p = {shown_p(welch[0][0], options.alpha)} from {source}; "
                "safer if spreads differ too",
            )
        )
    if (classical := outcome.classical) and not np.isnan(classical[1][0]):
        lines.append(
            ("Classical", f"p = {shown_p(classical[1][0], options.alpha)} ({classical[0]})")
        )
    level = f"at the {percent(options.alpha)} level"
    verdict = f"reject the null hypothesis {level}: there is evidence that {outcome.story.finding}"
    return [
        *lines,
        (
            "Verdict",
            verdict
            if row["reject"]
            else f"do not reject the null hypothesis {level}: chance alone could give this result",
        ),
    ]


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


def _several(outcome: Outcome, report: Report) -> Report:
    question, columns, options = outcome.question, outcome.columns, outcome.question.test
    rows, lines, notes = list(range(len(outcome.terms))), list(report.lines), list(report.notes)
    ran = np.flatnonzero(outcome.live_row >= 0)
    totals, exact = (
        set((columns["resamples"] + columns["undefined"])[ran].tolist()),
        {bool(p.exact) for p in outcome.live},
    )
    if len(totals) == len(exact) == 1:
        lines.append(
            ("How many", f"{'all ' * all(exact)}{big(max(totals))} {noun(question, all(exact))}")
        )
    if len(rows) > MOST_ROWS:
        rows = (
            np.lexsort((columns["pvalue"], columns["pvalue_adjusted"])).tolist()
            if options
            else rows
        )[:FIRST_ROWS]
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
        lines.append(("Intervals", _method(outcome)))
    if not options and (middle := _middle_name(outcome)):
        table[middle] = [
            limits_text(*outcome.middle(i)) if outcome.live_row[i] >= 0 else "" for i in rows
        ]
    if outcome.estimated:
        table["std. error"] = [shown(columns["standard_error"][i], 3) for i in rows]
    if options:
        lines, table = (
            lines + _rules(outcome, options, exact),
            table | _test_columns(outcome, options, rows),
        )
        notes.insert(0, _summary(outcome, options))
    return Report(report.title, report.formula, lines, table, notes)


def _rules(outcome: Outcome, options: TestOptions, exact: set[bool]) -> Lines:
    classical = [("Classical", outcome.classical[0])] if outcome.classical else []
    if isinstance(outcome.tested, ReadOff):
        return [_read_off(outcome.tested, options), *classical]
    sampled = "(extreme + 1) / (resamples + 1)" if options.plus_one else "extreme / resamples"
    rule = (
        f"extreme / all where exact, else {sampled}"
        if len(exact) > 1
        else "extreme / all"
        if all(exact)
        else sampled
    )
    lines = [("p-values", f"{rule}; extreme means {_direction(outcome)}")]
    if not all(exact) and not options.stopping:
        error = math.sqrt(options.alpha * (1 - options.alpha) / outcome.trials[0].resamples)
        lines.append(
            (
                "Precision",
                f"Monte Carlo error {shown(error, 2)} for a p-value near {options.alpha:g}",
            )
        )
    lines += [
        ("Welch's t", "also shuffled, where sizes differ; safer if spreads differ too")
    ] * bool(outcome.welch)
    return lines + classical


def _test_columns(outcome: Outcome, options: TestOptions, rows: list[int]) -> dict[str, list[str]]:
    columns = outcome.columns
    table = {}
    if "extreme" in columns:
        table["extreme"] = list(map(big, columns["extreme"][rows].tolist()))
    if table and len(set(columns["resamples"].tolist())) > 1:
        table["of"] = list(map(big, columns["resamples"][rows].tolist()))
    pvalues = {"p-value": columns["pvalue"], "adjusted": columns["pvalue_adjusted"]}
    pvalues |= {"Welch's t": outcome.welch[0]} if outcome.welch else {}
    pvalues |= {"classical": outcome.classical[1]} if outcome.classical else {}
    for name, values in pvalues.items():
        table[name] = ["" if np.isnan(p) else shown_p(p, options.alpha) for p in values[rows]]
    verdicts = np.where(columns["reject"], "reject", "do not reject")
    return table | {"verdict": np.where(np.isnan(columns["pvalue"]), "", verdicts)[rows].tolist()}


def _summary(outcome: Outcome, options: TestOptions) -> str:
    raw, adjusted = outcome.columns["pvalue"], outcome.columns["pvalue_adjusted"]
    before, after, tests = map(
        int, map(np.sum, (raw < options.alpha, adjusted < options.alpha, raw == raw))
    )
    verdicts = (
        "follow the adjusted p-values"
        if options.adjusts_verdict
        else "are unadjusted; add | adjust() to change that"
    )
    return (
        f"{before:,} of {tests:,} differ at the {percent(options.alpha)} level; {after:,} after "
        f"adjusting for {counted(tests, 'test')} ({ADJUSTMENTS[options.adjustment]}). "
        f"The verdicts {verdicts}."
    )
