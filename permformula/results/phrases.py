"""How a result was reached, in the phrases that its displays and plots share."""

from __future__ import annotations

from permformula.errors import big
from permformula.inference.options import TestOptions
from permformula.results import explanation
from permformula.results.explanation import how_many, noun
from permformula.results.intervals import ReadOff
from permformula.results.numbers import percent, shown
from permformula.results.outcome import Outcome


def method_text(outcome: Outcome) -> str:
    return explanation.interval_method(outcome.question, (own.method for own in outcome.estimated))


def middle_name(outcome: Outcome) -> str:
    """Empty unless the plain percentiles are worth showing beside the interval."""
    options, scheme = outcome.question.interval, outcome.question.scheme
    if options and options.method == "auto" and scheme.is_random:
        return f"middle {percent(options.level)}"
    return ""


def count_text(outcome: Outcome, row: int) -> str:
    """As in "39 of 1000 shuffles"."""
    exact = bool(outcome.live[outcome.locate(row)[0]].exact)
    extreme, total = (outcome.columns[name].tolist()[row] for name in ("extreme", "resamples"))
    if exact and (not outcome.trials[0].sampler.permutes or total >= 10**15):
        share = outcome.columns["pvalue"][row] / (2 if is_doubled(outcome, row) else 1)
        return f"{shown(100 * share, 3)}% of all {noun(outcome.question, exact)}"
    return f"{big(extreme)} of {how_many(outcome.question, total, exact)}"


def is_doubled(outcome: Outcome, row: int) -> bool:
    assert outcome.tested
    index, own = outcome.locate(row)
    return bool(outcome.tested.tails[index].doubled[own])


def direction(outcome: Outcome) -> str:
    assert outcome.tested
    tails = outcome.tested.tails[0]
    if tails.side != "two-sided":
        return "as large or larger" if tails.side == "greater" else "as small or smaller"
    if tails.doubled[0]:
        return "in the smaller tail"
    centre = tails.centre[0] if abs(tails.centre[0]) > outcome.trials[0].tolerance[0] else 0
    scale = ", on the log scale" if tails.on_log else ""
    return f"as far from {shown(centre)}, either way{scale}"


def read_off_line(tested: ReadOff, options: TestOptions) -> tuple[str, str]:
    sides = {"greater": "lower limit", "less": "upper limit"}
    return (
        "Method",
        f"p is the least error rate at which the {sides.get(options.alternative, 'interval')} "
        f"leaves the null value out ({explanation.methods_text(tested.methods)})",
    )
