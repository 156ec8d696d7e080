"""The resamples of one quantity, as bars or dots, with the counted tails filled in."""

from __future__ import annotations

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from permformula import limits
from permformula.arrays import Array
from permformula.inference.exact import Weighted
from permformula.results.bins import Bars, abreast, bars
from permformula.results.explanation import interval_name, noun
from permformula.results.intervals import ReadOff
from permformula.results.numbers import limits_text, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.phrases import count_text
from permformula.results.style import COUNTED, ESTIMATE, INSIDE, QUIET, literal, tidy_up
from permformula.results.theory import theory_curve

MOST_DOTS = 200


class Look(NamedTuple):
    """The choices of `Result.plot`."""

    kind: str
    cutoff: Any
    binwidth: float | None
    curve: bool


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
    name = noun(outcome.question, exact=bool(source and part.exact))
    return (
        values,
        None,
        f"{count:,} random {name}" if part.exact and not source else name.capitalize(),
    )


def histogram(outcome: Outcome, row: int, ax: Axes, look: Look) -> Axes:
    kind, is_cut = look.kind, look.cutoff is not None
    values, chances, name = _values(outcome, row)
    index, own = outcome.locate(row)
    (label, observed), columns = outcome.marked(row), outcome.columns
    if is_cut:
        slack = outcome.trials[index].tolerance[own]
        lower, upper, heading = _cut_tails(look.cutoff, values, chances, slack)
        for cut in np.ravel(look.cutoff):
            ax.axvline(cut, color=COUNTED, linestyle="--", linewidth=1.3)
    elif isinstance(outcome.tested, ReadOff):
        lower, upper = np.nan, np.nan
        heading = f"The resamples, moved to the null value; p = {shown_p(columns['pvalue'][row])}"
    elif outcome.tested:
        lower, upper, heading = _counted_tails(outcome, row, values, chances)
    else:
        low, high = columns["low"][row], columns["high"][row]
        lower, upper = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
        heading = f"{interval_name(outcome.question).capitalize()}: {limits_text(low, high)}"
        for limit in filter(np.isfinite, (low, high)):
            ax.axvline(limit, color=ESTIMATE, linestyle="--", linewidth=1.3)
    known = ~np.isnan(values)
    values = values[known]
    weights = np.ones(known.sum()) if chances is None else chances[known]
    if np.isinf(values).any():  # they were counted, so they are shown
        finite = np.append(values[np.isfinite(values)], observed if np.isfinite(observed) else 0)
        first, last = (
            np.array([finite.min(), finite.max()]) + np.array([-1, 1]) * (np.ptp(finite) or 1) / 8
        )
        values, observed = np.clip(values, first, last), np.clip(observed, first, last)
        lower, upper = np.maximum(lower, first), np.minimum(upper, last)
        heading += "\n(infinite values are drawn at the edge)"
    as_dots = chances is None and (kind == "dots" or (kind == "auto" and len(values) <= MOST_DOTS))
    count: float = 20 if len(values) <= MOST_DOTS else 40
    if look.binwidth is not None:
        if not 0 < np.ptp(values) / limits.PLOT_PARTS <= look.binwidth < np.inf:
            raise ValueError(
                f"binwidth= must be positive, and give at most {limits.PLOT_PARTS:,} bars."
            )
        count = np.ptp(values) / look.binwidth
    found = bars(values, weights, lower, upper, count, look.binwidth is not None)
    tail, middle = (COUNTED, QUIET) if outcome.tested or is_cut else (QUIET, INSIDE)
    colours = np.where(found.beyond, tail, middle)
    is_discrete = (
        len(found.lefts) <= 25 and (found.highest - found.lowest <= 1e-6 * found.widths).all()
    )
    if as_dots:
        _dots(ax, found, colours)
    elif is_discrete and kind != "histogram" and look.binwidth is None:
        ax.bar(found.lowest, found.heights, found.widths / 5, color=colours)
        ax.scatter(found.lowest, found.heights, 45, colours, linewidths=0)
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
    if look.curve:
        x, density, law = theory_curve(outcome, row, values, weights)
        heights = np.minimum(
            density * weights.sum() * np.median(found.widths), 2 * found.heights.max()
        )
        ax.plot(x, heights, color=ESTIMATE, linewidth=1.6, label=law)
        is_right = observed > np.mean(ax.get_xlim())
        ax.legend(loc="upper left" if is_right else "upper right", frameon=False, fontsize="small")
    line = ax.axvline(observed, color=plt.rcParams["text.color"], linewidth=1.6)
    ax.margins(y=0.16)
    on_right = observed > np.mean(ax.get_xlim())
    ax.annotate(
        f"{label} {shown(outcome.marked(row)[1], beside=np.ptp(values) / 10)}",
        (0, 1),
        xycoords=line,
        xytext=(-5 if on_right else 5, -2),
        textcoords="offset points",
        ha="right" if on_right else "left",
        va="top",
    )
    several = len(outcome.terms) > 1
    ax.set_title(
        literal(_panel_name(outcome, row), 45) + "\n" + heading if several else heading,
        loc="left",
        fontsize="medium",
    )
    ax.set(xlabel=literal(outcome.story.measured), ylabel=name)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=chances is None))
    tidy_up(ax)
    return ax


