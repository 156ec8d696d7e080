"""The syntax tree. As in R, operators and brackets are calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import field, replace

from permformula.errors import FormulaError, Span, TooLittleError
from permformula.records import cached_property, record

# Calls that mark randomness, or that the course form adds; labels leave them out.
UNSPOKEN = frozenset(
    {"shuffle", "resample", "sample", ".success", ".first", ".tally", ".table", ".true_first"}
)
_SPOKEN_AS = {".gap": "diff"}
KEYWORDS = frozenset({"if", "for", "while", "repeat", "function"})
_TIGHT = frozenset({"^", ":", "/", "$"})
_IN_COLUMNS = frozenset({
    "(", "[", "$", "~", "+", "-", "*", "/", "^", ":", "%%", "%/%", "%in%", "!", "&", "|",
    "==", "!=", "<", "<=", ">", ">=",
})  # fmt: skip


@record
class Expr:
    span: Span

    def error(self, cause: str, fix: str = "") -> FormulaError:
        return FormulaError(cause, fix, self.span)

    def too_little(self, cause: str, fix: str = "") -> TooLittleError:
        return TooLittleError(cause, fix, self.span)

    @cached_property
    def text(self) -> str:
        """The expression as R prints it, which is how coefficients and rows are named."""
        return self.spelled(UNSPOKEN)

    @cached_property
    def key(self) -> str:
        """Equal for expressions that are the same but for spacing."""
        return self.spelled(frozenset())

    @cached_property
    def label(self) -> str:
        """The expression as a sentence or a row label names it."""
        inner = unbracketed(self)
        return inner.name if isinstance(inner, Name) else inner.text

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(e.name for e in self.walk() if isinstance(e, Name)))

    @cached_property
    def functions(self) -> frozenset[str]:
        return frozenset(e.function for e in self.walk() if isinstance(e, Call))

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    def walk(self) -> Iterator[Expr]:
        yield self
        for child in self.children:
            yield from child.walk()

    def spelled(self, hidden: frozenset[str]) -> str:
        raise NotImplementedError

    def call(self, function: str, /, *args: Expr, **keywords: Expr) -> Call:
        """A call that stands at the same place in the formula."""
        return Call(self.span, function, args, keywords)


@record
class Name(Expr):
    name: str

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.name and quoted(self.name)


@record
class Literal(Expr):
    value: float | str | bool | None
    whole: int | None = None  # the number itself, where the float may have rounded it

    def spelled(self, hidden: frozenset[str]) -> str:
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return '"' + self.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        if self.whole is not None:
            return str(self.whole)
        return "NA" if self.value is None else f"{self.value:.15g}"


@record
class Call(Expr):
    function: str
    args: tuple[Expr, ...]
    keywords: dict[str, Expr] = field(default_factory=dict)

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.args, *self.keywords.values())

    @cached_property
    def is_operator(self) -> bool:
        return not re.match(r"[\w.]", self.function)

    def mapped(self, change: Callable[[Expr], Expr]) -> Call:
        keywords = {name: change(value) for name, value in self.keywords.items()}
        return replace(self, args=tuple(map(change, self.args)), keywords=keywords)

    def changed_to(self, args: tuple[Expr, ...], keywords: dict[str, Expr]) -> Call:
        """Itself, with all that it has worked out, if these are its own."""
        is_same = args == self.args and keywords == self.keywords
        return self if is_same else replace(self, args=args, keywords=keywords)

    def spelled(self, hidden: frozenset[str]) -> str:
        args = [arg.spelled(hidden) for arg in self.args]
        if self.function in hidden and args:
            return args[0]
        if self.function == "(":
            return f"({args[0]})"
        if self.function in ("[", "[["):
            return f"{args[0]}{self.function}{', '.join(args[1:])}{']' * len(self.function)}"
        if self.function == "{":
            return "{ " + "; ".join(args) + " }"
        if self.function == "$":
            return f"{args[0]}${self.args[1].text[1:-1]}"
        if not self.is_operator:
            args += [f"{name} = {value.spelled(hidden)}" for name, value in self.keywords.items()]
            return f"{_SPOKEN_AS.get(self.function, self.function)}({', '.join(args)})"
        if len(args) == 1:
            return self.function + args[0]
        return (self.function if self.function in _TIGHT else f" {self.function} ").join(args)


def quoted(name: str) -> str:
    """A name as it has to be typed."""
    return name if re.fullmatch(r"(?:[^\W\d]|\.(?!\d))[\w.]*", name) else f"`{name}`"


def as_call(expr: Expr | None, *functions: str) -> Call | None:
    return expr if isinstance(expr, Call) and expr.function in functions else None


def is_dot(expr: Expr) -> bool:
    return isinstance(expr, Name) and expr.name == "."


def is_left_out(expr: Expr) -> bool:
    return isinstance(expr, Name) and not expr.name


def is_script_syntax(expr: Expr) -> bool:
    """Whether only a session can evaluate this: a pipe, braces, a loop, two indices..."""
    if not isinstance(expr, Call):
        return False
    if expr.function == "[":
        return len(expr.args) != 2 or bool(expr.keywords)
    return expr.function in KEYWORDS or (expr.is_operator and expr.function not in _IN_COLUMNS)


def unbracketed(expr: Expr) -> Expr:
    while brackets := as_call(expr, "("):
        expr = brackets.args[0]
    return expr


def operands(expr: Expr, operator: str) -> tuple[Expr, ...]:
    """The parts of `a + b + c`, or the expression alone."""
    chain = as_call(expr, operator)
    return chain.args if chain and len(chain.args) > 1 else (expr,)
