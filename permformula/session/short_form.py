"""`mean(y) ~ g | shuffle(1000)` as a statement of a script."""

from __future__ import annotations

from typing import Any

from permformula.errors import listing
from permformula.language.models import MODELS
from permformula.language.steps import STEPS
from permformula.language.syntax import Call, Expr, as_call, is_script_syntax, operands
from permformula.session import planner
from permformula.session.coercion import as_vector
from permformula.session.exchange import Analysed
from permformula.session.handover import for_planner, visible, written
from permformula.session.names import ABSENT, Columns
from permformula.session.values import Frame
from permformula.session.vocabulary import Site
from permformula.statistics.table import STATISTICS

ROW_BY_ROW = frozenset({
    "pmin", "pmax", "if_else", "case_when", "paste", "paste0", "nchar", "substr",
    "grepl", "between",
})  # fmt: skip


def is_short_form(site: Site) -> bool:
    """Otherwise a `~` is a formula to keep for later, and a `|` is an "or"."""
    call = site.call
    if call.function not in ("~", "|") or len(call.args) < 2:
        return False
    right, *steps = operands(call.args[1] if call.function == "~" else call, "|")
    if steps and as_call(steps[0], *STEPS):
        return True
    if call.function == "|":
        return False
    statistics = call.args[0].functions & {*STATISTICS}
    is_ours = any(not site.interpreter.is_own(name, site.names) for name in statistics)
    return is_ours or bool(as_call(right, *MODELS))


def analysed(site: Site) -> Analysed:
    call, table = site.call, _table(site)
    env = visible([call], site.names)

    def readable(expr: Expr) -> Expr:
        """Row by row functions that only a session has are worked out here."""
        if not isinstance(expr, Call):
            return expr
        if is_script_syntax(expr) or _picks_from_column(expr) or expr.function in ROW_BY_ROW:
            env[expr.key] = planner.array(as_vector(site.value(expr, table)).column)
            return planner.Held(expr.span, expr.key, expr)
        return expr.mapped(readable)

    plan = planner.planned(readable(call), written(call), table and for_planner(table), env)
    result = plan.run(rng=site.rng.integers(2**32), **site.interpreter.options)
    return Analysed(result)


def _picks_from_column(call: Call) -> bool:
    """An index on a model's coefficients belongs to the statistic."""
    return call.function == "[" and call.args[0].functions.isdisjoint(MODELS)


def _table(site: Site) -> Any:
    """That of `with()` or `attach()`, or else the only one that has the columns."""
    for names in site.names.outwards():
        if isinstance(names, Columns):
            return names.table
    if any(isinstance(e, Call) and "data" in e.keywords for e in site.call.walk()):
        return None
    unknown = [name for name in site.call.names if site.names.find(name) is ABSENT]
    scores = {}
    for name in {name for names in site.names.outwards() for name in names.listed()}:
        table = site.names.find(name) if _may_be_table(site, name) else None
        if isinstance(table, Frame) and (score := sum(own in table.columns for own in unknown)):
            scores[name] = score
    best = sorted(name for name, score in scores.items() if score == max(scores.values()))
    if len(best) > 1:
        fix = f"Say which: with({best[0]}, {written(site.call)})"
        raise site.call.error(f"These columns could be those of {listing(best, 'or')}.", fix)
    return site.names.find(best[0]) if best else None


def _may_be_table(site: Site, name: str) -> bool:
    """A notebook holds many things that are not values at all."""
    for names in site.names.outwards():
        if name in names.own:
            return True
        if name in (env := getattr(names, "env", {})):
            return isinstance(env[name], dict) or hasattr(env[name], "columns")
    return False
