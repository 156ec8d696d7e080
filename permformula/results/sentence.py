"""A result as one sentence for a paper: what was found, by what method, and from which data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from permformula.errors import big, counted, listing, printable
from permformula.plan.signals import is_along_signal
from permformula.results import explanation
from permformula.results.clusters import cluster_table
from permformula.results.explanation import ADJUSTMENTS, noun
from permformula.results.intervals import ReadOff
from permformula.results.numbers import percent, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.phrases import method_text

MOST_LISTED = 6  # quantities or clusters; more are counted


def sentence(outcome: Outcome) -> str:
    methods = _methods(outcome)
    if is_along_signal(outcome.question):
        found = _of_clusters(outcome)
    elif len(outcome.terms) > MOST_LISTED:
        found = _of_many(outcome)
    elif len(outcome.terms) > 1:
        values = (_of_row(outcome, row) for row in range(len(outcome.terms)))
        found = f"{_subject(outcome)} was {listing(values)}"
    else:
        value, details = _numbers(outcome, 0)
        found, methods = f"{_subject(outcome)} was {value}", [", ".join(details), *methods]
    data = dict(explanation.setting(outcome.analyses, outcome.story))["Data"]
    if len(outcome.terms) > 1:
        return printable(f"{found}, from {data}; {'; '.join(methods)}.")
    return printable(f"{found} ({'; '.join(methods)}), from {data}.")


def _measured(outcome: Outcome) -> str:
    """As the subject of a sentence, but for its capital."""
    measured, first = outcome.story.measured, outcome.story.measured.split()[0]
    if ", " in measured.rpartition(")")[2] and not measured.endswith(")"):
        measured += ","
    if first.endswith("'s"):
        return measured
    if "(" in first or not first[0].isalpha():
        return f"the value of {measured}"
    return f"the {measured}"


def _subject(outcome: Outcome) -> str:
    measured = _measured(outcome)
    observed = np.concatenate([trial.observed for trial in outcome.trials])
    if outcome.question.scheme.is_simulation:
        return f"On average, {measured}"
    if outcome.inverted is not None and not np.allclose(outcome.inverted[0], observed, 1e-9, 0):
        return f"The effect estimated from {measured}"
    return measured[0].upper() + measured[1:]


def _numbers(outcome: Outcome, at: int) -> tuple[str, list[str]]:
    """A row's value; and its interval and p-values."""
    question, details, width = outcome.question, [], math.inf
    row: dict[str, Any] = {name: values[at] for name, values in outcome.columns.items()}
    if question.interval:
        low = float(row["low"])
        high = float(row["high"])
        level = percent(question.interval.level)
        name = f"middle {level}" if question.scheme.is_simulation else f"{level} CI"
        width = high - low
        limits = f"{name} {shown(low, 3, width)} to {shown(high, 3, width)}"
        details.append("no interval" if math.isnan(low) and math.isnan(high) else limits)
    if question.test:
        names = {"pvalue": "p", "pvalue_adjusted": "adjusted p"}
        for key, name in names.items():
            if key in row and not math.isnan(row[key]):
                details.append(f"{name} = {shown_p(row[key], question.test.alpha)}")
    return shown(float(row["statistic"]), 3, width), details


def _of_row(outcome: Outcome, row: int) -> str:
    value, details = _numbers(outcome, row)
    by, term = outcome.question.by, outcome.terms[row]
    found = f"{value} for {by.label} = {term}" if by else f"{value} for {term}"
    return f"{found} ({', '.join(details)})" if details and value != "undefined" else found


def _of_many(outcome: Outcome) -> str:
    columns, test = outcome.columns, outcome.question.test
    values = columns["statistic"][~np.isnan(columns["statistic"])]
    ends = f"{shown(values.min(), 3)} to {shown(values.max(), 3)}"
    found = f"{_subject(outcome)} ranged from {ends} over {counted(len(values), 'result')}"
    if not test:
        return found
    raw, adjusted = (int(np.sum(columns[p] < test.alpha)) for p in ("pvalue", "pvalue_adjusted"))
    return f"{found}, {raw:,} with p < {test.alpha:g} and {adjusted:,} after adjustment"


def _of_clusters(outcome: Outcome) -> str:
    table, test = cluster_table(outcome), outcome.question.test
    assert test
    table = table[table.reject]
    count = counted(len(table), "significant cluster") if len(table) else "no significant cluster"
    columns = counted(len(outcome.question.statistic.names), "column")
    found = f"{_subject(outcome)} had {count} among {columns} at the {percent(test.alpha)} level"
    if not 0 < len(table) <= MOST_LISTED:
        return found
    places = []
    for own in table.to_dict("records"):
        pvalue = shown_p(own.get("pvalue_adjusted", own["pvalue"]), test.alpha)
        where = own["first"] if own["size"] == 1 else f"{own['first']} to {own['last']}"
        places.append(" ".join(filter(None, [own.get("signal"), where, f"(p = {pvalue})"])))
    return f"{found}, about {listing(places)}"


def _methods(outcome: Outcome) -> list[str]:
    question, methods = outcome.question, []
    if question.test:
        methods.append(_test(outcome))
    if question.inverts:
        methods.append("interval by inverting the test")
    elif question.scheme.is_simulation:
        methods.append("sampling distribution")
    elif question.interval:
        methods.append(f"interval: {method_text(outcome)}")
    methods.append(_resamples(outcome))
    if question.test and len(outcome.terms) > 1:
        kinds = {"cluster": "cluster mass", "tfce": "threshold-free cluster enhancement"}
        methods.append(f"adjustment: {(ADJUSTMENTS | kinds)[question.test.adjustment]}")
    return methods


def _test(outcome: Outcome) -> str:
    question, scheme = outcome.question, outcome.question.scheme
    assert outcome.tested
    sides = {"two-sided": "two-sided", "greater": "upper-tailed", "less": "lower-tailed"}
    side = listing(dict.fromkeys(sides[own.side] for own in outcome.tested.tails), "or")
    kind = scheme.exact_name if all(own.exact for own in outcome.live) else scheme.test_name
    test = f"{side} {kind} test"
    if isinstance(outcome.tested, ReadOff):
        how = explanation.methods_text(outcome.tested.methods)
        test = f"{side} test, read off the interval [{how}],"
    if scheme.can_shift and not question.null:
        return test  # of no effect, which goes without saying
    return f"{test} of the hypothesis that {outcome.story.null.removeprefix('in the population, ')}"


def _resamples(outcome: Outcome) -> str:
    question, scheme, columns = outcome.question, outcome.question.scheme, outcome.columns
    if not scheme.is_random:
        return outcome.story.redrawn
    ran, exact = outcome.live_row >= 0, {bool(own.exact) for own in outcome.live}
    counts = (columns["resamples"] + columns["undefined"])[ran].tolist()
    found = big(max(counts))
    if all(exact) and max(counts) >= 10**15:
        found = "all"
    elif min(counts) < max(counts):
        found = f"{big(min(counts))} to {found}"
    elif all(exact):
        found = f"all {found}"
    found += f" {noun(question, all(exact))}"
    if scheme.given is not None:
        found += " as supplied"
    if question.test and question.test.stopping and not all(exact):
        found += ", with sequential stopping"
    if undefined := outcome.undefined:
        most = "up to " if len(counts) > 1 else ""
        found += f", {most}{big(undefined)} of them undefined and left out"
    is_plain = not (scheme.is_restricted or scheme.is_simulation or "method" in scheme.step.args)
    if is_plain and not question.statistic.measures:
        return found
    return f"{found}: {outcome.story.redrawn}"
