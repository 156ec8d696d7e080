"""A course line without `do`: a plain float, Series or frame."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.data.expressions import evaluate as evaluate_column
from permformula.data.scope import Scope
from permformula.data.table import vector
from permformula.engine.graph import evaluate
from permformula.errors import counted
from permformula.language.spec import Layout, Spec
from permformula.language.syntax import Expr, Literal, Name
from permformula.plan import naming, settings
from permformula.plan.context import Context
from permformula.plan.part import Part
from permformula.plan.planner import plan

_FIT_COLUMNS = ["sigma", "r.squared", "F", "numdf", "dendf"]


def prepared(spec: Spec, scope: Scope) -> tuple[Context, list[Part]]:
    assert spec.layout
    if spec.layout.kind != "data":
        return plan(spec, scope)
    # `resample(D)` or `shuffle(x)` alone: plan a count of its rows, only to draw one sample.
    name = spec.table
    assert name
    rows = name.call(":", Literal(name.span, 1.0), name.call("nrow", name))
    if _is_vector(name, scope):
        spec, rows = (
            replace(spec, table=None),
            name.call(":", Literal(name.span, 1.0), name.call("length", name)),
        )
    return plan(
        replace(spec, statistic=name.call("length", rows), layout=Layout("data", {"of": name})),
        scope,
    )


def _is_vector(name: Expr, scope: Scope) -> bool:
    if not isinstance(name, Name):
        return True
    return scope.is_column(name.name) or (
        name.name in scope.env and vector(scope.env[name.name]) is not None
    )


def value(context: Context, parts: list[Part], key: int) -> Any:
    spec, part, layout = context.spec, parts[0], context.spec.layout
    assert layout and part.trial

    def draw(sampler: Any) -> Any:
        return sampler.draw(key, 0, 1) if spec.scheme else sampler.observed()

    if layout.kind == "data":
        rows = part.resampled(draw)[spec.statistic.children[0].label].to_numpy(int) - 1
        if spec.table and context.scope.table:
            return context.scope.table.frame.iloc[rows].reset_index(drop=True)
        return pd.Series(evaluate_column(layout.options["of"], context.scope).take(rows).shown())
    if part.left_out and not layout.keeps_quiet:
        message = (
            f"Left out {counted(part.left_out, 'row')} with missing values. "
            "Add na.rm=TRUE to silence this."
        )
        warnings.warn(message, stacklevel=4)
    if part.report:
        table = part.report(lambda node: evaluate(node, draw))
        if layout.kind in ("lm", "coef"):
            return table.iloc[0].drop(_FIT_COLUMNS, errors="ignore").rename(None).astype(float)
        return table
    values = evaluate(part.trial.node, draw)
    names = naming.terms(parts, spec)
    if layout.kind == "rflip":
        return naming.replicates(values, names, parts, spec).iloc[0].rename(None)
    return _shaped(values[0], names, part, layout, context)


def _shaped(
    values: np.ndarray, names: list[str], part: Part, layout: Layout, context: Context
) -> Any:
    spec, groups = context.spec, [name for name, _ in part.story.groups]
    by = ".".join(group.label for group in spec.groups)
    if layout.kind == "tally":
        return _tally(values, names, groups, by, layout, context.scope)
    if layout.kind not in ("favstats", "cdata"):
        if len(values) == 1 and not (
            spec.groups
            and "each" in spec.statistic.functions
            and layout.kind not in ("result", "[", "$")
            and part.labels[0][-1]
        ):
            return float(values[0])
        return pd.Series(
            values, pd.Index(names, name=by if names == groups else None), name=layout.kind
        )
    columns = list(spec.statistic.keywords)  # type: ignore[attr-defined]
    table = pd.DataFrame(values.reshape(len(columns), -1).T, columns=columns)
    groups = [name.partition(".")[2] for name in names[: len(table)]]
    if layout.kind == "cdata":
        table["central.p"] = (
            settings.number(layout.options["p"], context.scope, "p")
            if "p" in layout.options
            else 0.95
        )
    else:
        table = table.astype({"n": int}).assign(missing=_missing(context, groups))
    if not spec.groups:
        return table if layout.kind == "favstats" else table.iloc[0].rename(None)
    table.insert(0, by, groups, allow_duplicates=True)
    return table


def _missing(context: Context, groups: list[str]) -> list[int]:
    spec = context.spec
    assert spec.layout
    response = spec.layout.options["of"]
    counting = response.call("each", response.call("sum", response.call("is.na", response)))
    (part,) = plan(replace(spec, statistic=counting, scheme=None, table=None), context.scope)[1]
    assert part.trial
    counts = dict(zip(part.trial.quantity.items, part.trial.observed.tolist(), strict=True))
    return [int(counts[group]) * (not spec.scheme) for group in groups]


def _tally(
    values: np.ndarray, names: list[str], groups: list[str], by: str, layout: Layout, scope: Scope
) -> Any:
    options, rows = layout.options, len(values) // max(1, len(groups))
    counts = "format" not in options or settings.word(options["format"], scope, "format") == "count"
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
