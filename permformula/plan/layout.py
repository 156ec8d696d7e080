"""The rows of an experiment with `Error()`, set out unit by unit."""

from __future__ import annotations

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.frame import Frame
from permformula.data.functions import crossed
from permformula.errors import counted
from permformula.language.models import Term
from permformula.plan.models import Fitting
from permformula.records import cached_property, record
from permformula.statistics.regression.strata import Stratum, strata


@record
class Layout:
    """A unit is a level of the first error term. All of them must have the same cells."""

    fitting: Fitting
    frame: Frame

    @property
    def terms(self) -> list[Term]:
        assert self.fitting.terms.error
        return self.fitting.terms.error.terms

    def label(self, term: Term) -> str:
        assert self.fitting.terms.error
        return self.fitting.terms.error.label(term)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {key: self.frame[variable] for key, variable in self.fitting.strata.items()}

    def _of(self, term: Term, are_factors: bool) -> list[Column]:
        every = self._columns.items()
        return [own for key, own in every if key in term and own.has_levels == are_factors]

    def has_slopes(self, term: Term) -> bool:
        return bool(self._of(term, are_factors=False))

    @cached_property
    def _units(self) -> Column:
        return crossed(self._of(self.terms[0], are_factors=True)).without_unused()

    @property
    def units(self) -> int:
        return len(self._units.levels)

    @cached_property
    def order(self) -> Array:
        inner = [own for term in self.terms[1:] for own in self._of(term, are_factors=True)]
        inner += [own for own in self._columns.values() if not own.has_levels]
        keys = [own.values.reshape(len(own), -1)[:, 0] for own in inner]
        return np.lexsort([*reversed(keys), self._units.values])

    def cells(self, term: Term) -> Array:
        """Of each row in that order, numbered unit by unit."""
        codes = self._units.values.astype(np.int64)
        for column in self._of(term - self.terms[0], are_factors=True):
            codes = np.unique(codes * len(column.levels) + column.values, return_inverse=True)[1]
        return codes[self.order]

    @cached_property
    def strata(self) -> list[Stratum]:
        sizes = np.bincount(self._units.values)
        if sizes.min() < sizes.max():
            usual = int(np.bincount(sizes).argmax())
            odd = int(np.flatnonzero(sizes != usual)[0])
            has = counted(int(sizes[odd]), "complete row")
            raise self._unbalanced(odd, f"has {has}, where others have {usual:,}")
        return strata(self.units, [self._in_one_unit(term) for term in self.terms])

    def _in_one_unit(self, term: Term) -> Array:
        """An error term's columns."""
        cells = self.cells(term).reshape(self.units, -1)
        cells = self._shared(cells - cells.min(axis=1, keepdims=True), term)
        if (count := int(cells.max()) + 1) > limits.TERMS:
            raise self.fitting.model.terms.error(
                f"{self.label(term)} has {count:,} cells in each unit; the limit is "
                f"{limits.TERMS:,}."
            )
        columns = 1.0 * (cells == np.arange(count)[:, None])
        for column in self._of(term, are_factors=False):
            values = self._shared(
                column.exact[self.order].reshape(self.units, len(cells), -1), term
            )
            columns = (columns * (values - values.mean(axis=0)).T[:, None]).reshape(-1, len(cells))
        return columns

    def _shared(self, values: Array, term: Term) -> Array:
        """What every unit has."""
        differs = (values != values[0]).reshape(self.units, -1).any(axis=1)
        if differs.any():
            odd = 0 if differs[1:].all() else int(differs.argmax())
            inner = self.label(term - self.terms[0])
            raise self._unbalanced(odd, f"has other cells of {inner} than the rest")
        return values[0]

    def _unbalanced(self, unit: int, problem: str) -> Exception:
        name = self.label(self.terms[0])
        return self.fitting.model.terms.too_little(
            f"Error() needs a balanced design, with no missing cells, but {name} "
            f"{self._units.levels[unit]} {problem}.",
            f"Leave it out with where(), or use every row: for a term that varies inside each "
            f"{name}, write F(A, robust=TRUE) ~ lm(y ~ A | {name}) | flip(cluster={name}).",
        )
