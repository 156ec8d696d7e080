"""Gardner and Altman's (1986) estimation plot: the data, beside the effect and its uncertainty."""

from __future__ import annotations

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from permformula.arrays import Array
from permformula.results.explanation import interval_name
from permformula.results.numbers import limits_text, shown
from permformula.results.outcome import Outcome
from permformula.results.style import ESTIMATE, INSIDE, QUIET, literal, tidy_up

MOST_POINTS, MOST_EFFECTS = 1000, 12


def estimation(outcome: Outcome, rows: list[int], ax: Axes | None) -> Array:
    """The axes of the data, and those of the effects. They share the place of `ax`."""
    groups = _groups(outcome, rows)
    ratios = [len(groups) + 0.5, len(rows) + 0.5]
    if ax is None:
        size = (min(2.6 + 0.9 * sum(ratios), 14), 4)
        data, effects = plt.subplots(1, 2, figsize=size, width_ratios=ratios, layout="constrained")[
            1
        ]
    else:
        left, right = 0.9 * np.array(ratios) / sum(ratios)
        data, effects = ax.inset_axes((0, 0, left, 1)), ax.inset_axes((1 - right, 0, right, 1))
        ax.set_axis_off()
    centre = "median" if outcome.question.statistic.is_just("median", "cliffs_delta") else "mean"
    _draw_data(data, groups, centre)
    data.set_ylabel(literal(_response(outcome, rows[0]), 40))
    _draw_effects(effects, outcome, rows)
    return np.array([data, effects])


def _response(outcome: Outcome, row: int) -> str:
    index, own = outcome.locate(row)
    part, statistic = outcome.live[index], outcome.question.statistic
    return statistic.responses[0].names[part.columns[own // len(part.items)]]


def _groups(outcome: Outcome, rows: list[int]) -> dict[str, Array]:
    """The values behind these rows of the result, by group."""
    statistic, groups = outcome.question.statistic, {}
    if not outcome.estimated:
        raise ValueError("An estimation plot shows a bootstrap interval. Write | resample().")
    read = {tuple(expr.key for expr in own.exprs) for own in statistic.responses}
    if statistic.measures or statistic.x or len(read) != 1:
        raise ValueError(
            "An estimation plot is for one column of numbers, alone or in groups, as in "
            'cohens_d(y) ~ g | resample(). For other results, use kind="forest".'
        )
    if len({_response(outcome, row) for row in rows}) > 1 or len(rows) > MOST_EFFECTS:
        raise ValueError(
            f"An estimation plot shows up to {MOST_EFFECTS} effects on one column. Pick one with "
            f'term={outcome.terms[rows[0]]!r}, or use kind="forest".'
        )
    for index, own in map(outcome.locate, rows):
        part, y = outcome.live[index], statistic.responses[0]
        frame, (labels, count) = part.frame, statistic.grouping(part.frame)
        if frame[y].has_levels:
            raise ValueError(f"An estimation plot needs numbers, and {y.expr.label} holds labels.")
        names = frame[statistic.groups].levels if statistic.groups else ("",)
        values = frame.matrix(y)[own // len(part.items)]
        cases = np.ones(frame.length) if frame.counts is None else frame.counts
        for group in range(count):
            name, inside = " ".join(filter(None, (part.place.level, names[group]))), labels == group
            groups[name] = np.array([values[inside], cases[inside]])
    return groups


def _swarm(values: Array, span: float) -> Array:
    """Sideways offsets, so that near values stand side by side."""
    rungs = np.rint((values - values.min()) / span * 40).astype(int)
    sizes = np.bincount(rungs)
    places = np.lexsort((np.random.default_rng(0).random(len(rungs)), rungs)).argsort()
    offsets = places - sizes.cumsum()[rungs] + (sizes[rungs] + 1) / 2
    return offsets * min(0.08, 0.7 / sizes.max())


def _draw_data(ax: Axes, groups: dict[str, Array], centre: str) -> None:
    every = np.concatenate([values for values, _ in groups.values()])
    span, labels = np.ptp(every[np.isfinite(every)]) or 1.0, []
    for place, (name, (values, cases)) in enumerate(groups.items()):
        order, total = values.argsort(), int(cases.sum())
        ends = cases[order].cumsum()
        # Of very many cases, those at even steps through their order have the same shape.
        points = values[order][
            ends.searchsorted(np.linspace(1, total, min(total, MOST_POINTS)).round())
        ]
        middle = values[order][ends.searchsorted([(total + 1) // 2, total // 2 + 1])].mean()
        middle = np.average(values, weights=cases) if centre == "mean" else middle
        points = points[np.isfinite(points)]
        if len(points):
            size = 18 if len(points) < 150 else 5
            ax.scatter(
                place + _swarm(points, span), points, size, ESTIMATE, alpha=0.6, linewidths=0
            )
        ax.plot([place - 0.4, place + 0.4], [middle] * 2, color=plt.rcParams["text.color"])
        labels.append(f"{literal(name, 14)}\nn = {total:,}".strip())
    ax.set_xticks(range(len(groups)), labels)
    ax.set_xlim(-0.6, len(groups) - 0.4)
    ax.set_title(
        f"The data and {centre}{'s' if len(groups) > 1 else ''}", loc="left", fontsize="medium"
    )
    tidy_up(ax)


def _draw_effects(ax: Axes, outcome: Outcome, rows: list[int]) -> None:
    columns, ink = outcome.columns, plt.rcParams["text.color"]
    for place, row in enumerate(rows):
        index, own = outcome.locate(row)
        trial, kept = outcome.trials[index], outcome.estimated[index].values
        values = (
            outcome.collect(outcome.live[index], trial.node, own) if kept is None else kept[:, own]
        )
        if outcome.question.scheme.is_random and np.isfinite(values).any():
            heights, edges = np.histogram(values[np.isfinite(values)], 30)
            widths = place + 0.6 * heights / heights.max()
            ax.stairs(
                widths, edges, orientation="horizontal", baseline=place, fill=True, color=INSIDE
            )
        ax.scatter(place, columns["statistic"][row], 45, ink, zorder=3)
        ends = np.array([columns["low"][row], columns["high"][row]])
        ax.update_datalim([(place, end) for end in ends[np.isfinite(ends)]])
        if trial.quantity.neutral is not None:
            ax.axhline(trial.centre[own], color=QUIET, linewidth=1, zorder=0)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    bottom, top = ax.get_ylim()  # an infinite limit runs to the edge
    lows, highs = (columns[end][rows].clip(bottom, top) for end in ("low", "high"))
    ax.vlines(range(len(rows)), lows, highs, ink, linewidth=2)
    ax.set(xlim=(-0.4, len(rows) - 0.2), ylim=(bottom, top))
    names = [literal(outcome.terms[row], 14) for row in rows]
    if len(outcome.terms) == 1:
        low, high = columns["low"][0], columns["high"][0]
        names = [f"{shown(columns['statistic'][0], beside=high - low)}\n{limits_text(low, high)}"]
    ax.set_xticks(range(len(rows)), names)
    ax.set_ylabel(literal(outcome.story.measured, 45))
    ax.set_title(interval_name(outcome.question).capitalize(), loc="left", fontsize="medium")
    tidy_up(ax)
