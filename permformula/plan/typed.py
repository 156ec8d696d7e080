"""Counts typed in, `prop(240, n=428)` and `chisq(c(30, 20, 10))`, as a small table of their own."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.data.sources import as_table
from permformula.language.spec import Spec, Step
from permformula.language.syntax import Call, Expr, Literal, Name, as_call
from permformula.plan.options import numbers, whole


def with_typed_counts(spec: Spec, scope: Scope) -> tuple[Spec, Scope]:
    calls = [e for e in spec.statistic.walk() if isinstance(e, Call) and _is_typed(e, scope)]
    if not calls:
        return spec, scope
    call = calls[0]
    if len(calls) > 1 or spec.groups or spec.conditions or {"by", "counts"} & set(spec.steps):
        raise call.error(
            "Typed counts stand alone, with no groups.",
            "To compare two samples write prop(c(21, 14), n=c(24, 24)), or put the counts in a "
            "table: prop(better) ~ group | counts(k).",
        )
    if call.function == "chisq":
        name, table = "category", _categories(call, scope)
    else:
        name, table = "successes", _successes(call, scope)
    column = Name(call.args[0].span, name)

    def rewritten(expr: Expr) -> Expr:
        if expr is call:
            return replace(
                call, args=(column,), keywords={k: v for k, v in call.keywords.items() if k != "n"}
            )
        return expr.mapped(rewritten) if isinstance(expr, Call) else expr

    steps = spec.steps | {"counts": Step("counts", call, {"column": Name(call.span, "count")})}
    groups = (Name(call.span, "sample"),) if "sample" in table else ()
    spec = replace(spec, statistic=rewritten(spec.statistic), steps=steps, groups=groups)
    return spec, replace(scope, table=as_table(table))


def _is_typed(call: Call, scope: Scope) -> bool:
    if call.function in ("prop", "odds", "count"):
        return "n" in call.keywords and len(call.args) == 1
    if call.function != "chisq" or len(call.args) != 1 or "$" in call.functions:
        return False
    return not scope.reads_table(call.args[0]) and evaluate(call.args[0], scope).kind == "number"


def _successes(call: Call, scope: Scope) -> dict[str, object]:
    size, typed = call.keywords["n"], as_call(call.args[0], "c")
    hits, sizes = numbers(call.args[0], scope, "The count"), numbers(size, scope, "n")
    if len(sizes) not in (1, len(hits)):
        raise size.error("n needs one size, or one for each count.")
    counts = []
    for yes, own in zip(hits, cycle(sizes)):
        cases = whole(Literal(size.span, float(own)), scope, "n", 2**53)
        if not 0 <= yes <= cases or yes != int(yes):
            raise call.args[0].error(
                f"The count must be a whole number from 0 to n, which is {cases:,}."
            )
        counts += [yes, cases - yes]
    table: dict[str, object] = {"successes": [True, False] * len(hits), "count": counts}
    if len(hits) > 1:
        names = _names(typed, len(hits))
        table["sample"] = pd.Categorical(np.repeat(names, 2), names)
    return table


def _names(typed: Call | None, count: int) -> list[str]:
    if typed and len(typed.keywords) == count:
        return list(typed.keywords)
    return [str(i + 1) for i in range(count)]


def _categories(call: Call, scope: Scope) -> dict[str, object]:
    counts, typed = np.array(numbers(call.args[0], scope, "Each count")), as_call(call.args[0], "c")
    if len(counts) < 2 or (counts < 0).any() or (counts % 1).any() or not counts.any():
        raise call.args[0].error("chisq() needs two or more counts: whole numbers, not all 0.")
    names = _names(typed, len(counts))
    return {"category": pd.Categorical(names, names), "count": counts}
