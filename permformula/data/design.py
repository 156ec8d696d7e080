"""Design matrices with R's columns and names.

formulaic would run Python found in a formula, and drops other margins than R does. So it never
sees the user's text: it gets evaluated columns under keys of ours, and we choose their coding.
"""

from functools import lru_cache
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.language.models import Term, Terms
from permformula.records import record


@record
class Design:
    matrix: Array  # a row for each coefficient, a column for each case
    names: list[str]
    spans: dict[Term, range]  # the rows of each term; the intercept's term is empty


def design(
    terms: Terms,
    variables: dict[str, Column],
    cases: int,
    sum_to_zero: bool = False,
    only: frozenset[str] | None = None,
) -> Design:
    """With `only`, the other variables count as 1, leaving what these contribute."""
    codings = _codings(terms, variables)
    _check_size(codings, variables, cases)
    blocks, names = [np.ones((int(terms.intercept), cases))], ["(Intercept)"] * terms.intercept
    spans = {Term(): range(1)} if terms.intercept else {}
    for term, coding in codings.items():
        parts, labels = [], []
        for key, full in coding.items():
            values, suffixes = _coded(variables[key], full, sum_to_zero)
            parts.append(values if only is None or key in only else np.ones_like(values))
            labels.append([terms.variables[key].text + suffix for suffix in suffixes])
        blocks.append(_multiplied(parts).T)
        spans[term] = range(len(names), len(names) + len(blocks[-1]))
        names += [":".join(reversed(name)) for name in product(*reversed(labels))]
    return Design(np.concatenate(blocks), names, spans)


def _codings(terms: Terms, variables: dict[str, Column]) -> dict[Term, dict[str, bool]]:
    """For each variable of each term, whether it gets a column for every level.

    R's rule: it does unless the term without it is empty, or is part of an earlier term. With no
    intercept, the first factor met does too.
    """
    codings: dict[Term, dict[str, bool]] = {}
    needs_constant = not terms.intercept
    for term in terms.terms:
        coding = {}
        for key in terms.ordered(term):
            margin, is_factor = term - {key}, variables[key].has_levels
            coding[key] = bool(margin) and not any(margin <= earlier for earlier in codings)
            if is_factor and needs_constant:
                coding[key], needs_constant = True, False
        codings[term] = coding
    return codings


def _check_size(
    codings: dict[Term, dict[str, bool]], variables: dict[str, Column], cases: int
) -> None:
    def width(column: Column, full: bool) -> int:
        return len(column.levels) - (not full) if column.has_levels else len(column.names) or 1

    size = sum(prod(width(variables[k], full) for k, full in c.items()) for c in codings.values())
    if size > limits.TERMS or size * cases > limits.DESIGN_CELLS:
        raise FormulaError(
            f"The model has {size:,} columns and {cases:,} rows. The limits are {limits.TERMS:,} "
            f"columns and {limits.DESIGN_CELLS:,} cells.",
            "A column with a label for each subject belongs in within= or cluster=.",
        )


def _coded(column: Column, full: bool, sum_to_zero: bool) -> tuple[Array, tuple[str, ...]]:
    if not column.has_levels:
        return column.floats.reshape(len(column), -1), column.names if column.values.ndim > 1 else (
            "",
        )
    values = _contrasts(len(column.levels), full, sum_to_zero)[column.values]
    if sum_to_zero and not full:
        return values, tuple(map(str, range(1, len(column.levels))))
    return values, column.levels[int(not full) :]


@lru_cache(maxsize=64)
def _contrasts(levels: int, full: bool, sum_to_zero: bool) -> Array:
    from formulaic.transforms.contrasts import SumContrasts, TreatmentContrasts

    contrasts = SumContrasts() if sum_to_zero else TreatmentContrasts()
    return np.asarray(contrasts.get_coding_matrix(range(levels), reduced_rank=not full), float)


def _multiplied(parts: list[Array]) -> Array:
    """Every product of one column from each part, the first part varying fastest."""
    if len(parts) == 1:
        return parts[0]
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor
    from formulaic.parser.types import Term as Product

    keys = [f"v{i}" for i in range(len(parts))]
    term = Product([Factor(key, eval_method="lookup") for key in keys])
    matrix = SimpleFormula([term]).get_model_matrix(
        pd.DataFrame(index=range(len(parts[0]))),
        context=dict(zip(keys, parts, strict=True)),
        output="numpy",
        ensure_full_rank=False,
        na_action="ignore",
    )
    return np.asarray(matrix, float)
