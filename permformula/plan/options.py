"""The arguments of the steps, evaluated and checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from permformula.data.checks import as_numbers
from permformula.data.expressions import evaluate
from permformula.data.scope import Scope
from permformula.errors import listing, suggestion
from permformula.inference.options import (
    ADJUSTMENTS,
    ALONG_SIGNALS,
    INTERVALS,
    IntervalOptions,
    TestOptions,
)
from permformula.language.spec import Step
from permformula.language.syntax import Expr, Literal, Name

_SPELLINGS = {
    "two.sided": "two-sided", "two_sided": "two-sided", "dekker": "smith", "stderr": "se",
    "quantile": "percentile", "perc": "percentile", "bh": "fdr", "bootstrap-t": "studentized",
    "reverse": "basic",
}  # fmt: skip


def number(expr: Expr, scope: Scope, name: str) -> float:
    if isinstance(expr, Literal) and isinstance(expr.value, float) and expr.value < np.inf:
        return expr.value
    values = numbers(expr, scope, name)
    if len(values) != 1:
        raise expr.error(f"{name} must be one number, and this is {len(values):,}.")
    return values[0]


def numbers(expr: Expr, scope: Scope, name: str) -> tuple[float, ...]:
    column = evaluate(expr, scope)
    if column.kind != "number" or not np.isfinite(as_numbers(column, expr)).all():
        raise expr.error(f"{name} must be a number, and {expr.text} is not.")
    return tuple(column.floats.tolist())


def whole(expr: Expr, scope: Scope, name: str, most: float) -> int:
    value = number(expr, scope, name)
    if value != int(value) or value < 1:
        raise expr.error(f"{name} must be a whole number, 1 or more.")
    if value > most:
        raise expr.error(f"{name} is {value:,.15g}, and the limit is {most:,.0f}.")
    return int(value)


def flag(expr: Expr, scope: Scope, name: str) -> bool:
    column = evaluate(expr, scope.on(None) if expr.text in ("T", "F") else scope)
    if column.kind != "logical" or len(column) != 1 or column.missing[0]:
        raise expr.error(f"{name} must be TRUE or FALSE.")
    return bool(column.values[0])


def word(expr: Expr, scope: Scope, name: str) -> str:
    """Quotes may be left off a word that is not a name in `env`."""
    if isinstance(expr, Name) and expr.name not in scope.env:
        return expr.name
    column = evaluate(expr, scope)
    if not column.has_levels or len(column) != 1 or column.missing[0]:
        raise expr.error(f"{name} must be a word in quotes.")
    return column.levels[column.values[0]]


def choice(expr: Expr, scope: Scope, name: str, choices: Sequence[str]) -> str:
    typed = word(expr, scope, name)
    meant = _SPELLINGS.get(typed.lower(), typed.lower())
    for candidate in choices:
        if candidate.lower() == meant:
            return candidate
    nearest = suggestion(typed, (f'"{c}"' for c in choices), "choices")
    if nearest.startswith("Did"):
        nearest += f" The choices are {listing(choices)}."
    raise expr.error(f'{name} cannot be "{typed}".', nearest)


def _share(expr: Expr, scope: Scope, name: str, example: str) -> float:
    if not 0 < (value := number(expr, scope, name)) < 1:
        raise expr.error(f"{name} must lie between 0 and 1.", f"For example: {example}.")
    return value


def like(default: Any, expr: Expr | None, scope: Scope, name: str) -> Any:
    """A value of the same type as its default."""
    readers = {bool: flag, float: number, str: word, tuple: numbers}
    return readers[type(default)](expr, scope, name) if expr else default


def interval_options(step: Step | None, scope: Scope, usual: str) -> IntervalOptions:
    args, found = step.args if step else {}, dict[str, Any](method=usual)
    if "level" in args and isinstance(getattr(args["level"], "value", None), str):
        raise args["level"].error(
            "The level comes first.", f"Write confint(method={args['level'].text})."
        )
    if "level" in args:
        found["level"] = _share(args["level"], scope, "The level", "0.95 for 95%")
    if "method" in args:
        found["method"] = choice(args["method"], scope, "method", INTERVALS)
    return IntervalOptions(**found)


def test_options(steps: dict[str, Step], scope: Scope) -> TestOptions:
    readers = {
        "alternative": lambda e: choice(e, scope, "alternative", ("two-sided", "greater", "less")),
        "null": lambda e: number(e, scope, "null"),
        "alpha": lambda e: _share(e, scope, "alpha", "0.05 for 5%"),
        "two_sided": lambda e: choice(e, scope, "two_sided", ("abs", "double")),
        "plus_one": lambda e: flag(e, scope, "plus_one"),
        "method": lambda e: choice(e, scope, "method", ("auto", "shift")),
    }
    args = steps["test"].args if "test" in steps else {}
    found: dict[str, Any] = {name: readers[name](expr) for name, expr in args.items()}
    if "adjust" in steps:
        found["adjusts_verdict"] = True
        if method := steps["adjust"].args.get("method"):
            found["adjustment"] = choice(method, scope, "The adjustment", ADJUSTMENTS)
        found |= _signal_options(steps["adjust"], found.get("adjustment"), scope)
    return TestOptions(**found)


def _signal_options(step: Step, method: str | None, scope: Scope) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if threshold := step.args.get("threshold"):
        if method != "cluster":
            raise threshold.error('threshold= is for adjust("cluster") only.', "Remove it.")
        found["threshold"] = number(threshold, scope, "threshold")
        if found["threshold"] < 0:
            raise threshold.error(
                "The threshold is a distance from no effect, so it cannot be negative.",
                'For negative clusters alone, add test("less").',
            )
    if adjacency := step.args.get("adjacency"):
        if method not in ALONG_SIGNALS:
            raise adjacency.error('adjacency= is for "cluster" and "tfce" only.', "Remove it.")
        found["adjacency"] = _adjacency(adjacency, scope)
    return found


def _adjacency(expr: Expr, scope: Scope) -> Any:
    from scipy import sparse

    value = scope.env.get(expr.name) if isinstance(expr, Name) else None
    wrong = expr.error(
        "adjacency= names a square matrix in env, with 1 where two columns are neighbours.",
        'Write adjacency=near, and pass env={"near": matrix}.',
    )
    if len(getattr(value, "shape", ())) != 2:
        raise wrong
    try:
        matrix = sparse.csr_matrix(value, dtype=float)
    except (TypeError, ValueError):
        raise wrong from None
    if not (matrix.data >= 0).all():
        raise wrong
    return sparse.triu((matrix + matrix.T) > 0, 1, format="csr")
