"""Running the analyses of a plan, and putting their numbers in the order of the result's rows."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.course import naming
from permformula.data.table import with_codes, with_columns
from permformula.engine.graph import Node, evaluate
from permformula.engine.runner import Engine
from permformula.engine.threads import one_blas_thread
from permformula.errors import FormulaError
from permformula.inference.exact import listed
from permformula.inference.intervals import Estimated, percentiles
from permformula.inference.inversion import balance_point, invert
from permformula.inference.testing import Tested, test
from permformula.inference.trial import Trial
from permformula.plan.analysis import FEW_ARRANGEMENTS, Analysis
from permformula.plan.classical import classical_test, welch_test
from permformula.plan.null import inversion
from permformula.plan.question import Question
from permformula.plan.testing import check_floor, tests_of
from permformula.records import cached_property, record
from permformula.results.intervals import estimates, is_read_off, read_off
from permformula.results.story import Story
from permformula.results.wording import story
from permformula.schemes.draws import Draw
from permformula.schemes.listing import Count, LeaveOneOut, Listing
from permformula.schemes.samplers import Sampler


@record
class Outcome:
    analyses: list[Analysis]
    engine: Engine  # on this machine alone: an executor may be gone when more is asked for
    tested: Tested | None
    estimated: list[Estimated]
    inverted: Array | None  # estimates, lower limits and upper limits

    @property
    def question(self) -> Question:
        return self.analyses[0].question

    @cached_property
    def live(self) -> list[Analysis]:
        return [analysis for analysis in self.analyses if not analysis.problem]

    @cached_property
    def trials(self) -> list[Trial]:
        return [analysis.trial for analysis in self.live]

    @cached_property
    def story(self) -> Story:
        return story(self.live[0])

    @cached_property
    def _order(self) -> Array:
        """By level, then by response, then by pair."""
        keys = (
            np.broadcast_arrays(
                own.place.pair_number, own.columns.repeat(len(own.items)), own.place.by
            )
            for own in self.analyses
        )
        return np.lexsort(np.hstack(list(keys)))

    @cached_property
    def live_row(self) -> Array:
        """For each row of the result, its place among the rows that ran; -1 for a spoiled one."""
        ran = np.repeat(
            [not own.problem for own in self.analyses], [own.size for own in self.analyses]
        )
        return np.where(ran, ran.cumsum() - 1, -1)[self._order]

    @cached_property
    def terms(self) -> list[str]:
        names = naming.terms(self.analyses)
        return [names[row] for row in self._order.tolist()]

    def by_row(self, values: Any, spoiled: Any = np.nan) -> Array:
        """From values for the rows that ran, on the last axis."""
        if len(self.analyses) == 1:
            return np.asarray(values)
        return np.where(self.live_row >= 0, np.asarray(values)[..., self.live_row], spoiled)

    @property
    def _cases(self) -> Array:
        cases = np.concatenate(
            [(own.frame.cases - own.gaps).repeat(len(own.items)) for own in self.analyses]
        )
        return cases if len(self.analyses) == 1 else cases[self._order]

    def of_estimates(self, name: str, spoiled: Any = np.nan) -> Array:
        return self.by_row(np.concatenate([getattr(one, name) for one in self.estimated]), spoiled)

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Those of `tidy()`, but for the terms."""
        tested, options = self.tested, self.question.test
        observed = np.concatenate([trial.observed for trial in self.trials])
        found = {"statistic": self.by_row(observed if self.inverted is None else self.inverted[0])}
        found["n"] = self._cases
        if tested and options:
            found |= {
                name: self.by_row(_counts(getattr(tested, name)), 0)
                for name in ("resamples", "undefined")
            }
            found["pvalue"] = self.by_row(tested.pvalue)
            if tested.extreme:
                found["extreme"] = self.by_row(_counts(tested.extreme), 0)
            adjusted = self.by_row(tested.pvalue if tested.adjusted is None else tested.adjusted)
            found["reject"] = (
                adjusted if options.adjusts_verdict else found["pvalue"]
            ) < options.alpha
            found |= {"pvalue_adjusted": adjusted} if len(adjusted) > 1 else {}
        else:
            found |= {name: self.of_estimates(name, 0) for name in ("resamples", "undefined")}
        if self.estimated:
            found |= {
                name: self.of_estimates(name) for name in ("low", "high", "standard_error", "bias")
            }
            if self.question.scheme.is_simulation:  # it estimates nothing, so it has no bias
                if self.question.scheme.is_observed:
                    found["statistic"] = found["statistic"] + found["bias"]
                found["bias"] = np.full(len(found["n"]), np.nan)
        elif self.inverted is not None:
            unknown = np.full(len(found["n"]), np.nan)
            found |= {"low": self.by_row(self.inverted[1]), "high": self.by_row(self.inverted[2])}
            found |= {"standard_error": unknown, "bias": unknown}
        return found

    def marked(self, row: int) -> tuple[str, float]:
        """The value that a row's resamples are set beside, and its name."""
        scheme, (index, own) = self.question.scheme, self.locate(row)
        if scheme.is_simulation and scheme.is_observed:
            return "mean", self.columns["statistic"][row]
        return "observed" if scheme.is_observed else "expected", self.trials[index].observed[own]

    def locate(self, row: int) -> tuple[int, int]:
        """Which trial a row of the result comes from, and which of its rows it is."""
        ends = np.cumsum([len(trial.observed) for trial in self.trials])
        index = int(np.searchsorted(ends, self.live_row[row], "right"))
        return index, int(self.live_row[row] - ends[index] + len(self.trials[index].observed))

    @property
    def undefined(self) -> Count:
        """The most resamples that any row left out. One with no statistic of its own used none."""
        has_value = ~np.isnan(self.columns["statistic"])
        return max(self.columns["undefined"][has_value | ~has_value.any()].tolist())

    def source(self, part: Analysis) -> tuple[Listing | LeaveOneOut | None, int]:
        """What stands in for the sampler in an analysis's replicates, and how many there are."""
        if source := self.question.scheme.listing(part.sampler):
            return source, source.count
        listing = (
            part.exact if isinstance(part.exact, Listing) else part.exact and listed(part.sampler)
        )
        if listing and (listing is part.exact or listing.count <= 10 * FEW_ARRANGEMENTS):
            return listing, listing.count
        return None, self._drawn.get(part, part.trial.resamples)

    @cached_property
    def _drawn(self) -> dict[Analysis, int]:
        """Where rows stopped on their own: the resamples that all the rows of an analysis had."""
        if not self.tested or self.tested.is_sure is None:
            return {}
        drawn = np.array([self.tested.resamples, self.tested.undefined], object).sum(axis=0)
        each = np.split(drawn, np.cumsum([own.size for own in self.live]))
        return {own: min(rows) for own, rows in zip(self.live, each, strict=False) if not own.exact}

    def collect(self, part: Analysis, node: Node, only: int | list[int] | None = None) -> Array:
        source, count = self.source(part)
        node = node if only is None else Node(lambda values: values[:, only], node)
        with one_blas_thread:
            return self.engine.collect(node, count, source)

    def distribution(self, null: bool) -> Array:
        """Resamples by rows, rerun from the seed if not kept. NaN pads shorter columns."""
        if null and self.tested and self.tested.values is not None:
            return self.by_row(self.tested.values)
        counts = [self.source(part)[1] for part in self.live]
        if max(counts) * len(self.live_row) > limits.KEPT_VALUES:
            raise FormulaError(
                f"The distribution has over {limits.KEPT_VALUES:,} values, which is the limit."
            )
        blocks = []
        for index, (part, trial) in enumerate(zip(self.live, self.trials, strict=True)):
            kept = self.estimated[index].values if self.estimated and not null else None
            own = (
                self.collect(part, trial.null_node if null else trial.node)
                if kept is None
                else kept
            )
            blocks.append(
                own
                if len(own) == max(counts)
                else np.pad(own, [(0, max(counts) - len(own)), (0, 0)], constant_values=np.nan)
            )
        return self.by_row(blocks[0] if len(blocks) == 1 else np.hstack(blocks))

    def draw(self, part: Analysis, number: int) -> Callable[[Sampler], Draw]:
        source = self.source(part)[0]
        return lambda sampler: (source or sampler).draw(self.engine.key, number, 1)

    def value(self, part: Analysis, number: int) -> Array:
        return evaluate(part.trial.node, self.draw(part, number))[0]

    def table(self, part: Analysis, draw_of: Callable[[Sampler], Draw]) -> pd.DataFrame:
        """A resample as its user sees it."""
        frame = part.resampled(draw_of)
        frame = frame.evaluated(part.question.statistic.variables) if part.redone else frame
        table = frame.as_pandas()
        if frame.counts is not None or self.question.counts:
            counts = np.ones(frame.length, np.int64) if frame.counts is None else frame.counts
            table = with_columns(table, {self.counts_name(frame.table.names): counts})
        return with_codes(table, frame.table.codes)

    def counts_name(self, table: Container[str]) -> str:
        counts = self.question.counts
        return counts.label if counts and counts.label in table else "count"

    def middle(self, row: int) -> Array:
        """The plain percentiles of a row's resamples, at the level of the interval."""
        (index, own), options = self.locate(row), self.question.interval
        assert options
        kept, part = self.estimated[index].values, self.live[index]
        values = self.collect(part, part.trial.node, own) if kept is None else kept[:, own]
        return percentiles(values, options.level)

    def null_ranges(self, rows: list[int], alpha: float) -> Array:
        """The middle of each of these rows' null distributions: lower ends, and upper ends."""
        ranges, located = np.empty((2, len(rows))), np.array([self.locate(row) for row in rows])
        for index in np.unique(located[:, 0]):
            own = located[:, 0] == index
            values = self.collect(
                self.live[index], self.trials[index].null_node, located[own, 1].tolist()
            )
            ranges[:, own] = np.nanquantile(
                values, [alpha / 2, 1 - alpha / 2], axis=0, method="nearest"
            )
        return ranges

    @cached_property
    def welch(self) -> tuple[Array, bool] | None:
        """Welch's p-values, and whether they come from the same shuffles."""
        options, welchs = self.question.test, [welch_test(part) for part in self.live]
        if not options or not any(welchs):
            return None
        pvalues, same = [], True
        for part, welch in zip(self.live, welchs, strict=True):
            pvalues.append(np.full(part.size, np.nan))
            if welch:
                source = self.source(part)[0]
                listing = source if isinstance(source, Listing) else None
                same &= bool(listing) or not part.exact
                with one_blas_thread, np.errstate(all="ignore"):
                    unadjusted = replace(options, adjustment="holm")
                    welch = replace(welch, resamples=self.source(part)[1])
                    pvalues[-1] = test([welch], [listing], unadjusted, self.engine).pvalue
        return self.by_row(np.concatenate(pvalues)), same

    @cached_property
    def classical(self) -> tuple[str, Array] | None:
        """The theory-based test of the same question, where there is one."""
        if not self.tested:
            return None
        pvalues = []
        for part, tails in zip(self.live, self.tested.tails, strict=True):
            with np.errstate(all="ignore"):
                if not (found := classical_test(part)):
                    return None
            name, (greater, less) = found
            both = np.minimum(2 * np.minimum(greater, less), 1)
            pvalues.append({"greater": greater, "less": less}.get(tails.side, both).T.ravel())
        return name, self.by_row(np.concatenate(pvalues))


