"""Which plot a result gets."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from permformula.errors import suggestion
from permformula.plan.signals import is_along_signal
from permformula.results.curves import signal_plot
from permformula.results.estimation import estimation
from permformula.results.forest import forest
from permformula.results.histogram import Look, histogram
from permformula.results.outcome import Outcome
from permformula.results.style import literal

MOST_PANELS = 6
KINDS = ("auto", "histogram", "dots", "forest", "estimation")


def plot(outcome: Outcome, ax: Axes | None, term: str | None, look: Look) -> Any:
    kind = look.kind
    if kind not in KINDS:
        raise ValueError(
            f"There is no kind of plot called {kind!r}. {suggestion(kind, KINDS, 'kinds')}"
        )
    if kind == "auto" and is_along_signal(outcome.question) and term not in outcome.terms:
        return signal_plot(outcome, ax, term)
    if term is not None and term not in outcome.terms:
        raise ValueError(f"There is no term {term!r}. {suggestion(term, outcome.terms, 'terms')}")
    defined = np.flatnonzero(~np.isnan(outcome.columns["statistic"])).tolist()
    rows = [row for row in defined if term in (None, outcome.terms[row])]
    if not rows:
        raise ValueError(f"The statistic of {term} is undefined, so there is nothing to draw.")
    if kind == "estimation":
        return estimation(outcome, rows, ax)
    if kind == "forest" or len(rows) > (MOST_PANELS if ax is None else 1):
        return forest(outcome, rows, ax)
    if len(rows) == 1:
        return histogram(
            outcome, rows[0], ax or plt.subplots(figsize=(6.8, 4), layout="constrained")[1], look
        )
    across = 2 if len(rows) in (2, 4) else 3
    down = -(-len(rows) // across)
    figure = plt.figure(figsize=(4.3 * across, 3.2 * down), layout="constrained")
    figure.supxlabel(literal(outcome.story.measured, 40 * across), fontsize="medium")
    panels = [
        histogram(outcome, row, figure.add_subplot(down, across, i + 1), look)
        for i, row in enumerate(rows)
    ]
    for panel in panels:
        panel.set_xlabel("")
    return np.array(panels)
