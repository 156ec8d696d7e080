"""Running the parts of a plan, and putting their numbers in the order of the result's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node, evaluate
from permformula.engine.runner import Engine
from permformula.engine.threads import one_blas_thread
from permformula.errors import FormulaError
from permformula.inference import intervals
from permformula.inference.exact import listed
from permformula.inference.intervals import Estimated
from permformula.inference.inversion import balance_point, invert
from permformula.inference.testing import KEPT, Tested, test
from permformula.inference.trial import Trial
from permformula.plan import naming
from permformula.plan.context import Context
from permformula.plan.part import FEW_ARRANGEMENTS, Part
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.listing import Count, LeaveOneOut, Listing
from permformula.schemes.samplers import Sampler


@record
class Outcome:
    context: Context
    parts: list[Part]
    engine: Engine  # on this machine alone: an executor may be gone when more is asked for
    tested: Tested | None
    estimated: list[Estimated]
    inverted: Array | None  # estimates, lower limits and upper limits

    @cached_property
    def live(self) -> list[Part]:
        return [part for part in self.parts if part.trial]

    @cached_property
    def trials(self) -> list[Trial]:
        return [part.trial for part in self.parts if part.trial]

    @cached_property
    def _order(self) -> Array:
        return np.lexsort(np.hstack([part.labels.places for part in self.parts]))

    @cached_property
    def live_row(self) -> Array:
        """For each row of the result, its place among the rows that ran; -1 for a spoiled one."""
        ran = np.repeat(
            [bool(part.trial) for part in self.parts], [len(part.labels) for part in self.parts]
        )
        return np.where(ran, ran.cumsum() - 1, -1)[self._order]

    @cached_property
    def terms(self) -> list[str]:
        names = naming.terms(self.parts, self.context.spec)
        return [names[row] for row in self._order.tolist()]

    def by_row(self, values: Any, spoiled: Any = np.nan) -> Array:
        """From values for the rows that ran, on the last axis."""
        if len(self.parts) == 1:
            return np.asarray(values)
        return np.where(self.live_row >= 0, np.asarray(values)[..., self.live_row], spoiled)

    def of_parts(self, value: Callable[[Part], Any]) -> Array:
        if len(self.parts) == 1:
            return np.full(len(self.parts[0].labels), value(self.parts[0]))
        return np.repeat(
            [value(part) for part in self.parts], [len(part.labels) for part in self.parts]
        )[self._order]

    def of_estimates(self, name: str, spoiled: Any = np.nan) -> Array:
        return self.by_row(np.concatenate([getattr(one, name) for one in self.estimated]), spoiled)

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Those of `tidy()`, but for the terms."""
        tested, options = self.tested, self.context.settings.test
        observed = np.concatenate([trial.observed for trial in self.trials])
        found = {"statistic": self.by_row(observed if self.inverted is None else self.inverted[0])}
        found["n"] = self.of_parts(lambda part: part.cases)
        if tested and options:
            found |= {
                name: self.by_row(_counts(getattr(tested, name)), 0)
                for name in ("resamples", "undefined")
            }
            found |= {
                "pvalue": self.by_row(tested.pvalue),
                "extreme": self.by_row(_counts(tested.extreme), 0),
            }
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
        elif self.inverted is not None:
            unknown = np.full(len(found["n"]), np.nan)
            found |= {"low": self.by_row(self.inverted[1]), "high": self.by_row(self.inverted[2])}
            found |= {"standard_error": unknown, "bias": unknown}
        return found

    def locate(self, row: int) -> tuple[int, int]:
        """Which trial a row of the result comes from, and which of its rows it is."""
        ends = np.cumsum([len(trial.observed) for trial in self.trials])
        index = int(np.searchsorted(ends, self.live_row[row], "right"))
        return index, int(self.live_row[row] - ends[index] + len(self.trials[index].observed))

    def source(self, part: Part) -> tuple[Listing | LeaveOneOut | None, int]:
        """What stands in for the sampler in a part's replicates, and how many there are."""
        assert part.trial
        if self.context.scheme.name == "jackknife":
            return (source := LeaveOneOut(part.trial.sampler)), source.count
        listing = (
            part.exact
            if isinstance(part.exact, Listing)
            else part.exact and listed(part.trial.sampler)
        )
        if listing and (listing is part.exact or listing.count <= 10 * FEW_ARRANGEMENTS):
            return listing, listing.count
        return None, part.trial.resamples

    def collect(self, part: Part, node: Node, only: int | list[int] | None = None) -> Array:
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

    def draw(self, part: Part, number: int) -> Callable[[Sampler], Draw]:
        source = self.source(part)[0]
        return lambda sampler: (source or sampler).draw(self.engine.key, number, 1)

    def value(self, part: Part, number: int) -> Array:
        assert part.trial
        return evaluate(part.trial.node, self.draw(part, number))[0]

    def counts_in(self, table: pd.DataFrame) -> Array:
        counts = self.context.spec.steps.get("counts")
        return table[counts.args["column"].label].to_numpy() if counts else np.ones(len(table))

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
        options = self.context.settings.test
        if not options or not any(part.welch for part in self.live):
            return None
        pvalues, same = [], True
        for part, trial in zip(self.live, self.trials, strict=True):
            pvalues.append(np.full(len(trial.observed), np.nan))
            if part.welch:
                source = self.source(part)[0]
                listing = source if isinstance(source, Listing) else None
                same &= bool(listing) or not part.exact
                with one_blas_thread, np.errstate(all="ignore"):
                    unadjusted = replace(options, adjustment="holm")
                    pvalues[-1] = test([part.welch()], [listing], unadjusted, self.engine).pvalue
        return self.by_row(np.concatenate(pvalues)), same

    @cached_property
    def classical(self) -> tuple[str, Array] | None:
        """The theory-based test of the same question, where there is one."""
        if not self.tested or not all(p.story.is_classical and p.classical for p in self.live):
            return None
        pvalues = []
        for part, tails in zip(self.live, self.tested.tails, strict=True):
            with np.errstate(all="ignore"):
                name, (greater, less) = part.classical()  # type: ignore[misc]
            pvalues.append(
                {"greater": greater, "less": less}.get(
                    tails.side, np.minimum(2 * np.minimum(greater, less), 1)
                ).T.ravel()
            )
        return name, self.by_row(np.concatenate(pvalues))


