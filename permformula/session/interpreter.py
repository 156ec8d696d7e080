"""Evaluating statements: names, control flow and calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula import limits
from permformula.data.scope import label_hint
from permformula.errors import FormulaError, suggestion
from permformula.language.syntax import Call, Expr, Literal, Name, is_left_out
from permformula.session import arithmetic, indexing, planner, repeats, short_form
from permformula.session.coercion import as_flag, as_rlist, as_vector
from permformula.session.exchange import Foreign, call_python
from permformula.session.names import ABSENT, Columns, Names
from permformula.session.values import NA, Closure, Formula, Known, RList, Vector, size_of, vector
from permformula.session.vocabulary import OPERATORS, WORDS, Site, Word, matched

if TYPE_CHECKING:
    from permformula.session.libraries import Libraries
    from permformula.session.screens import Screen

_PACKAGE = re.compile(r"[\w.]+::")
FUNCTION_TYPES = (Closure, Word, Foreign)
# What NumPy, SciPy and pandas raise for arguments that they cannot use.
_UNUSABLE = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError)


class Jump(Exception):
    """`return`, `break` or `next`, on its way out."""

    def __init__(self, expr: Expr, word: str, value: Any = None) -> None:
        self.expr, self.word, self.value = expr, word, value


class Interpreter:
    def __init__(
        self, top: Names, libraries: Libraries, screen: Screen, rng: np.random.Generator
    ) -> None:
        self.top, self.libraries, self.screen = top, libraries, screen
        self.stream = rng
        self.draws = 0  # how often the stream was asked for: tells whether an expression is random
        # To find the observed value, draws give back the data, and leave their kinds here.
        self.held_still: set[str] | None = None
        self.is_visible, self.depth, self.digits = True, 0, 7
        self.hides_next = False  # a word asks that its value not be printed
        self.reads_files, self.folder = True, Path()
        self.options: dict[str, Any] = {}  # for the planner: workers and progress

    @property
    def rng(self) -> np.random.Generator:
        self.draws += 1
        return self.stream

    def value(self, expr: Expr, names: Names) -> Any:
        self.is_visible = True
        if isinstance(expr, Literal):
            return _literal(expr)
        if isinstance(expr, Known):
            return expr.value
        try:
            if isinstance(expr, Name):
                return self._named(expr, names)
            assert isinstance(expr, Call)
            if form := _FORMS.get(expr.function):
                return form(self, expr, names)
            if not expr.is_operator or (
                expr.function.startswith("%") and expr.function in self.top.own
            ):
                function = self.function(Name(expr.span, expr.function), names)
                return self.apply(function, expr, names)
            value = self._operator(Site(expr, names, self))
        except FormulaError as error:
            if error.span is None:
                raise expr.error(error.cause, error.fix) from error.__cause__
            raise
        except _UNUSABLE as error:
            raise expr.error(f"This cannot be worked out with these values: {error}") from None
        self.is_visible = True
        return value

    def _operator(self, site: Site) -> Any:
        call = site.call
        if call.function in ("[", "[[", "$"):
            return indexing.part(site, self.value(call.args[0], site.names))
        if repeats.is_repeated(call):
            return repeats.repeated(site)
        if short_form.is_short_form(site):
            return short_form.analysed(site)
        if call.function == "~":
            return Formula(call, site.names)
        return arithmetic.operated(site, [self.value(arg, site.names) for arg in call.args])

    def _named(self, expr: Name, names: Names) -> Any:
        if expr.name in ("break", "next"):
            raise Jump(expr, expr.name)
        if (value := names.find(expr.name)) is not ABSENT:
            return value
        if expr.name in OPERATORS:  # as in sapply(x, `[`, 1)
            return vector(expr.name)
        if expr.name in WORDS:
            return WORDS[expr.name]
        if (table := self.libraries.table(expr)) is not None:
            return table
        near = [name for own in names.outwards() for name in own.listed()]
        fix = self.libraries.hint(expr.name) or _nearest(expr.name, near)
        if isinstance(names, Columns):
            columns = names.table.columns
            fix = label_hint(expr.name, columns, columns.__getitem__) or fix
            fix = fix or suggestion(expr.name, columns, "columns")
            raise expr.error(f"There is no column or value called {expr.text}.", fix)
        raise expr.error(f"There is nothing called {expr.text}.", fix)

    def function(self, expr: Name, names: Names) -> Any:
        """As in R, a name that holds data does not hide a function."""
        if expr.name in WORDS and _PACKAGE.match(expr.span.source, expr.span.start):
            return WORDS[expr.name]
        for own in names.outwards():
            if isinstance(own, Columns) and not own.own:
                continue  # a column is no function, so it need not be read
            if isinstance(found := own.here(expr.name), FUNCTION_TYPES):
                return found
        if expr.name in WORDS:
            return WORDS[expr.name]
        if expr.name in _BARRED:
            cause = f"{expr.name}() is not available: a script cannot {_BARRED[expr.name]}."
            raise expr.error(cause)
        known = [
            n for own in names.outwards() for n, v in own.own.items() if isinstance(v, Closure)
        ]
        fix = _nearest(expr.name, [*known, *WORDS]) or "The mosaic page lists those that there are."
        raise expr.error(f"There is no function called {expr.name}.", fix)

    def is_own(self, function: str, names: Names) -> bool:
        """Whether the script or its user has defined a function of this name."""
        return any(isinstance(own.here(function), Closure | Foreign) for own in names.outwards())

    def apply(self, function: Any, call: Call, names: Names) -> Any:
        if "..." in call.names:
            call = _with_dots(call, names)
        if isinstance(function, Word):
            if call.function != function.name:
                call = replace(call, function=function.name)
            value = function(Site(call, names, self))
            self.is_visible = not (function.quiet or self.hides_next or value is None)
            self.hides_next = False
            return value
        if isinstance(function, Foreign):
            keywords = {name: self.value(arg, names) for name, arg in call.keywords.items()}
            return call_python(function, [self.value(arg, names) for arg in call.args], keywords)
        if not isinstance(function, Closure):
            raise call.error("A function is needed here.", "Write function(x) ..., or a name.")
        return self._entered(function, call, names)

    def _entered(self, function: Closure, call: Call, names: Names) -> Any:
        if self.depth >= limits.CALL_DEPTH:
            cause = (
                f"Functions call one another too deeply; the limit is {limits.CALL_DEPTH} calls."
            )
            raise call.error(cause, "Does a function call itself without end?")
        defaults = function.definition.keywords
        bound, rest = matched(call, list(defaults))
        own = Names(function.names, {name: self.value(e, names) for name, e in bound.items()})
        if "..." in defaults:
            dots = tuple(self.value(expr, names) for _, expr in rest)
            own.own["..."] = RList(dots, tuple(name for name, _ in rest))
        self.depth += 1
        try:
            waiting = [n for n, e in defaults.items() if n not in bound and not is_left_out(e)]
            for name in sorted(waiting, key=lambda n: bool(set(defaults[n].names) & set(waiting))):
                own.own[name] = self.value(defaults[name], own)
            return self.value(function.definition.args[0], own)
        except Jump as jump:
            if jump.word != "return":
                raise
            return jump.value
        finally:
            self.depth -= 1

    def _block(self, call: Call, names: Names) -> Any:
        value = None
        for statement in call.args:
            value = self.value(statement, names)
        self.is_visible = bool(call.args) and (self.is_visible or call.function == "(")
        return value

    def _assignment(self, call: Call, names: Names) -> Any:
        value = self.value(call.args[1], names)
        self._assign(call.args[0], value, names, call.function == "<<-")
        self.is_visible = False
        return value

    def _assign(self, target: Expr, value: Any, names: Names, is_outer: bool) -> None:
        """`names(x)[2] <- v` changes `names(x)`, which changes `x`."""
        if isinstance(target, Call) and target.args:
            is_index = target.function in ("[", "[[", "$")
            setter = WORDS.get(f"{target.function}<-")
            if not is_index and not setter:
                raise target.error("This cannot be assigned to.", "Write a name before the <-.")
            site, whole = Site(target, names, self), self.value(target.args[0], names)
            if is_index:
                changed = indexing.with_part(site, whole, value)
            else:
                changed = site.apply(setter, whole, value)
            return self._assign(target.args[0], changed, names, is_outer)
        name = target.name if isinstance(target, Name) else getattr(target, "value", None)
        if not isinstance(name, str):
            raise target.error("This cannot be assigned to.", "Write a name before the <-.")
        if is_outer:
            names = next(
                (own for own in names.outwards() if own is not names and name in own.own), self.top
            )
        names.own[name] = value
        return None

    def _holds(self, condition: Expr, names: Names) -> bool:
        value = self.value(condition, names)
        try:
            return as_flag(value)
        except FormulaError as error:
            fix = "For a choice in each row, write ifelse()." if size_of(value) > 1 else ""
            raise condition.error(error.cause.replace("This", "A condition"), fix) from None

    def _choice(self, call: Call, names: Names) -> Any:
        branch = 1 if self._holds(call.args[0], names) else 2
        self.is_visible = False
        return self.value(call.args[branch], names) if branch < len(call.args) else None

    def _short_circuit(self, call: Call, names: Names) -> Any:
        left = as_vector(self.value(call.args[0], names))
        if len(left) == 1 and left.column.values[0] == (call.function == "||"):
            return left
        site = Site(replace(call, function=call.function[0]), names, self)
        if len(both := arithmetic.operated(site, [left, self.value(call.args[1], names)])) != 1:
            raise call.error(f"{call.function} joins two lone values.", f"Write {site.word}.")
        return both

    def _loop(self, call: Call, names: Names) -> None:
        rounds: Iterable[int] = count()
        if call.function == "for":
            over = self.value(call.args[1], names)
            over = over if isinstance(over, Vector) else as_rlist(over)
            repeats.check_rounds(len(over))
            rounds = range(len(over))
        for i in rounds:
            repeats.check_rounds(i)
            if call.function == "for":
                item = over.items[i] if isinstance(over, RList) else over.element(i)
                names.own[call.args[0].label] = item
            elif call.function == "while" and not self._holds(call.args[0], names):
                break
            try:
                self.value(call.args[-1], names)
            except Jump as jump:
                if jump.word == "return":
                    raise
                if jump.word == "break":
                    break
        self.is_visible = False

    def _return(self, call: Call, names: Names) -> None:
        raise Jump(call, "return", self.value(call.args[0], names) if call.args else None)

    def _with_dot(self, call: Call, names: Names) -> Any:
        piped, body, mark = call.args
        return self.value(body, Names(names, {mark.label: self.value(piped, names)}))


_FORMS: dict[str, Callable[[Interpreter, Call, Names], Any]] = {
    **dict.fromkeys(("{", "("), Interpreter._block),
    **dict.fromkeys(("<-", "<<-"), Interpreter._assignment),
    **dict.fromkeys(("for", "while", "repeat"), Interpreter._loop),
    **dict.fromkeys(("&&", "||"), Interpreter._short_circuit),
    "if": Interpreter._choice,
    "return": Interpreter._return,
    "function": lambda _, call, names: Closure(call, names),
    ".with_dot": Interpreter._with_dot,
}
_BARRED = {
    **dict.fromkeys(("system", "system2", "shell", "install.packages"), "start a program"),
    **dict.fromkeys(("eval", "parse", "source"), "run other code"),
    **dict.fromkeys(
        ("write.csv", "write_csv", "write.table", "writeLines", "save", "saveRDS", "sink", "ggsave",
         "pdf", "png", "download.file", "unlink", "file.remove"),
        "write a file",
    ),
}  # fmt: skip


@lru_cache(maxsize=256)
def _literal(expr: Literal) -> Vector:
    """Made once, however often a loop comes to it."""
    if expr.whole is not None:
        return Vector(planner.column_of(expr, {}))
    return Vector(NA) if expr.value is None else vector(expr.value)


def _nearest(name: str, choices: list[str]) -> str:
    fix = suggestion(name, (choice for choice in choices if not choice.startswith((".", "_"))), "")
    return fix if fix.startswith("Did") else ""


def _with_dots(call: Call, names: Names) -> Call:
    """`f(x, ...)`, with what the dots stand for."""
    args = list[Expr]()
    keywords = dict(call.keywords)
    dots = names.find("...")
    for arg in call.args:
        if not (isinstance(arg, Name) and arg.name == "..." and isinstance(dots, RList)):
            args.append(arg)
            continue
        for name, item in dots.pairs:
            if name:
                keywords[name] = Known(arg.span, item)
            else:
                args.append(Known(arg.span, item))
    return Call(call.span, call.function, tuple(args), keywords)
