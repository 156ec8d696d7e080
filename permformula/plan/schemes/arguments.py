"""The arguments that several schemes take."""

from __future__ import annotations

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.scope import Scope
from permformula.data.variables import Factor
from permformula.language.spec import Step
from permformula.language.syntax import Expr, Name, operands
from permformula.plan import options

DEFAULT_RESAMPLES = 10_000


_WEIGHTS = ("rademacher", "webb")


def factor_of(expr: Expr | None) -> Factor | None:
    return Factor(operands(expr, "+")) if expr else None


def how_many(step: Step, scope: Scope, can_list: bool) -> tuple[int, str]:
    """The number of resamples, and when to go through them all instead."""
    count = step.args.get("n")
    if not count:
        return DEFAULT_RESAMPLES, "if few" if can_list else "never"
    if count.text in ("all", '"all"'):
        if not can_list:
            raise count.error(
                "Draws with replacement are too many to list.", "Give a number: 10000."
            )
        return DEFAULT_RESAMPLES, "always"
    if isinstance(count, Name) and scope.is_column(count.name):
        raise count.error(
            f"{step.name}() takes the number of resamples, not a column.",
            f"For blocks write {step.name}(within={count.text}); for example shuffle(1000).",
        )
    return options.whole(count, scope, "The number of resamples", limits.RESAMPLES), "never"


def wants_webb(step: Step, scope: Scope) -> bool:
    written = step.args.get("weights")
    return bool(written and options.choice(written, scope, "weights", _WEIGHTS) == "webb")


def unfit_draws(draws: Array, kind: str, verb: str) -> str:
    """What is wrong with a user's own."""
    rows = draws.shape[1]
    if not kind:
        return f"cannot stand in for {verb}()"
    if kind == "signs":
        return "must hold only 1 and -1 for random signs" if (np.abs(draws) != 1).any() else ""
    if draws.min() < 0 or draws.max() >= rows:
        return f"must hold row numbers from 0 to {rows - 1}"
    if kind == "permutations" and (np.sort(draws) != np.arange(rows)).any():
        return "has a resample that is not a permutation (for repeats, write replace=TRUE)"
    return ""
