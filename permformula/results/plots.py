"""Plots of a result: its resamples, or a row for each of many quantities."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from permformula.arrays import Array
from permformula.errors import suggestion
from permformula.inference.exact import Weighted
from permformula.plan.outcome import Outcome
from permformula.results.bins import Bars, bars
from permformula.results.explanation import interval_name, noun
from permformula.results.numbers import percent, shown, shown_p
from permformula.results.report import limits_text, tally
from permformula.results.style import COUNTED, ESTIMATE, INSIDE, QUIET, literal, tidy_up

MOST_PANELS, MOST_DOTS, MOST_IN_FOREST = 6, 200, 40
KINDS = ("auto", "histogram", "dots", "forest")


def plot(outcome: Outcome, ax: Axes | None, kind: str, term: str | None) -> Any:
    if kind not in KINDS:
        raise ValueError(
            f"There is no kind of plot called {kind!r}. {suggestion(kind, KINDS, 'kinds')}"
        )
    if term is not None and term not in outcome.terms:
        raise ValueError(f"There is no term {term!r}. {suggestion(term, outcome.terms, 'terms')}")
    defined = np.flatnonzero(~np.isnan(outcome.columns["statistic"])).tolist()
    rows = [row for row in defined if term in (None, outcome.terms[row])]
    if not rows:
        raise ValueError(f"The statistic of {term} is undefined, so there is nothing to draw.")
    if kind == "forest" or len(rows) > (MOST_PANELS if ax is None else 1):
        return _forest(outcome, rows, ax)
    if len(rows) == 1:
        return _distribution(
            outcome, rows[0], ax or plt.subplots(figsize=(6.8, 4), layout="constrained")[1], kind
        )
    across = 2 if len(rows) in (2, 4) else 3
    down = -(-len(rows) // across)
    figure = plt.figure(figsize=(4.3 * across, 3.2 * down), layout="constrained")
    figure.supxlabel(literal(outcome.live[0].story.measured, 40 * across), fontsize="medium")
    panels = [
        _distribution(outcome, row, figure.add_subplot(down, across, i + 1), kind)
        for i, row in enumerate(rows)
    ]
    for panel in panels:
        panel.set_xlabel("")
    return np.array(panels)


def _values(outcome: Outcome, row: int) -> tuple[Array, Array | None, str]:
    """The resampled values, their chances if they are not equally likely, and what they are."""
    index, own = outcome.locate(row)
    part, trial = outcome.live[index], outcome.trials[index]
    source, count = outcome.source(part)
    if isinstance(part.exact, Weighted) and not source:
        values, chances = part.exact.law
        visible = chances > 1e-6 * chances.max()
        return values[visible, own], chances[visible], "Probability"
    kept = None if outcome.tested or not outcome.estimated else outcome.estimated[index].values
    values = outcome.collect(part, trial.null_node, own) if kept is None else kept[:, own]
    name = noun(outcome.context, exact=bool(source and part.exact))
    return (
        values,
        None,
        f"{count:,} random {name}" if part.exact and not source else name.capitalize(),
    )


def _distribution(outcome: Outcome, row: int, ax: Axes, kind: str) -> Axes:
    values, chances, name = _values(outcome, row)
    index, own = outcome.locate(row)
    observed, columns = outcome.trials[index].observed[own], outcome.columns
    if outcome.tested:
        lower, upper, heading = _counted_tails(outcome, row, values, chances)
    else:
        low, high = columns["low"][row], columns["high"][row]
        lower, upper = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
        heading = f"{interval_name(outcome.context).capitalize()}: {limits_text(low, high)}"
        for limit in filter(np.isfinite, (low, high)):
            ax.axvline(limit, color=ESTIMATE, linestyle="--", linewidth=1.3)
    known = ~np.isnan(values)
    values, weights = values[known], np.ones(known.sum()) if chances is None else chances[known]
    if np.isinf(values).any():  # they were counted, so they are shown: at the edges
        ends = np.append(values[np.isfinite(values)], observed if np.isfinite(observed) else 0)
        first, last = ends.min() - (np.ptp(ends) or 1) / 8, ends.max() + (np.ptp(ends) or 1) / 8
        values, observed, (lower, upper) = (
            np.clip(values, first, last),
            np.clip(observed, first, last),
            np.clip([lower, upper], first - (lower > -np.inf), last + (upper < np.inf)),
        )
        heading += "\n(infinite values are drawn at the edge)"
    found = bars(values, weights, lower, upper)
    colours = np.where(found.beyond, *((COUNTED, QUIET) if outcome.tested else (QUIET, INSIDE)))
    if chances is None and (kind == "dots" or (kind == "auto" and len(values) <= MOST_DOTS)):
        _dots(ax, found, colours)
    elif (
        kind != "histogram"
        and len(found.lefts)
        == len(np.unique(values.round(9 - int(np.log10(np.ptp(values) or 1)))))
        <= 25
    ):
        _spikes(ax, found, colours)
    else:
        ax.bar(
            found.lefts,
            found.heights,
            found.widths,
            align="edge",
            color=colours,
            edgecolor="white",
            linewidth=0.4,
        )
    line = ax.axvline(observed, color=plt.rcParams["text.color"], linewidth=1.6)
    label = "expected" if outcome.context.scheme.marked("unobserved") else "observed"
    ax.margins(y=0.16)
    on_right = observed > np.mean(ax.get_xlim())
    ax.annotate(
        f"{label} {shown(outcome.trials[index].observed[own], beside=np.ptp(values) / 10)}",
        (0, 1),
        xycoords=line,
        xytext=(-5 if on_right else 5, -2),
        textcoords="offset points",
        ha="right" if on_right else "left",
        va="top",
    )
    several = len(outcome.terms) > 1
    ax.set_title(
        literal(outcome.terms[row], 45) + "\n" + heading if several else heading,
        loc="left",
        fontsize="medium",
    )
    ax.set(xlabel=literal(outcome.live[index].story.measured), ylabel=name)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=chances is None))
    tidy_up(ax)
    return ax


def _counted_tails(
    outcome: Outcome, row: int, values: Array, chances: Array | None
) -> tuple[float, float, str]:
    assert outcome.tested and outcome.context.settings.test
    index, own = outcome.locate(row)
    tails, doubled = outcome.tested.tails[index], ""
    lower, upper = tails.lower[own], tails.upper[own]
    if tails.doubled[own]:  # only the smaller tail was counted
        above, below = (
            np.average(mark, weights=chances) for mark in (values >= upper, values <= lower)
        )
        lower, upper, doubled = (
            (np.nan, upper, " (doubled)") if above <= below else (lower, np.nan, " (doubled)")
        )
    pvalue = shown_p(outcome.columns["pvalue"][row], outcome.context.settings.test.alpha)
    brief = len(outcome.terms) > 1
    return (
        lower,
        upper,
        f"{tally(outcome, row)}{' at least as extreme' * (not brief)}, p = {pvalue}{doubled}",
    )


def _dots(ax: Axes, found: Bars, colours: Array) -> None:
    """One dot for each resample."""
    counts = found.heights.astype(int)
    heights = np.concatenate([np.arange(1, count + 1) for count in counts])
    size = min(8, 190 * ax.get_position().height / max(counts.max(), 10))
    ax.scatter(
        (found.lefts + found.widths / 2).repeat(counts),
        heights,
        size**2,
        colours.repeat(counts),
        linewidths=0,
    )
    ax.update_datalim([(found.lefts[0], 10)])


def _spikes(ax: Axes, found: Bars, colours: Array) -> None:
    """A dot for each of the few values that occur, as high as it is frequent."""
    middles = found.lefts + found.widths / 2
    ax.bar(middles, found.heights, found.widths / 5, color=colours)
    ax.scatter(middles, found.heights, 45, colours, linewidths=0)


def _forest(outcome: Outcome, rows: list[int], ax: Axes | None) -> Axes:
    """Intervals; or, for tests, each statistic beside the middle of its null distribution."""
    columns, options, total = outcome.columns, outcome.context.settings.test, len(rows)
    if options and total > MOST_IN_FOREST:
        rows = sorted(
            rows, key=lambda row: (columns["pvalue_adjusted"][row], columns["pvalue"][row])
        )
    rows = rows[:MOST_IN_FOREST]
    ax = ax or plt.subplots(figsize=(7.2, 1.5 + 0.26 * len(rows)), layout="constrained")[1]
    places, statistics = np.arange(len(rows)), columns["statistic"][rows]
    rejected = columns["reject"][rows] if options else np.zeros(len(rows), bool)
    if "low" in columns:
        heading, (low, high) = (
            f"{interval_name(outcome.context).capitalize()}s",
            (columns[end][rows] for end in ("low", "high")),
        )
    else:
        assert options
        heading = f"Grey: the middle {percent(1 - options.alpha)} under the null hypothesis"
        low, high = outcome.null_ranges(rows, options.alpha)
    ax.hlines(
        places,
        low,
        high,
        QUIET if "low" not in columns else ESTIMATE,
        linewidth=5 if "low" not in columns else 2,
    )
    for chosen, colour, marker in ((~rejected, ESTIMATE, "o"), (rejected, COUNTED, "D")):
        ax.scatter(statistics[chosen], places[chosen], 28, colour, marker=marker, zorder=3)
    if isinstance(neutral := outcome.trials[0].quantity.neutral, float):
        ax.axvline(float(neutral), color=QUIET, linewidth=1, zorder=0)
    ax.set_yticks(places, [literal(outcome.terms[row], 40) for row in rows])
    ax.set(xlabel=literal(outcome.live[0].story.measured), ylim=(len(rows) - 0.4, -0.6))
    if options:
        name = (
            "pvalue_adjusted"
            if options.adjusts_verdict and "pvalue_adjusted" in columns
            else "pvalue"
        )
        beside = ax.secondary_yaxis("right")
        beside.set_yticks(places, [f"p = {shown_p(p, options.alpha)}" for p in columns[name][rows]])
        beside.tick_params(length=0)
        beside.spines["right"].set_visible(False)
        heading += f"\nDiamonds: {'adjusted ' * (name != 'pvalue')}p below {options.alpha:g}"
    cut = f" (the {len(rows)} {'strongest' if options else 'first'} of {total:,})" * (
        total > len(rows)
    )
    ax.set_title(heading + cut, loc="left", fontsize="medium")
    tidy_up(ax)
    return ax
