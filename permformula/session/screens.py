"""Where a session's output goes: the terminal, a notebook, or a page."""

from __future__ import annotations

import sys
from typing import Any

MOST_OPEN = 10  # figures that pyplot is left holding


class Screen:
    """The terminal, or the notebook that Python runs in.

    A plot waits until something else is shown, because the next line may still add to it.
    """

    def __init__(self) -> None:
        self.last_plot: Any = None
        self.is_waiting = False
        self.figures: list[Any] = []

    def text(self, text: str) -> None:
        self.flush()
        self.write("".join(c if c.isprintable() or c in "\n\t" else " " for c in text))

    def result(self, result: Any) -> None:
        self.flush()
        if shell_display := _display():
            shell_display(result)
        else:
            self.write(f"{result}\n")

    def plot(self, plot: Any, replaces: bool = False) -> None:
        if not replaces:
            self.flush()
        self.last_plot, self.is_waiting = plot, True

    def flush(self) -> None:
        if self.is_waiting:
            self.is_waiting = False
            self.draw(self.last_plot)

    def write(self, text: str) -> None:
        print(text, end="")

    def draw(self, plot: Any) -> None:
        if shell_display := _display():
            sys.stdout.flush()
            shell_display({"image/png": plot._repr_png_(), "text/plain": repr(plot)}, raw=True)
        else:
            self.figures.append(plot.figure(show=True))
            if len(self.figures) > MOST_OPEN:
                sys.modules["matplotlib.pyplot"].close(self.figures.pop(0))


def _display() -> Any:
    """IPython's `display`, in a notebook."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    return ipython.display.display
