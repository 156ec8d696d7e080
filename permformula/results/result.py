"""What a test or an interval returns."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.course import fits, naming
from permformula.data.sources import StoredTable
from permformula.data.table import Table
from permformula.plan.signals import is_along_signal
from permformula.records import cached_property
from permformula.results import display
from permformula.results.clusters import cluster_table
from permformula.results.outcome import Outcome
from permformula.results.report import report
from permformula.results.wording import success

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


FEW_ROUNDS = 15


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


class Result:
    """Attributes are floats and arrays for one quantity, labelled pandas objects for several."""

    def __init__(self, formula: str, seed: int, outcome: Outcome) -> None:
        self.formula, self.seed, self._outcome = formula, seed, outcome

    def _labelled(self, values: Array, name: str) -> Any:
        if values.shape[-1] == 1:
            return values.item() if values.ndim == 1 else values[:, 0]
        terms = pd.Index(self._outcome.terms, name="term")
        if values.ndim == 1:
            return pd.Series(values, terms, name=name)
        return pd.DataFrame(values, columns=terms)

    def _column(self, name: str) -> Any:
        if name not in self._outcome.columns:
            kind = (
                "a test: add | test()"
                if name.startswith(("pvalue", "reject"))
                else "an interval: use resample()"
            )
            raise AttributeError(f"This result has no {name}, which comes with {kind}.")
        return self._labelled(self._outcome.columns[name], name)

    @property
    def statistic(self) -> Any:
        return self._column("statistic")

    @property
    def pvalue(self) -> Any:
        return self._column("pvalue")

    @property
    def pvalue_adjusted(self) -> Any:
        """For a lone quantity, its p-value."""
        return self._column(
            "pvalue_adjusted" if "pvalue_adjusted" in self._outcome.columns else "pvalue"
        )

    @property
    def reject(self) -> Any:
        return self._column("reject")

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """A row for each cluster of a signal."""
        if not is_along_signal(self._outcome.question):
            raise AttributeError('This result has no clusters, which come with adjust("cluster").')
        return cluster_table(self._outcome)

    @property
    def classical_pvalue(self) -> Any:
        """Of the theory-based test of the same question; None where there is none."""
        classical = self._outcome.classical
        return classical and self._labelled(classical[1], "classical_pvalue")

    @property
    def confidence_interval(self) -> ConfidenceInterval:
        return ConfidenceInterval(self._column("low"), self._column("high"))

    @property
    def standard_error(self) -> Any:
        return self._column("standard_error")

    @cached_property
    def null_distribution(self) -> Any:
        """For an exact test past listing, random arrangements drawn from it."""
        self._column("pvalue")
        return self._labelled(self._outcome.distribution(null=True), "")

    @cached_property
    def bootstrap_distribution(self) -> Any:
        if not self._outcome.estimated and self._outcome.question.scheme.makes_null:
            raise AttributeError("This result has no bootstrap_distribution: use resample().")
        return self._labelled(self._outcome.distribution(null=False), "")

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row for each resample, run again from the seed if they were too many to keep."""
        outcome = self._outcome
        part = outcome.live[0]
        if fits.has_report(part) and len(outcome.analyses) == 1:
            with np.errstate(all="ignore"):
                return fits.report(part, lambda node: outcome.collect(part, node))
        values = outcome.distribution(null=outcome.question.scheme.makes_null)
        return naming.replicates(values, outcome.terms, part)

    def tidy(self) -> pd.DataFrame:
        """A row for each quantity."""
        columns = self._outcome.columns.items()
        return pd.DataFrame(
            {"term": self._outcome.terms} | {n: pd.Series(v, dtype=v.dtype) for n, v in columns}
        )

    def report(self) -> str:
        """One sentence for a paper: the estimate, its interval or p-value, and the method."""
        from permformula.results.sentence import sentence

        return sentence(self._outcome)

    def sample(self, i: int) -> pd.DataFrame:
        """The data as it was in resample `i`, counting from 0."""
        outcome = self._outcome
        # Levels of by() have rows of their own; other parts redraw the same rows again.
        parts = list({part.place.by: part for part in reversed(outcome.live)}.values())[::-1]
        count = min(outcome.source(part)[1] for part in parts)
        if not isinstance(i, int | np.integer) or not -count <= i < count:
            raise IndexError(f"There are {count:,} resamples, numbered from 0; there is no {i!r}.")
        return pd.concat(
            [outcome.table(part, outcome.draw(part, int(i) % count)) for part in parts],
            ignore_index=True,
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "auto",
        term: str | None = None,
        cutoff: float | tuple[float, float] | None = None,
        binwidth: float | None = None,
        curve: bool = False,
    ) -> Any:
        """Draw the resamples, and return the matplotlib axes.

        `kind` is "histogram", "dots", "forest" or "estimation"; `term` picks one of several
        quantities. A few quantities get a panel each (an array of axes), unless `ax` is given.
        `cutoff` shades the tail beyond one value, or those beyond two. `curve` adds theory's.
        """
        from permformula.results.plots import Look, plot

        return plot(self._outcome, ax, term, Look(kind, cutoff, binwidth, curve))

    def plot_resamples(self, count: int = 5) -> Figure:
        """Draw the data beside its first few resamples."""
        from permformula.results.gallery import gallery

        return gallery(self._outcome, [self.sample(i) for i in range(count)])

    def animate(self, count: int = 50) -> FuncAnimation:
        """Build the distribution one resample at a time. It plays in a notebook."""
        from permformula.results.animation import animation

        return animation(self._outcome, self.sample, count)

    def head(self, n: int = 5) -> pd.DataFrame:
        """The first rows of `replicates`."""
        return self.replicates.head(n)

    def __getitem__(self, key: Any) -> Any:
        """A column of `replicates`, or whatever else pandas takes between brackets."""
        return self.replicates[key]

    __iter__ = None  # `[]` must not make it look like a sequence

    @property
    def _is_a_few_rounds(self) -> bool:
        """So few rounds of `do` are there to be looked at, one by one."""
        outcome = self._outcome
        return (
            bool(outcome.question.spec.presentation)
            and outcome.source(outcome.live[0])[1] in range(1, FEW_ROUNDS + 1)
            and not outcome.question.spec.steps
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a result come back from another process; plain pickle cannot carry closures."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps((self.formula, self.seed, self._outcome)),)

    def __repr__(self) -> str:
        if self._is_a_few_rounds:
            return self.replicates.to_string()
        return display.text(report(self.formula, self.seed, self._outcome))

    def _repr_html_(self) -> str:
        if self._is_a_few_rounds:
            return self.replicates.to_html()
        return display.html(report(self.formula, self.seed, self._outcome))

    def _as_table(self) -> Table:
        """The replicates, with their rounding errors, so that a later comparison keeps its ties."""
        table, outcome = StoredTable(self.replicates, len(self.replicates)), self._outcome
        for summary in outcome.question.statistic.summaries[:1] if "prop" in table else ():
            table.aliases = {f"prop_{success(outcome.live[0], summary)}": "prop"}
        if len(table.names) == len(outcome.terms):
            tolerances = outcome.by_row(
                np.concatenate([trial.tolerance for trial in outcome.trials]), 0
            )
            table.noise = dict(zip(table.names, tolerances.tolist(), strict=True))
        return table


def _unpickled(state: bytes) -> Result:
    return Result(*pickle.loads(state))