def _panel_name(outcome: Outcome, row: int) -> str:
    by = outcome.question.spec.steps.get("by")
    return f"{by.args['column'].label} = {outcome.terms[row]}" if by else outcome.terms[row]


def _counted_tails(
    outcome: Outcome, row: int, values: Array, chances: Array | None
) -> tuple[float, float, str]:
    assert outcome.tested and outcome.question.test
    index, own = outcome.locate(row)
    tails, doubled = outcome.tested.tails[index], ""
    lower, upper = tails.lower[own], tails.upper[own]
    if tails.doubled[own]:  # only the smaller tail was counted
        above, below = (
            np.average(mark, weights=chances) for mark in (values >= upper, values <= lower)
        )
        lower, upper = (np.nan, upper) if above <= below else (lower, np.nan)
        doubled = " (doubled)"
    pvalue = shown_p(outcome.columns["pvalue"][row], outcome.question.test.alpha)
    count = count_text(outcome, row)
    if len(outcome.terms) == 1:  # a panel has no room for it
        count += " at least as extreme"
    return lower, upper, f"{count}, p = {pvalue}{doubled}"


def _dots(ax: Axes, found: Bars, colours: Array) -> None:
    """One dot for each resample."""
    counts, width = found.heights.astype(int), np.median(found.widths)
    stacks = np.ptp(found.middles) / width + 1 if width else 1
    aside, heights, across = abreast(
        np.concatenate(list(map(np.arange, counts))), counts.max(), stacks
    )
    points = 72 * ax.bbox.height / ax.figure.dpi
    size = np.clip(0.85 * points * across / max(counts.max(), 10), 2, 11)
    places = found.middles.repeat(counts) + aside * width
    ax.scatter(places, heights, size**2, colours.repeat(counts), linewidths=0)
    ax.update_datalim([(found.lefts[0], 10)])


def _cut_tails(
    cutoff: Any, values: Array, chances: Array | None, slack: float
) -> tuple[float, float, str]:
    """One cut-off shades the tail that it lies in; two shade what is not between them."""
    cuts = np.sort(np.ravel(np.asarray(cutoff, float)))
    if len(cuts) not in (1, 2) or not np.isfinite(cuts).all():
        raise ValueError("cutoff= is one number, or two.")
    lower, upper = cuts[[0, -1]]
    if len(cuts) == 1:
        middle = np.nanmedian(values) if chances is None else np.average(values, weights=chances)
        lower, upper = (np.nan, upper) if upper >= middle else (lower, np.nan)
    words = [
        f"{side} {shown(cut)}"
        for side, cut in (("at most", lower), ("at least", upper))
        if not np.isnan(cut)
    ]
    lower, upper = lower + slack, upper - slack
    beyond = (values <= lower) | (values >= upper)
    share = np.average(beyond, weights=chances)
    count = f"{beyond.sum():,} of {len(values):,}" if chances is None else "Those shaded"
    return lower, upper, f"{count} are {' or '.join(words)}: a share of {share:.3g}"
