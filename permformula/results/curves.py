"""Plots of curves: a signal with its clusters, and power."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from permformula.errors import listing
from permformula.inference.clusters import ClusterMass
from permformula.results.clusters import Trace, clusters_of, traces
from permformula.results.numbers import percent, shown, shown_p
from permformula.results.outcome import Outcome
from permformula.results.style import COUNTED, ESTIMATE, INSIDE, QUIET, literal, tidy_up

MOST_SIGNALS, MOST_LABELLED = 8, 6
_COLOURS = (ESTIMATE, COUNTED, "#009E73", "#CC79A7", "#E69F00", INSIDE)
_MARKERS = "osD^v"


def signal_plot(outcome: Outcome, ax: Axes | None, name: str | None) -> Any:
    """A panel for each signal, or for the one with this name."""
    every = traces(outcome)
    each = [trace for trace in every if name in (None, trace.name)]
    if not 0 < len(each) <= (MOST_SIGNALS if ax is None else 1):
        names = listing((repr(trace.name) for trace in every), "or")
        raise ValueError(f"Choose a signal with term={names}, or one column by its own name.")
    if ax is not None:
        return _signal(outcome, each[0], ax)
    size = (7.2, 1 + 2.6 * len(each))
    axes = plt.subplots(len(each), figsize=size, layout="constrained", squeeze=False)[1][:, 0]
    for trace, own in zip(each, axes, strict=True):
        _signal(outcome, trace, own)
    return axes[0] if len(each) == 1 else axes


def _signal(outcome: Outcome, trace: Trace, ax: Axes) -> Axes:
    signal, names, options = trace.signal, outcome.question.statistic.names, outcome.question.test
    assert options
    centre = np.broadcast_to(signal.centre, signal.observed.shape)
    ax.plot(centre, color=QUIET, linewidth=1)
    ax.plot(np.where(np.isfinite(signal.observed), signal.observed, np.nan), color=ESTIMATE)
    found = sorted(clusters_of(trace, options.alpha), key=lambda cluster: cluster.adjusted)
    spans: dict[str, list[tuple[float, int]]] = {COUNTED: [], QUIET: []}
    for rank, cluster in enumerate(found):
        columns, is_found = cluster.columns, cluster.adjusted < options.alpha
        runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
        spans[COUNTED if is_found else QUIET] += [(run[0] - 0.5, len(run)) for run in runs]
        if is_found and rank < MOST_LABELLED:
            place = max(runs, key=len).mean(), 0.98 - 0.08 * (rank % 2)
            text = f"p = {shown_p(cluster.adjusted, options.alpha)}"
            ax.text(*place, text, transform=ax.get_xaxis_transform(), ha="center", va="top")
    for colour, own in spans.items():
        ax.broken_barh(own, (0, 1), transform=ax.get_xaxis_transform(), facecolor=colour, alpha=0.3)
    heading = f"Orange: significant at the {percent(options.alpha)} level, by TFCE"
    if isinstance(signal, ClusterMass):
        for sign in {"greater": [1], "less": [-1]}.get(signal.side, [1, -1]):
            ax.plot(centre + sign * signal.threshold, color="#777777", linestyle="--", linewidth=1)
        heading = (
            f"Shaded: clusters past the threshold of {shown(signal.threshold, 3)}; "
            f"orange if p is below {options.alpha:g}"
        )
    heading = f"{literal(trace.name)}\n{heading}" if trace.name else heading
    ax.set_title(heading, loc="left", fontsize="medium")
    ax.margins(y=0.25)
    ax.set(xlim=(-0.5, len(names) - 0.5), xlabel="Column")
    ax.set_ylabel(literal(outcome.story.measured, 30))
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda at, _: literal(names[int(at)], 12) if 0 <= at < len(names) else "")
    )
    tidy_up(ax)
    return ax


def power_curves(table: pd.DataFrame, effect: str, ax: Axes | None) -> Axes:
    """Against n; but against the effect where more of those were tried."""
    ax = ax or plt.subplots(figsize=(6.8, 4), layout="constrained")[1]
    across, each = (
        ("effect", "n") if table.effect.nunique() > table.n.nunique() else ("n", "effect")
    )
    curves = table.groupby(["term", each] if "term" in table else [each], sort=False)
    for (key, own), colour, marker in zip(curves, cycle(_COLOURS), cycle(_MARKERS)):
        own, label = own.sort_values(across), ": ".join([*key[:-1], f"{each} = {key[-1]:,g}"])
        errors = 2 * own.standard_error
        ax.errorbar(
            own[across], own.power, errors, color=colour, marker=marker, label=literal(label)
        )
    ax.axhline(0.8, color=QUIET, linewidth=1, linestyle="--", zorder=0)
    name = "Rows in all" if across == "n" else f"Effect: {effect}"
    ax.set(xlabel=literal(name), ylabel="Power", ylim=(0, 1.03))
    ax.set_title("Dashed: 80% power. Bars: two standard errors.", loc="left", fontsize="medium")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=across == "n"))
    ax.legend(frameon=False)
    tidy_up(ax)
    return ax
