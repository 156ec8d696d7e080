"""Running a script, statement by statement."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from permformula import limits
from permformula.errors import FormulaError, Span
from permformula.language.parser import parse_script
from permformula.language.syntax import Expr
from permformula.session import planner, words
from permformula.session.exchange import from_python, table_from_python, to_python
from permformula.session.interpreter import Interpreter, Jump
from permformula.session.libraries import Libraries
from permformula.session.names import ABSENT, Columns, FromPython, Names
from permformula.session.pipes import without_pipes
from permformula.session.printing import show
from permformula.session.screens import Screen

_STACK = 40 * limits.CALL_DEPTH  # Python's frames, for calls that deep


class Session:
    """Runs scripts in the language of the mosaic courses. Names last from one run to the next.

    Parameters
    ----------
    env
        Tables, values and functions that a script may name.
    rng
        Whatever `numpy.random.default_rng` takes. `set.seed()` in a script replaces it.
    data
        A table whose columns can be named on their own, as after R's `attach()`.
    workers, progress
        As for `permformula.run`.
    """

    def __init__(
        self,
        env: Mapping[str, Any] | None = None,
        *,
        rng: Any = None,
        data: Any = None,
        workers: int | Executor | None = None,
        progress: bool | None = None,
    ) -> None:
        stream = np.random.default_rng(planner.checked_seed(rng, env))
        outer = Names(None, dict(words.CONSTANTS))
        if data is not None:
            outer = Columns(outer, table_from_python(data))
        self._outside = FromPython(outer, {} if env is None else env)
        self._interpreter = Interpreter(Names(self._outside), Libraries(), Screen(), stream)
        self._interpreter.options = {"workers": workers, "progress": progress}

    def run(self, script: str) -> Any:
        """Show each statement that R would print, draw each plot, and return the last value.

        Raises
        ------
        FormulaError
            With the line at fault. What ran before it is kept.
        """
        if not isinstance(script, str):
            raise FormulaError(f"A script must be text, not a {type(script).__name__}.")
        interpreter, value, statement = self._interpreter, None, None
        self._outside.own.clear()  # Python may have changed its values since
        try:
            with room_to_run():
                try:
                    for statement in _statements(script):
                        value = evaluated(interpreter, statement)
                        if interpreter.is_visible:
                            show(value, interpreter)
                finally:
                    interpreter.screen.flush()
                return to_python(value)
        except FormulaError as error:
            raise _with_line(error, script, statement) from error.__cause__

    def __getitem__(self, name: str) -> Any:
        if (value := self._interpreter.top.find(name)) is ABSENT:
            raise KeyError(name)
        return to_python(value)

    def __setitem__(self, name: str, value: Any) -> None:
        self._interpreter.top.own[name] = from_python(value)

    def __contains__(self, name: str) -> bool:
        return name in self._interpreter.top.own or name in self._outside.env

    def __iter__(self) -> Iterator[str]:
        """The names that scripts have assigned."""
        return iter(self._interpreter.top.own)


@lru_cache(maxsize=64)
def _statements(script: str) -> list[Expr]:
    return [without_pipes(statement) for statement in parse_script(script)]


def evaluated(interpreter: Interpreter, statement: Expr) -> Any:
    try:
        return interpreter.value(statement, interpreter.top)
    except Jump as jump:
        place = "a function" if jump.word == "return" else "a loop"
        raise jump.expr.error(f"{jump.word} belongs inside {place}.") from None


@contextmanager
def room_to_run() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _STACK))
    try:
        with np.errstate(all="ignore"):
            yield
    except RecursionError:
        raise FormulaError("Calls or lists are nested past the limit of the stack.") from None
    finally:
        sys.setrecursionlimit(before)


def _with_line(error: FormulaError, script: str, statement: Expr | None) -> FormulaError:
    """The same error, quoting only the line at fault."""
    span = error.span or (statement and statement.span)
    if not span:
        return error
    # A function may have been defined by an earlier script.
    at = statement.span.start if statement and span.source != script else span.start
    first = span.source.rfind("\n", 0, span.start) + 1
    line = span.source[first:].split("\n", 1)[0]
    quoted = Span(line, span.start - first, min(span.end - first, len(line) + 1))
    number = script.count("\n", 0, at) + 1
    return FormulaError(f"Line {number}: {error.cause}", error.fix, quoted)
