"""A course line without `do`: a plain float, Series or frame."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import pandas as pd

from permformula.arrays import Array
from permformula.data.expressions import evaluate as evaluate_column
from permformula.data.scope import Scope
from permformula.data.sources import vector
from permformula.engine.graph import evaluate
from permformula.errors import counted
from permformula.language.spec import Presentation, Spec
from permformula.language.syntax import Call, Expr, Literal, Name
from permformula.plan import naming, settings
from permformula.plan.context import Context
from permformula.plan.part import Part
from permformula.plan.planner import plan

_FIT_COLUMNS = ["sigma", "r.squared", "F", "numdf", "dendf"]


def prepared(spec: Spec, scope: Scope) -> tuple[Context, list[Part]]:
    assert spec.presentation
    if spec.presentation.kind != "data":
        return plan(spec, scope)
    # `resample(D)` or `shuffle(x)` alone: plan a sum of its row numbers, only to draw one sample.
    name = spec.table
    assert name
    is_vector = _is_vector(name, scope)
    size = len(evaluate_column(name, scope)) if is_vector else scope.table_called(name).length
    rows = name.call(":", Literal(name.span, 1.0), Literal(name.span, float(size)))
    if not size:
        raise name.error("There is nothing to draw from.")
    spec = replace(spec, statistic=name.call("sum", rows), table=None if is_vector else name)
    return plan(replace(spec, presentation=Presentation("data", {"of": name})), scope)


def _is_vector(name: Expr, scope: Scope) -> bool:
    if not isinstance(name, Name):
        return True
    return scope.is_column(name.name) or (
        name.name in scope.env and vector(scope.env[name.name]) is not None
    )


def value(context: Context, parts: list[Part], key: int) -> Any:
    spec, part, presentation = context.spec, parts[0], context.spec.presentation
    assert presentation and part.trial

    def draw(sampler: Any) -> Any:
        return sampler.draw(key, 0, 1) if spec.scheme else sampler.observed()

    if presentation.kind == "data":
        rows = part.resampled(draw)[spec.statistic.children[0].label].to_numpy(int) - 1
        if spec.table and context.scope.table:
            return context.scope.table.frame.iloc[rows].reset_index(drop=True)
        return pd.Series(
            evaluate_column(presentation.options["of"], context.scope).take(rows).shown()
        )
    if part.left_out and not presentation.keeps_quiet:
        message = (
            f"Left out {counted(part.left_out, 'row')} with missing values. "
            "Add na.rm=TRUE to silence this."
        )
        warnings.warn(message, stacklevel=4)
    if part.report:
        table = part.report(lambda node: evaluate(node, draw))
        if presentation.kind in ("lm", "coef"):
            return table.iloc[0].drop(_FIT_COLUMNS, errors="ignore").rename(None).astype(float)
        return table
    values = evaluate(part.trial.node, draw)
    names = naming.terms(parts, spec)
    if presentation.kind == "rflip":
        return naming.replicates(values, names, parts, spec).iloc[0].rename(None)
    return _shaped(values[0], names, part, presentation, context)


def _shaped(
    values: Array, names: list[str], part: Part, presentation: Presentation, context: Context
) -> Any:
    spec, groups = context.spec, [name for name, _ in part.story.groups]
    by = ".".join(group.label for group in spec.groups)
    if presentation.kind == "tally":
        return _tally(values, names, groups, by, presentation, context.scope)
    if presentation.kind in ("favstats", "cdata"):
        return _summaries(values, groups, by, presentation, context)
    if len(values) == 1 and names != groups:
        return float(values[0])
    return pd.Series(
        values, pd.Index(names, name=by if names == groups else None), name=presentation.kind
    )


def _summaries(
    values: Array, groups: list[str], by: str, presentation: Presentation, context: Context
) -> Any:
    """A row for each group."""
    statistic = context.spec.statistic
    assert isinstance(statistic, Call)
    table = pd.DataFrame(
        values.reshape(len(statistic.keywords), -1).T, columns=[*statistic.keywords]
    )
    if presentation.kind == "favstats":
        table = table.astype({"n": int}).assign(missing=_missing(context, groups or [""]))
    else:
        level = presentation.options.get("p")
        table["central.p"] = settings.number(level, context.scope, "p") if level else 0.95
    if groups:
        table.insert(0, by, groups, allow_duplicates=True)
    return table if groups or presentation.kind == "favstats" else table.iloc[0].rename(None)


def _missing(context: Context, groups: list[str]) -> list[int]:
    spec = context.spec
    assert spec.presentation
    response = spec.presentation.options["of"]
    counting = response.call("each", response.call("sum", response.call("is.na", response)))
    (part,) = plan(replace(spec, statistic=counting, scheme=None, table=None), context.scope)[1]
    assert part.trial
    counts = dict(zip(part.trial.quantity.items, part.trial.observed.tolist(), strict=True))
    return [int(counts[group]) * (not spec.scheme) for group in groups]


def _tally(
    values: Array,
    names: list[str],
    groups: list[str],
    by: str,
    presentation: Presentation,
    scope: Scope,
) -> Any:
    options, rows = presentation.options, len(values) // max(1, len(groups))
    counts = "format" not in options or settings.word(options["format"], scope, "format")[0] == "c"
    margins = "margins" in options and settings.flag(options["margins"], scope, "margins")
    levels = [name.removesuffix(f".{groups[0]}") for name in names[:rows]] if groups else names
    joint = settings.flag(options["joint"], scope, "joint")
    name = options["of"].label.split(" + ")[0] if joint else options["of"].label
    table = pd.DataFrame(
        values.reshape(-1, rows).T,
        pd.Index(levels, name=name),
        pd.Index(groups or ["tally"], name=by),
    )
    table = table.round().astype(int) if counts else table
    if margins and joint and groups:
        table["Total"] = table.sum(axis=1)
    if margins:
        table.loc["Total"] = table.sum()
    return table if groups else table["tally"].rename(None)
