"""A course line without `do`: a plain float, Series or frame."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.course import fits, naming
from permformula.data.expressions import evaluate as evaluate_column
from permformula.data.scope import Scope
from permformula.data.sources import vector
from permformula.engine.graph import evaluate
from permformula.errors import counted
from permformula.language.spec import Presentation, Spec
from permformula.language.syntax import Call, Expr, Literal, Name
from permformula.plan import options
from permformula.plan.analysis import Analysis
from permformula.plan.planner import plan

_FIT_COLUMNS = ["sigma", "r.squared", "F", "numdf", "dendf"]


def prepared(spec: Spec, scope: Scope) -> list[Analysis]:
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


def value(analysis: Analysis, scope: Scope, key: int) -> Any:
    spec, presentation = analysis.question.spec, analysis.question.spec.presentation
    assert presentation

    def draw(sampler: Any) -> Any:
        return sampler.draw(key, 0, 1) if spec.scheme else sampler.observed()

    if presentation.kind == "data":
        rows = (
            analysis.resampled(draw)[analysis.question.statistic.responses[0]].values.astype(int)
            - 1
        )
        if spec.table:
            return scope.table_called(spec.table).frame.iloc[rows].reset_index(drop=True)
        return pd.Series(evaluate_column(presentation.options["of"], scope).take(rows).shown())
    if (left_out := analysis.frame.left_out) and not presentation.keeps_quiet:
        rows_left = f"Left out {counted(left_out, 'row')} with missing values."
        warnings.warn(f"{rows_left} Add na.rm=TRUE to silence this.", stacklevel=4)
    if fits.has_report(analysis):
        table = fits.report(analysis, lambda node: evaluate(node, draw))
        if presentation.kind in ("lm", "coef"):
            return table.iloc[0].drop(_FIT_COLUMNS, errors="ignore").rename(None).astype(float)
        return table
    values, names = evaluate(analysis.trial.node, draw), naming.terms([analysis])
    if presentation.kind == "rflip":
        return naming.replicates(values, names, analysis).iloc[0].rename(None)
    return _shaped(values[0], names, analysis, presentation)


def _shaped(values: Array, names: list[str], analysis: Analysis, presentation: Presentation) -> Any:
    spec, cells = analysis.question.spec, analysis.question.statistic.groups
    groups = list(analysis.frame[cells].levels) if cells else []
    by = ".".join(group.label for group in spec.groups)
    if presentation.kind == "tally":
        return _tally(values, names, groups, by, presentation, analysis.frame.scope)
    if presentation.kind in ("favstats", "cdata"):
        return _summaries(values, groups, by, presentation, analysis)
    if len(values) == 1 and names != groups:
        return float(values[0])
    return pd.Series(
        values, pd.Index(names, name=by if names == groups else None), name=presentation.kind
    )


def _summaries(
    values: Array, groups: list[str], by: str, presentation: Presentation, analysis: Analysis
) -> Any:
    """A row for each group."""
    statistic = analysis.question.spec.statistic
    assert isinstance(statistic, Call)
    table = pd.DataFrame(
        values.reshape(len(statistic.keywords), -1).T, columns=[*statistic.keywords]
    )
    if presentation.kind == "favstats":
        table["n"], table["missing"] = table["n"].to_numpy(int), _missing(analysis, groups)
    else:
        level = presentation.options.get("p")
        table["central.p"] = options.number(level, analysis.frame.scope, "p") if level else 0.95
    if groups:
        table.insert(0, by, groups, allow_duplicates=True)
    return table if groups or presentation.kind == "favstats" else table.iloc[0].rename(None)


def _missing(analysis: Analysis, groups: list[str]) -> list[int]:
    statistic, whole = analysis.question.statistic, analysis.frame.whole
    if not whole or analysis.question.spec.scheme:
        return [0] * max(1, len(groups))
    gaps = whole[statistic.responses[0]].missing
    if not statistic.groups:
        return [int(gaps.sum())]
    labels = whole[statistic.groups].recoded(tuple(groups)).values[gaps].astype(int)
    return np.bincount(labels + 1, minlength=len(groups) + 1)[1:].tolist()


def _tally(
    values: Array,
    names: list[str],
    groups: list[str],
    by: str,
    presentation: Presentation,
    scope: Scope,
) -> Any:
    given, rows = presentation.options, len(values) // max(1, len(groups))
    counts = "format" not in given or options.word(given["format"], scope, "format")[0] == "c"
    margins = "margins" in given and options.flag(given["margins"], scope, "margins")
    levels = [name.removesuffix(f".{groups[0]}") for name in names[:rows]] if groups else names
    joint = options.flag(given["joint"], scope, "joint")
    name = given["of"].label.split(" + ")[0] if joint else given["of"].label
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
