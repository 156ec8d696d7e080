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

Coded = tuple[str, bool]  # a variable's key, and whether it gets a column for every level


@record
class Design:
    matrix: Array  # a row for each coefficient, a column for each case
    names: list[str]
    spans: dict[Term, range]  # the rows of each term; the intercept's term is empty
    hidden: int = 0  # the first rows, if they stand for absorbed effects

    @property
    def shown(self) -> range:
        return range(self.hidden, len(self.names))

    def beside(self, dummies: Array) -> "Design":
        """With these rows for absorbed effects in place of the intercept."""
        move = len(dummies) - 1
        spans = {term: range(own.start + move, own.stop + move) for term, own in self.spans.items()}
        return Design(
            np.concatenate([dummies, self.matrix[1:]]),
            ["the absorbed effects"] * len(dummies) + self.names[1:],
            spans | {Term(): range(len(dummies))},
            len(dummies),
        )


def design(
    terms: Terms,
    variables: dict[str, Column],
    cases: int,
    sum_to_zero: bool = False,
) -> Design:
    codings = _codings(terms, variables)
    widths = (
        (_width(variables[key], full) for key, full in own.items()) for own in codings.values()
    )
    _check_size(sum(map(prod, widths)), cases)
    products: list[list[Coded]] = [list(coding.items()) for coding in codings.values()]
    blocks: dict[Coded, Array] = {}
    labels: dict[Coded, list[str]] = {}
    for key, full in {coded for factors in products for coded in factors}:
        blocks[key, full], suffixes = _coded(variables[key], full, sum_to_zero)
        labels[key, full] = [terms.variables[key].text + suffix for suffix in suffixes]
    names = ["(Intercept)"] if terms.intercept else []
    spans = {Term(): range(1)} if terms.intercept else {}
    for term, factors in zip(codings, products, strict=True):
        first = len(names)
        backwards = product(*(labels[coded] for coded in reversed(factors)))
        names += [":".join(reversed(name)) for name in backwards]
        spans[term] = range(first, len(names))
    return Design(_materialised(products, blocks, terms.intercept, cases), names, spans)


def indicators(factors: list[Column], cases: int) -> Array:
    """An intercept, and a row for each level of each factor but its first."""
    _check_size(1 + sum(len(factor.levels) - 1 for factor in factors), cases)
    each = (factor.values == np.arange(1, len(factor.levels))[:, None] for factor in factors)
    return np.concatenate([np.ones((1, cases)), *each])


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


def _width(column: Column, full: bool) -> int:
    return len(column.levels) - (not full) if column.has_levels else len(column.names) or 1


def _check_size(size: int, cases: int) -> None:
    if size > limits.TERMS or size * cases > limits.DESIGN_CELLS:
        raise FormulaError(
            f"The model has {size:,} columns and {cases:,} rows. The limits are {limits.TERMS:,} "
            f"columns and {limits.DESIGN_CELLS:,} cells.",
            "A model can absorb a column with a label for each subject, as in lm(y ~ x | id).",
        )


def _coded(column: Column, full: bool, sum_to_zero: bool) -> tuple[Array, tuple[str, ...]]:
    """Columns by cases, and what each adds to the variable's name."""
    if not column.has_levels:
        suffixes = column.names if column.values.ndim > 1 else ("",)
        return column.floats.reshape(len(column), -1).T, suffixes
    values = _contrasts(len(column.levels), full, sum_to_zero).take(column.values, axis=1)
    if sum_to_zero and not full:
        return values, tuple(map(str, range(1, len(column.levels))))
    return values, column.levels[int(not full) :]


@lru_cache(maxsize=16)
def _contrasts(levels: int, full: bool, sum_to_zero: bool) -> Array:
    from formulaic.transforms.contrasts import SumContrasts, TreatmentContrasts

    contrasts = SumContrasts() if sum_to_zero else TreatmentContrasts()
    coding = contrasts.get_coding_matrix(range(levels), reduced_rank=not full)
    return np.ascontiguousarray(coding.T, float)


def _materialised(
    products: list[list[Coded]], blocks: dict[Coded, Array], intercept: bool, cases: int
) -> Array:
    """Every product of one column from each block of a term, the first varying fastest."""
    if all(len(factors) == 1 for factors in products):  # spares a small call a third of its time
        constant = np.ones((int(intercept), cases))
        return np.concatenate([constant, *(blocks[coded] for (coded,) in products)])
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor
    from formulaic.parser.types import Term as Product

    keys = {coded: f"v{i}" for i, coded in enumerate(blocks)}
    terms = [Product([Factor("1", eval_method="literal")])] if intercept else []
    for factors in products:
        terms.append(Product([Factor(keys[coded], eval_method="lookup") for coded in factors]))
    matrix = SimpleFormula(terms, _ordering="none").get_model_matrix(
        pd.DataFrame(index=range(cases)),
        context={keys[coded]: block.T for coded, block in blocks.items()},
        output="numpy",
        ensure_full_rank=False,
        na_action="ignore",
    )
    return np.ascontiguousarray(np.asarray(matrix).T, float)
