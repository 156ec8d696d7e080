"""The error that every problem with a formula or its data raises."""

import difflib
import traceback
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

QUOTED_WIDTH = 76


def printable(text: str) -> str:
    """A label must not start a new line or send codes to the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class Span(NamedTuple):
    """A stretch of a formula."""

    source: str
    start: int
    end: int

    def underlined(self) -> str:
        line = printable(self.source)
        first = max(0, min(self.start - QUOTED_WIDTH // 2, len(line) - QUOTED_WIDTH))
        last = first + QUOTED_WIDTH
        before, after = "... " * (first > 0), " ..." * (last < len(line))
        indent = " " * (len(before) + self.start - first)
        marks = "^" * max(1, min(self.end, last) - self.start)
        return f"    {before}{line[first:last]}{after}\n    {indent}{marks}"


class FormulaError(ValueError):
    """A problem with a formula, or with how it fits the data: the cause, the place and the fix."""

    def __init__(self, cause: str, fix: str = "", span: Span | None = None) -> None:
        super().__init__(cause, fix, span)
        self.cause, self.fix, self.span = cause, fix, span

    def __str__(self) -> str:
        place = self.span.underlined() if self.span else ""
        return "\n".join(
            part for part in (printable(self.cause), place, printable(self.fix)) if part
        )

    def _render_traceback_(self) -> list[str]:
        """In a notebook, the message is the whole story, unless a user's function failed."""
        if self.__cause__:
            return "".join(traceback.format_exception(self)).splitlines()
        return f"FormulaError: {self}".splitlines()


class TooLittleError(FormulaError):
    """Too little data for one analysis. Among several, it spoils only that one."""


def listing(items: Iterable[object], joint: str = "and", most: int = 12) -> str:
    """Items as in a sentence: `a, b and c`."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def big(count: int | Decimal) -> str:
    if count < 10_000:
        return str(count)
    return f"{count:,}" if count < 10**15 else f"about {Decimal(count):.3g}".replace("e+", "e")


def suggestion(word: str, choices: Iterable[str], kind: str) -> str:
    """The nearest spelling, or else all the choices."""
    choices = list(choices)
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold()[:200], folded, n=1, cutoff=0.65)
    if nearest:
        return f"Did you mean {folded[nearest[0]]}?"
    return f"The {kind} are {listing(choices, most=30)}." if choices else ""
