"""mosaic's template, `f(formula, data, ...)`: finding the formula and the table of a call."""

from __future__ import annotations

from typing import Any

from permformula.language.syntax import Call, Expr, Name, as_call, operands
from permformula.records import record
from permformula.session.coercion import as_frame
from permformula.session.names import Names
from permformula.session.values import Formula, Frame, Known
from permformula.session.vocabulary import Dots, Site, matched


@record
class Template:
    """The arguments, in whichever of the courses' orders they were written."""

    site: Site
    first: Expr  # a formula, or a value
    names: Names
    table: Frame | None
    rest: Dots

    @property
    def formula(self) -> Call | None:
        return as_call(self.first, "~")

    @property
    def value(self) -> Any:
        return getattr(self.first, "value", None)

    def evaluate(self, expr: Expr) -> Any:
        """Among the table's columns, and then the names that the formula can see."""
        return self.site.interpreter.value(expr, self.names)

    def options(self, *parameters: str) -> dict[str, Any]:
        """The other arguments, by name. One that is not listed is refused, never passed over."""
        args = tuple(expr for name, expr in self.rest if not name)
        call = self.site.call.call(self.site.word, *args, **{n: e for n, e in self.rest if n})
        bound = matched(call, parameters)[0]
        return {name: self.evaluate(expr) for name, expr in bound.items()}


def variables_of(formula: Call) -> list[Expr]:
    """Those of `y ~ a + b | c`, from left to right."""
    parts = (part for side in formula.args for part in operands(side, "|"))
    return [term for part in parts for term in operands(part, "+") if term.text != "1"]


def template(site: Site, dots: Dots) -> Template:
    given = [expr for name, expr in dots if name in ("", "x", "formula", "gformula", "object")]
    if not given:
        raise site.call.error(
            f"{site.word}() lacks an argument.", f"Write {site.word}(~ y, data = D)."
        )
    rest = [(name, expr) for name, expr in dots if name != "data" and expr not in given]
    data = site.call.keywords.get("data")
    table = None if data is None or (value := site.value(data)) is None else as_frame(value)

    def evaluated(expr: Expr) -> Expr:
        return expr if as_call(expr, "~") else Known(expr.span, site.value(expr, table), expr.label)

    def is_formula(expr: Expr) -> bool:
        saved = (
            site.names.find(expr.name) if isinstance(expr, Name) else getattr(expr, "value", None)
        )
        return bool(as_call(expr, "~")) or isinstance(saved, Formula)

    # The formula may follow the table that is piped in, or a level, as in cdata(0.9, ~ y).
    place = next((i for i, expr in enumerate(given) if is_formula(expr)), 0)
    first: Expr = evaluated(given.pop(place))
    names = site.names
    if isinstance(first, Known) and isinstance(first.value, Formula):
        names, first = first.value.names, first.value.expr
    if table is None and not isinstance(first, Known):
        for i, expr in enumerate(given):
            given[i] = known = evaluated(expr)
            if isinstance(known, Known) and isinstance(known.value, Frame):
                table = known.value
                del given[i]
                break
    return Template(site, first, names.within(table), table, [*(("", e) for e in given), *rest])
