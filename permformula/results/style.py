"""The look that all plots share. The colours are Okabe and Ito's, safe for colour-blind readers."""

import textwrap

from matplotlib.axes import Axes

from permformula.errors import printable

QUIET, COUNTED, INSIDE = "#BBBBBB", "#D55E00", "#56B4E9"
ESTIMATE = "#0072B2"


def literal(text: str, width: int = 70) -> str:
    """Between dollar signs, matplotlib would read a label as mathematics."""
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" ...").replace(
        "$", r"\$"
    )


def tidy_up(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