def _counts(counts: list[Count]) -> Array:
    """Counts of arrangements can pass 64 bits; then they stay Python's own numbers."""
    return np.array(counts, np.int64 if max(counts) < 2**63 else object)


def outcome(analyses: list[Analysis], engine: Engine) -> Outcome:
    question, live = analyses[0].question, [own for own in analyses if not own.problem]
    tested: Tested | None = None
    estimated, inverted = [], None
    if question.test:
        tested = read_off(live, engine) if is_read_off(live[0]) else tests_of(live, engine)
        if not np.count_nonzero(tested.pvalue >= 0):
            raise question.statistic.expr.error("The statistic is undefined in every resample.")
        check_floor(live, tested)
    if question.inverts:
        inverted = np.hstack([_inverted(own, engine) for own in live])
    elif question.interval:
        estimated = estimates(live, engine)
    return Outcome(analyses, Engine(engine.key, None, engine.progress), tested, estimated, inverted)


def _inverted(analysis: Analysis, engine: Engine) -> Array:
    own, question, found = inversion(analysis), analysis.question, []
    assert question.interval and question.test
    for row, (estimate, scale) in enumerate(zip(own.estimates, own.scales, strict=True)):
        shifted = partial(own.shifted, row)
        with np.errstate(all="ignore"):
            if own.are_guesses:
                estimate = balance_point(shifted, estimate, scale, engine)
            level, options = question.interval.level, question.test
            ends = invert(shifted, estimate, scale, level, options, engine, own.is_smooth)
        found.append((estimate, *ends))
    return np.transpose(found)
