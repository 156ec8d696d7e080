"""The distribution, built one resample at a time: each table beside the dot that it adds."""

from __future__ import annotations

import re
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from matplotlib.ticker import MaxNLocator

from permformula.results.bins import bars
from permformula.results.explanation import noun
from permformula.results.gallery import draw_table
from permformula.results.numbers import shown
from permformula.results.outcome import Outcome
from permformula.results.style import COUNTED, ESTIMATE, literal, tidy_up

MOST_FRAMES = 200
_BUTTONS = {
    "minus": "slower", "plus": "faster", "fast-backward": "first", "step-backward": "back",
    "play fa-flip-horizontal": "reverse", "pause": "pause", "play": "play", "step-forward": "next",
    "fast-forward": "last",
}  # fmt: skip


class Animation(FuncAnimation):
    def _repr_html_(self) -> str:
        """matplotlib's player, with words on its buttons so that it fetches no font."""
        page = re.sub(r"<link [^>]*>", "", self.to_jshtml(default_mode="once"))
        return re.sub(
            r'<i\s+class="fa fa-([^"]*)"></i>', lambda icon: _BUTTONS.get(icon[1], ""), page
        )


def animation(outcome: Outcome, sample: Callable[[int], pd.DataFrame], count: int) -> Animation:
    if not 1 <= count <= MOST_FRAMES:
        raise ValueError(f"An animation shows from 1 to {MOST_FRAMES} resamples, not {count}.")
    part, observed = outcome.live[0], outcome.trials[0].observed[0]
    count, name = min(count, outcome.source(part)[1]), noun(outcome.question).capitalize()
    values = np.array([outcome.value(part, i)[0] for i in range(count)])
    if not (known := np.isfinite(values)).any():
        raise ValueError("The statistic is undefined in these resamples.")
    found = bars(values[known], np.ones(known.sum()), np.nan, np.nan, 20)
    slots = np.where(known, np.searchsorted(found.lowest, values, "right") - 1, -1)
    heights = [np.sum(slots[: i + 1] == slot) for i, slot in enumerate(slots)]
    dots = np.column_stack([np.where(known, found.middles[slots], np.nan), heights])

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), dpi=80, width_ratios=(2, 3))
    figure.subplots_adjust(0.09, 0.2, 0.98, 0.9, 0.25)
    plt.close(figure)  # or a notebook would also show it standing still
    stack = right.scatter(*dots.T, min(9, 170 / max(*heights, 10)) ** 2, linewidths=0)
    right.axvline(observed, color=plt.rcParams["text.color"], linewidth=1.4)
    right.set(
        xlabel=literal(outcome.story.measured, 60), ylabel=name, ylim=(0, max(*heights, 9) + 1)
    )
    right.set_title(
        f"The line is at the data's {shown(observed, 3)}", loc="left", fontsize="medium"
    )
    right.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    tidy_up(right)
    data = outcome.table(part, lambda sampler: sampler.observed())
    draw_table(left, outcome, data, ESTIMATE)
    ends = left.get_xlim(), left.get_ylim()

    def frame(i: int) -> list[plt.Artist]:
        left.clear()
        draw_table(left, outcome, sample(i - 1) if i else data, COUNTED if i else ESTIMATE)
        if i:
            title = f"{name[:-1]} {i}: {shown(values[i - 1], 3)}"
        else:
            title = f"The data: {shown(observed, 3)}"
        left.set_title(title, loc="left", fontsize="medium")
        across, up = (literal(expr.label, 30) if expr else "" for expr in outcome.story.picture)
        left.set(xlim=ends[0], ylim=ends[1], xlabel=across, ylabel=up)
        stack.set_offsets(dots[:i])
        stack.set_color([*["#999999"] * (i - 1), COUNTED])
        return []

    return Animation(figure, frame, count + 1, interval=500)
