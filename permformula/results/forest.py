"""A row for each of many quantities: its interval, or its place beside its null distribution."""

from __future__ import annotations

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from permformula.arrays import Array
from permformula.inference.options import TestOptions
from permformula.results.explanation import interval_name
from permformula.results.numbers import percent, shown_p
from permformula.results.outcome import Outcome
from permformula.results.style import COUNTED, ESTIMATE, QUIET, literal, tidy_up

MOST_ROWS = 40


def forest(outcome: Outcome, rows: list[int], ax: Axes | None) -> Axes:
    columns, options, total = outcome.columns, outcome.question.test, len(rows)
    if options and total > MOST_ROWS:
        rows = sorted(
            rows, key=lambda row: (columns["pvalue_adjusted"][row], columns["pvalue"][row])
        )
    rows = rows[:MOST_ROWS]
    ax = ax or plt.subplots(figsize=(7.2, 1.6 + 0.26 * len(rows)), layout="constrained")[1]
    places = np.arange(len(rows))
    values = columns["statistic"][rows]
    label = outcome.story.measured
    if "low" in columns or not options:
        heading = f"{interval_name(outcome.question).capitalize()}s"
        _intervals(ax, np.array([columns["low"][rows], columns["high"][rows]]), values)
        if isinstance(neutral := outcome.trials[0].quantity.neutral, float):
            ax.axvline(neutral, color=QUIET, linewidth=1, zorder=0)
    else:
        heading = f"Grey: the middle {percent(1 - options.alpha)} under the null hypothesis"
        low, high = outcome.null_ranges(rows, options.alpha)
        if np.inf > (high - low).max() > 10 * (high - low).min() > 0:  # the units differ
            values, low, high = ((2 * v - low - high) / (high - low) for v in (values, low, high))
            label += " (each scaled to its grey bar)"
        ax.hlines(places, low, high, QUIET, linewidth=5)
    rejected = columns["reject"][rows] if options else np.zeros(len(rows), bool)
    for chosen, colour, marker in ((~rejected, ESTIMATE, "o"), (rejected, COUNTED, "D")):
        ax.scatter(values[chosen], places[chosen], 28, colour, marker=marker, zorder=3)
    ax.set_yticks(places, [literal(outcome.terms[row], 40) for row in rows])
    ax.set(xlabel=literal(label), ylim=(len(rows) - 0.4, -0.6))
    if total > len(rows):
        heading += f" (the {len(rows)} {'strongest' if options else 'first'} of {total:,})"
    if options:
        heading += f"\n{_add_pvalues(ax, outcome, rows, options)}"
    ax.set_title(heading, loc="left", fontsize="medium")
    tidy_up(ax)
    return ax


def _intervals(ax: Axes, limits: Array, estimates: Array) -> None:
    """An infinite limit is an arrow past all the rest."""
    places, known = np.arange(len(estimates)), np.append(limits, estimates)
    known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
    room = (np.ptp(known) or 1) / 8
    ends = np.clip(limits, known.min() - room, known.max() + room)
    ax.hlines(places, ends[0], ends[1], ESTIMATE, linewidth=2)
    for end, is_open, marker in zip(ends, np.isinf(limits), "<>", strict=True):
        if is_open.any():
            ax.scatter(end[is_open], places[is_open], 28, ESTIMATE, marker=marker)


def _add_pvalues(ax: Axes, outcome: Outcome, rows: list[int], options: TestOptions) -> str:
    """Those that the verdicts follow. Gives the key to the markers."""
    adjusted = options.adjusts_verdict and "pvalue_adjusted" in outcome.columns
    pvalues = outcome.columns["pvalue_adjusted" if adjusted else "pvalue"][rows]
    beside = ax.secondary_yaxis("right")
    beside.set_yticks(range(len(rows)), [f"p = {shown_p(p, options.alpha)}" for p in pvalues])
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    return f"Diamonds: {'adjusted ' if adjusted else ''}p below {options.alpha:g}"
