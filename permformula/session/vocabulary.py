"""How a Python function becomes a word of the language.

The function's signature is the word's: R's `na.rm` is `na_rm`, and the annotation of each
parameter says what it takes. `site` is where the call stands. `Expr` is left unevaluated.
`Dots` and `Values` collect the other arguments, with their names and in the order written.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula.errors import FormulaError, suggestion
from permformula.language.parser import AGAIN
from permformula.language.syntax import Call, Expr, Name, as_call
from permformula.records import cached_property, record
from permformula.session import coercion
from permformula.session.values import Formula, Frame, Known, Vector, as_value

if TYPE_CHECKING:
    from permformula.session.interpreter import Interpreter
    from permformula.session.names import Names

Dots = list[tuple[str, Expr]]
Values = list[tuple[str, Any]]
Count = int  # 0 or more, and within the limit on a vector's length

OPERATORS = ("+", "-", "*", "/", "^", "%%", "==", "!=", "<", "<=", ">", ">=", "&", "|", "[", "[[")
_TAKES: dict[str, Callable[[Any], Any]] = {
    "Any": lambda value: value, "Vector": coercion.as_vector, "Frame": coercion.as_frame,
    "RList": coercion.as_rlist, "Formula": coercion.as_formula, "Array": coercion.as_numbers,
    "float": coercion.as_number, "int": coercion.as_whole, "Count": coercion.as_count,
    "bool": coercion.as_flag, "str": coercion.as_string, "list[str]": coercion.as_strings,
}  # fmt: skip


@record
class Site:
    """One call, and what it can see."""

    call: Call
    names: Names
    interpreter: Interpreter

    @property
    def word(self) -> str:
        return self.call.function

    @property
    def rng(self) -> np.random.Generator:
        return self.interpreter.rng

    def value(self, expr: Expr, table: Frame | None = None) -> Any:
        return self.interpreter.value(expr, self.names.within(table))

    def formula_or_value(self, expr: Expr) -> Any:
        """Here a `~` is never the short form, whatever stands before it."""
        tilde = as_call(expr, "~")
        return Formula(tilde, self.names) if tilde else self.value(expr)

    def known(self, value: Any, written: str = "x") -> Known:
        return Known(self.call.span, as_value(value), written)

    def apply(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Call a function of the script, or the word of this name, with values."""
        if isinstance(function, str):
            function = WORDS[function]
        elif isinstance(function, Vector):
            name = Name(self.call.span, function.strings[0])
            if name.name in OPERATORS and len(args) == 2:
                return self.value(self.call.call(name.name, *map(self.known, args)))
            function = self.interpreter.function(name, self.names)
        given = {name: self.known(value) for name, value in keywords.items()}
        call = self.call.call(getattr(function, "name", "f"), *map(self.known, args), **given)
        return self.interpreter.apply(function, call, self.names)


@record
class Word:
    name: str
    run: Callable[..., Any]
    quiet: bool = False  # R does not print what it returns
    ignored: tuple[str, ...] = ()  # arguments that change only how R lays things out

    @cached_property
    def parameters(self) -> dict[str, tuple[str, str, bool]]:
        """By R's name: Python's name, the annotation, and whether it is required."""
        return {
            p.name.rstrip("_").replace("_", "."): (
                p.name,
                p.annotation.removesuffix(" | None"),
                p.default is p.empty,
            )
            for p in inspect.signature(self.run).parameters.values()
        }

    @cached_property
    def spelled(self) -> list[str]:
        """The names to match arguments with."""
        kinds = {name: kind for name, (_, kind, _) in self.parameters.items() if kind != "Site"}
        return ["..." if kind in ("Dots", "Values") else name for name, kind in kinds.items()]

    def __call__(self, site: Site) -> Any:
        bound, rest = matched(site.call, self.spelled, self.ignored, dotted=True)
        given: dict[str, Any] = {}
        for name, (own, kind, required) in self.parameters.items():
            if kind in ("Site", "Dots"):
                given[own] = site if kind == "Site" else rest
            elif kind == "Values":
                given[own] = [(key, site.value(expr)) for key, expr in rest]
            elif name not in bound:
                if required:
                    raise site.call.error(f"{self.name}() lacks its argument {name}.")
            elif kind == "Expr":
                given[own] = bound[name]
            elif (value := site.value(bound[name])) is not None or required:
                try:
                    given[own] = _TAKES[kind](value)
                except FormulaError as error:
                    cause = error.cause.replace("This", f"In {self.name}(), {name}", 1)
                    raise bound[name].error(cause, error.fix) from None
        return as_value(self.run(**given))


WORDS: dict[str, Word] = {}


def word(names: str, *, quiet: bool = False, ignored: str = "") -> Any:
    def register(run: Callable[..., Any]) -> Callable[..., Any]:
        WORDS.update({n: Word(n, run, quiet, tuple(ignored.split())) for n in names.split()})
        return run

    return register


def in_order(call: Call) -> Dots:
    """The arguments as they were written, named or not."""
    items = [("", arg) for arg in call.args]
    items += [(name.partition(AGAIN)[0], arg) for name, arg in call.keywords.items()]
    if call.args and call.keywords:
        items.sort(key=lambda item: item[1].span.start)
        unnamed = iter(call.args)  # these keep their order, wherever a pipe brought them from
        items = [(name, arg if name else next(unnamed)) for name, arg in items]
    return items


def matched(
    call: Call, parameters: Sequence[str], ignored: Sequence[str] = (), dotted: bool = False
) -> tuple[dict[str, Expr], Dots]:
    """R's rule: whole names, then the starts of names, then positions. The rest go to `...`."""
    has_dots = "..." in parameters
    leading = parameters[: parameters.index("...")] if has_dots else parameters
    bound, rest = dict[str, Expr](), Dots()
    spelled = {name: name.replace("_", ".") if dotted else name for name in call.keywords}
    items = in_order(call)
    for name, expr in items:
        if name and spelled[name] in parameters:
            bound[spelled[name]] = expr
    for name, expr in items:
        if name and (spelled[name] in parameters or name in ignored):
            continue
        starts = [p for p in leading if name and p.startswith(spelled[name]) and p not in bound]
        if len(starts) == 1 and not (has_dots and dotted):
            bound[starts[0]] = expr
        elif name and not has_dots:
            fix = suggestion(name, parameters, "arguments") or "Remove it."
            raise expr.error(f"{call.function}() has no argument called {name}.", fix)
        else:
            rest.append((name, expr))
    free, others = [p for p in leading if p not in bound], Dots()
    for name, expr in rest:
        if not name and free:
            bound[free.pop(0)] = expr
        elif has_dots:
            others.append((name, expr))
        else:
            raise expr.error(f"{call.function}() has no place for this argument.", "Remove it.")
    return bound, others
