"""Preparing an expression for the planner: what it cannot read is worked out first, and named."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from permformula.data.column import Column
from permformula.data.times import as_spans
from permformula.errors import FormulaError
from permformula.language.models import MODELS
from permformula.language.redraws import RANDOM
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, is_script_syntax
from permformula.session import planner
from permformula.session.coercion import as_vector
from permformula.session.exchange import Foreign, to_pandas
from permformula.session.names import Columns, Names
from permformula.session.planner import Held
from permformula.session.values import Formula, Frame, Known, Vector, described
from permformula.session.vocabulary import Site

_ABOUT_ROWS = ("groups", "subset", "weights", "offset", "family")  # read in the table


class NotForKernels(Exception):
    """The line has to be evaluated round by round."""


def written(expr: Expr) -> str:
    return expr.span.source[expr.span.start : expr.span.end]


class Variables:
    """The variables of a formula, each evaluated once among the columns of its table."""

    def __init__(self, site: Site, names: Names) -> None:
        self.site, self.names = site, names
        self.columns: dict[str, Column] = {}
        self.held: dict[str, Held] = {}

    def hold(self, expr: Expr) -> Held:
        while isinstance(expr, Known) and expr.key in self.held:  # two values may share a label
            expr = replace(expr, written=f"{expr.written}'")
        if expr.key not in self.held:
            value = self.site.interpreter.value(expr, self.names)
            if not isinstance(value, Vector | Frame):
                raise self.not_a_column(expr, value)
            name = expr.label
            while name in self.columns:
                name += "'"
            self.columns[name] = as_vector(value).column
            self.held[expr.key] = Held(expr.span, name, expr)
        return self.held[expr.key]

    def not_a_column(self, expr: Expr, value: Any) -> FormulaError:
        fix = "Name its table with data = ."
        if isinstance(self.names, Columns):
            fix = f"The columns are {', '.join(list(self.names.table.columns)[:30])}."
        return expr.error(f"{expr.text} is {described(value)}, and not a column.", fix)

    def split(self, expr: Expr, operators: Sequence[str] = ("~", "|", "+")) -> Expr:
        """Hold what stands between these operators."""
        if call := as_call(expr, *operators):
            return call.mapped(lambda part: self.split(part, operators))
        return expr if isinstance(expr, Literal) else self.hold(expr)


def as_argument(expr: Expr, value: Any) -> Expr:
    """A value as if it had been typed."""
    column = as_vector(value).column
    items = column.floats.tolist() if column.kind == "number" else column.shown().tolist()
    typed = [
        Literal(expr.span, None if gap else v) for v, gap in zip(items, column.missing, strict=True)
    ]
    return typed[0] if len(typed) == 1 else expr.call("c", *typed)


def for_planner(value: Any) -> Any:
    """As `env=` would hold it, or None."""
    if isinstance(value, Frame):
        if value.source is not None:
            return value.source
        table = to_pandas(value)
        for name in (name for name, column in value.columns.items() if column.unit):
            table[name] = as_spans(value.columns[name].floats)
        return table
    if isinstance(value, Foreign):
        return value.function
    if not isinstance(value, Vector) or len(value.axes) > 1:
        return None
    if len(value) == 1 and value.column.is_long:
        return int(value.column.values[0])
    if len(value) == 1 and value.column.unit == "clock":
        return as_spans(value.column.floats)[0]
    if len(value) == 1 and value.column.kind == "number":
        return float(value.column.floats[0])
    return planner.array(value.column)


def visible(exprs: Sequence[Expr], names: Names) -> dict[str, Any]:
    """The values of the names in these expressions. Any other is a column, or a mistake."""
    wanted = {name for expr in exprs for name in (*expr.names, *expr.functions)}
    found = {name: for_planner(names.find(name)) for name in wanted}
    return {name: value for name, value in found.items() if value is not None}


def for_kernels(site: Site, body: Expr, steps: list[Expr]) -> tuple[Expr, dict[str, Any]]:
    """The body of a `do`, with all that stays the same from round to round worked out."""
    if any(site.interpreter.is_own(function, site.names) for function in body.functions):
        raise NotForKernels
    line = _Line(site)
    body = line.inlined(body)
    if body.functions.isdisjoint(RANDOM) or not body.functions.isdisjoint(("<-", "<<-")):
        raise NotForKernels
    body = line.settled(body)
    if any(map(is_script_syntax, body.walk())):
        raise NotForKernels
    return body, visible([body, *steps], site.names) | line.env


class _Line:
    def __init__(self, site: Site) -> None:
        self.site, self.env = site, dict[str, Any]()

    def inlined(self, expr: Expr) -> Expr:
        """Saved formulas and models, written out."""
        if isinstance(expr, Name):
            value = self.site.names.find(expr.name)
            if isinstance(value, Formula) and value.names is self.site.names:
                return value.expr
        if not isinstance(expr, Call) or expr.function == "~":
            return expr
        if expr.function == "relm" and [type(arg) for arg in expr.children] == [Name]:
            model = self.site.value(expr.children[0])
            if not hasattr(model, "as_written"):
                raise NotForKernels
            return expr.call("relm", model.as_written(self.env))
        keywords = {name: self.inlined(value) for name, value in expr.keywords.items()}
        expr = expr.changed_to(tuple(map(self.inlined, expr.args)), keywords)
        if len(expr.args) > 1 and as_call(expr.args[1], "~") and "data" not in expr.keywords:
            return replace(
                expr, args=expr.args[1:], keywords=expr.keywords | {"data": expr.args[0]}
            )
        return expr

    def settled(self, expr: Expr) -> Expr:
        if isinstance(expr, Literal | Held) or as_call(expr, "~"):
            return expr
        if expr.functions.isdisjoint(RANDOM) and not as_call(expr, *MODELS):
            return self.constant(expr)
        assert isinstance(expr, Call)
        reads_table = "data" in expr.keywords
        args = [
            arg if reads_table and i == 0 else self.settled(arg) for i, arg in enumerate(expr.args)
        ]
        if expr.function in ("sample", "resample", "shuffle") and isinstance(args[0], Literal):
            raise NotForKernels  # sample(6) draws from 1:6
        keywords = {k: v if k in _ABOUT_ROWS else self.settled(v) for k, v in expr.keywords.items()}
        return expr.changed_to(tuple(args), keywords)

    def constant(self, expr: Expr) -> Expr:
        interpreter = self.site.interpreter
        draws, value = interpreter.draws, self.site.value(expr)
        if interpreter.draws != draws or (held := for_planner(value)) is None:
            raise NotForKernels
        if isinstance(value, Vector) and len(value) <= 2 and value.column.kind != "factor":
            return as_argument(expr, value)
        name = expr.name if isinstance(expr, Name) else f"{expr.key}#{len(self.env)}"
        self.env[name] = held
        return expr if isinstance(expr, Name) else Held(expr.span, name, expr)