def _counts(counts: list[Count]) -> Array:
    """Counts of arrangements can pass 64 bits; then they stay Python's own numbers."""
    return np.array(counts, np.int64 if max(counts) < 2**63 else object)


def outcome(context: Context, parts: list[Part], engine: Engine) -> Outcome:
    settings, live = context.settings, [part for part in parts if part.trial]
    trials = [part.trial for part in live if part.trial]
    tested = (
        test(trials, [part.exact for part in live], settings.test, engine)
        if settings.test
        else None
    )
    if tested and not np.count_nonzero(tested.pvalue >= 0):
        raise context.spec.statistic.error("The statistic is undefined in every resample.")
    estimated = (
        _estimated(live, context, engine) if settings.interval and not settings.inverts else []
    )
    inverted = (
        np.hstack([_inverted(part, context, engine) for part in live]) if settings.inverts else None
    )
    return Outcome(
        context, parts, Engine(engine.key, None, engine.progress), tested, estimated, inverted
    )


def _estimated(parts: Sequence[Part], context: Context, engine: Engine) -> list[Estimated]:
    options, estimated = context.settings.interval, []
    assert options
    keeps = (
        len(parts) == 1
        or sum(len(part.labels) for part in parts) * context.scheme.resamples <= KEPT
    )
    for part in parts:
        assert part.trial
        if context.scheme.name == "jackknife":
            one = intervals.jackknife(part.trial, options, engine)
        else:
            cases = part.on_cases() if part.on_cases and options.method == "bca" else None
            one = intervals.bootstrap(part.trial, options, engine, cases)
        estimated.append(one if keeps else replace(one, values=None))
    if not any((one.resamples > 0).any() for one in estimated):
        raise context.spec.statistic.error(
            "The statistic, or its standard error, is undefined in every resample."
        )
    return estimated


def _inverted(part: Part, context: Context, engine: Engine) -> Array:
    inversion, settings = part.inversion, context.settings
    assert inversion and settings.interval and settings.test
    level, options, found = settings.interval.level, settings.test, []
    for row, (estimate, scale) in enumerate(
        zip(inversion.estimates, inversion.scales, strict=True)
    ):
        shifted = partial(inversion.shifted, row)
        with np.errstate(all="ignore"):
            if inversion.are_guesses:
                estimate = balance_point(shifted, estimate, scale, engine)
            found.append((estimate, *invert(shifted, estimate, scale, level, options, engine)))
    return np.transpose(found)
