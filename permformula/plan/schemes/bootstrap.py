"""The schemes that draw whole rows: `resample()`, `jackknife()`, and mosaic's `sample()`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.confidence.method import NoIntervalError
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.engine.graph import Node, evaluate
from permformula.engine.runner import Engine
from permformula.errors import counted
from permformula.inference import intervals
from permformula.inference.options import IntervalOptions
from permformula.inference.trial import Trial
from permformula.language.spec import Step
from permformula.language.syntax import Expr, as_call
from permformula.plan import options
from permformula.plan.models import Fit
from permformula.plan.schemes import collapsing
from permformula.plan.schemes.base import (
    Arrangement,
    Scheme,
    Words,
    how_many,
    unfit_rows,
    varies_inside,
)
from permformula.plan.schemes.copies import Copies, given_clusters, names_clusters
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw, LeftOut, Observed
from permformula.schemes.listing import LeaveOneOut
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units
from permformula.schemes.tables import Multinomial
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits

MATCHED_SETS = 10  # with fewer, drawing whole blocks would tell next to nothing


@record
class Bootstrap(Scheme):
    """Efron's (1979); with `block`, the circular block bootstrap of Politis and Romano (1992)."""

    block: int | None = None
    is_textbook: bool = True  # a stratum of m draws from all m, and so varies too little

    is_random, usual_interval = True, "auto"

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        block = step.args.get("block")
        if block and "cluster" in step.args:
            raise block.error(
                "block= and cluster= are two ways to keep rows together.", "Choose one."
            )
        length = options.whole(block, scope, "block", limits.EXPANDED_ROWS) if block else None
        return cls(step, statistic, *how_many(step, scope, can_list=False), block=length)

    @property
    def is_restricted(self) -> bool:
        return super().is_restricted or bool(self.block)

    def check_test(self, step: Step) -> None:
        if self.is_simulation or not self.is_random:
            super().check_test(step)

    def refuse_f(self) -> None:
        inside = f"cluster={self.cluster.expr.text}" if self.cluster else ""
        for measure in self.statistic.measures:
            if as_call(measure.call, "F", "anova"):
                raise measure.call.error(
                    "These resamples give an F no interval, and a test that rejects too often.",
                    f"Write F(x, robust=TRUE) ~ lm(y ~ x) | flip({inside}).",
                )

    def for_defaults(self) -> Scheme:
        if self.cluster:
            self.refuse_f()
        return replace(self, is_textbook=False) if self.within else self

    def unfit_draws(self, draws: Array) -> str:
        return (
            super().unfit_draws(draws)
            if self.is_simulation or not self.is_random
            else unfit_rows(draws)
        )

    def groups_ride(self, frame: Frame, labels: Array) -> bool:
        """Whether the groups' sizes are left to chance, as where clusters span groups."""
        return bool(self.cluster and varies_inside(labels, frame[self.cluster]))

    def sampler(self, units: Units, stream: int, in_order: bool) -> Sampler:
        """`in_order` where it matters which position receives a row, and not just which group."""
        if not self.block:
            self.refuse_lone_units(units)
            if self.is_textbook or units.pools[1].min() >= samplers.TILED_ROWS:
                return samplers.replacing(units, stream, in_order)
            return samplers.Bootknife(units, stream)
        if self.block >= (shortest := int(units.pools[1].min())):
            raise self.step.args["block"].error(
                f"Blocks of {self.block} need a longer series than {counted(shortest, 'row')}.",
                "A usual length is the cube root of the series' own.",
            )
        return samplers.Blocks(units, stream, self.block)

    def refuse_lone_units(self, units: Units) -> None:
        if self.is_textbook or not self.within:
            return
        label = self.within.label
        if units.pools[1].min() == 1 and len(units) > len(units.table):
            where = f"{label} has only one {self.cluster.label if self.cluster else 'row'}"
            raise self.within.expr.too_little(
                f"Some {where}{' of a group' if units.groups > 1 else ''}, so nothing shows how "
                "much that varies.",
                f"Merge it with a similar {label}; or, to draw whole ones, write "
                f"resample(cluster={self.within.expr.text}).",
            )

    def _are_matched_sets(self, units: Units) -> bool:
        """Many blocks, some with a lone row of a group: only whole ones show how that varies."""
        if self.is_textbook or self.cluster or self.block:
            return False
        return len(units.table) >= MATCHED_SETS and bool((units.table == 1).any())

    def collapsed(self, frame: Frame, stream: int, rides: bool) -> Arrangement | None:
        return collapsing.resampled(frame, self.statistic, stream, rides)

    def _without_strays(self, frame: Frame) -> Frame:
        """A row that lacks a label, and is alone in its set, is drawn with the largest set.

        Such rows are drawn only for the sake of terms like `scale(y)`. A set of one would never
        vary, and so would leave the interval without limits.
        """
        factors = [own for own in (self.statistic.groups, self.within) if own]
        if self.cluster or not any(frame[own].levels[-1:] == ("<NA>",) for own in factors):
            return frame
        codes = np.array([frame[own].values for own in factors])
        _, first, cell, sizes = np.unique(codes, True, True, True, axis=1)
        lacks = np.any([frame.read(own).missing for own in factors], axis=0)
        largest = first[np.argmax(sizes * ~lacks[first])]
        rows = np.where(lacks & (sizes[cell.ravel()] == 1), largest, np.arange(frame.length))
        return frame.with_values({own: frame[own].take(rows).without_unused() for own in factors})

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        frame = self._without_strays(frame)
        labels, groups = self.statistic.grouping(frame)
        if self.given is not None:
            sampler = self.as_given(samplers.Replace(Units(0 * labels)), frame)
            return Arrangement(
                frame, frame, Sample(sampler, labels, groups, False, riding=groups > 1)
            )
        rides = groups > 1 and self.groups_ride(frame, labels)
        by_row = frame.counts is None and (self.needs_cases() or self.redone(frame))
        if not by_row and (found := self.collapsed(frame, stream, rides)):
            return found
        keys = [] if self.block or not self.is_observed else self.sort_keys(frame)
        order, clusters, units = self.units(frame, labels, groups, keys, groups > 1 and not rides)
        if rides:
            units = Units(np.zeros(len(units), np.int8), 1, units.strata)
        elif groups > 1:
            if self._are_matched_sets(units):
                args = {"cluster": self.step.args["within"]}
                whole = replace(self, step=replace(self.step, args=args), is_textbook=True)
                return whole.arrange(frame, stream)
            units = replace(units, strata=units.stratum * groups + units.labels)
        sampler = self.sampler(units, stream, in_order=False)
        self.check_varies(units, groups)
        sample = Sample(
            sampler, labels if order is None else labels[order], groups, False, clusters, rides
        )
        return Arrangement(frame, frame.take(order), sample, order, clusters)

    def held(self) -> list[Expr]:
        """So that groups, coefficients and predictions keep their meaning."""
        held = [*super().held(), *(self.statistic.groups.exprs if self.statistic.groups else ())]
        for fitting in self.statistic.fittings:
            for variable in (*fitting.predictors.values(), *fitting.offsets):
                parts = (e for e in variable.expr.walk() if as_call(e, "poly"))
                held += variable.exprs if "predict" in self.statistic.expr.functions else parts
        return held

    def _is_cluster(self, variable: Variable, frame: Frame) -> bool:
        """Whether it has a level for each cluster that is drawn."""
        if not self.cluster or not self.is_random or self.given is not None:
            return False
        return frame[variable].has_levels and names_clusters(variable.exprs, self.cluster)

    def cluster_terms(self, frame: Frame) -> list[Variable]:
        found: list[Variable] = []
        for fitting in self.statistic.fittings:
            found += fitting.predictors.values()
            if fitting.model.family != "gaussian" or self.reading_other_rows(frame.scope):
                found += fitting.effects  # they then have columns
        found = [variable for variable in found if self._is_cluster(variable, frame)]
        if self.cluster and self.is_random and self.given is None:
            found += given_clusters(self.statistic, self.cluster)
        return found

    def redone(self, frame: Frame) -> list[Variable]:
        return [*self.reading_other_rows(frame.scope), *self.cluster_terms(frame)]

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, (draw,) = arrangement.data, draws
        if isinstance(arrangement, collapsing.Collapsed):
            if data.counts is None:
                return data.redrawn(np.concatenate(arrangement.members(draw)))
            rows, _, counts = arrangement.counted(draw)
            return replace(data.redrawn(rows), counts=counts)
        units, resamples, size = _units_drawn(draw)
        places, in_resample = units, resamples
        if arrangement.clusters is not None:
            sizes = np.bincount(arrangement.clusters)
            lengths = sizes[units]
            places = (sizes.cumsum()[units] - lengths.cumsum()).repeat(lengths) + np.arange(
                lengths.sum()
            )
            in_resample = resamples.repeat(lengths)
        rows = places if arrangement.order is None else arrangement.order[places]
        is_drawn = not isinstance(draw, Observed | LeftOut)
        rows = rows if is_drawn else rows[np.lexsort((rows, in_resample))]  # as in the table
        kept = data.without(self.reading_other_rows(data.scope))
        stack = kept.redrawn(rows, resamples=in_resample, size=size)
        whole = self.cluster or self.within
        if not whole or arrangement.clusters is None or not is_drawn:
            return stack
        copies = Copies(units, resamples, lengths)
        return copies.relabelled(stack, data, self.statistic, whole, self.cluster_terms(data))

    def refits(self, fit: Fit, arrangement: Arrangement) -> Refits:
        counts = arrangement.sample.weights(0, np.arange(fit.frame.length))
        if not any(self._is_cluster(own, fit.frame) for own in fit.fitting.effects):
            return Refits(fit.regression, counts=counts)
        copies = Node(
            lambda draw: np.maximum(draw.weights(0) - 1.0, 0).sum(axis=1),
            arrangement.sample.sampler,
            roundings=0,
        )
        return Refits(fit.regression, counts=counts, copies=copies)

    def stated(self, arrangement: Arrangement, null: float | None) -> dict[str, Any]:
        return {} if null is None else {"mu": null}

    def null_node(
        self, trial: Trial, null: float | None, place: Expr
    ) -> tuple[Quantity, Node | None]:
        """The bootstrap distribution, moved to the null value."""
        quantity = trial.quantity
        if quantity.pivot:
            return quantity, quantity.pivot()
        if quantity.is_size:
            raise place.error(
                "This statistic only grows with any effect, so its bootstrap cannot be moved to a "
                "null.",
                "Write shuffle(), or shuffle(replace=TRUE) for a bootstrap test.",
            )
        value = quantity.neutral if null is None else null
        if value is None:
            raise place.error(
                "The test needs the value to test.", "Write, for example, test(null=0)."
            )
        if quantity.is_ratio and np.any(value <= 0):
            raise place.error(
                "The null value of a ratio must be above 0.", "No effect is test(null=1)."
            )
        seen = trial.observed.reshape(-1, len(quantity.items)).T
        if quantity.is_ratio:
            return replace(quantity, neutral=value), Node(lambda v: v / seen * value, quantity.node)
        return replace(quantity, neutral=value), Node(lambda v: v - seen + value, quantity.node)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        sample = arrangement.sample
        sizes = ", each group keeping its size" if sample.groups > 1 and not sample.riding else ""
        if self.within and not self.cluster and arrangement.clusters is not None:
            label = self.within.label
            return (
                f"each {label} is drawn whole, with replacement: some are too small to draw inside"
            )
        knife = ""
        if sample.sampler.is_unbiased:
            knife = f", after one {self.cluster.label if self.cluster else 'row'} is set aside"
        return f"rows are drawn with replacement{sizes}{self.restrictions}{knife}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        sizes = arrangement.sample.sampler.units.sizes
        if len(sizes) > 1 and sizes.min() == 1:
            return ["A group of one never varies, so the resamples leave its uncertainty out."]
        return []

    @property
    def restrictions(self) -> str:
        runs = f", in runs of {self.block} neighbouring rows" if self.block else ""
        return runs + super().restrictions


def _units_drawn(draw: Draw) -> tuple[Array, Array, int]:
    """Those of all the resamples in turn, the resample of each, and how many there are."""
    members = [draw.members(group) for group in range(draw.groups)]
    size = len(members[0])
    if all(isinstance(own, np.ndarray) for own in members):
        units = np.array(
            members[0] if len(members) == 1 else np.hstack(members), np.int64, order="C"
        )
        return units.ravel(), np.arange(size).repeat(units.shape[1]), size
    each = [np.concatenate(own) for own in zip(*members, strict=True)]
    return np.concatenate(each), np.arange(size).repeat(list(map(len, each))), size


@record
class Jackknife(Bootstrap):
    """Each row or cluster is left out in turn (Quenouille, 1949; Tukey, 1958)."""

    verb, title, is_random = "jackknife", "Jackknife", False

    def collapsed(self, frame: Frame, stream: int, rides: bool) -> Arrangement | None:
        return None if frame.counts is None else super().collapsed(frame, stream, rides)

    def check_method(self, wanted: IntervalOptions, place: Expr) -> None:
        if wanted.method not in ("auto", "se"):
            raise place.error(
                'The jackknife gives a standard error, so the only method to name is "se".',
                "Remove method=, or use resample().",
            )

    def listing(self, sampler: Sampler) -> LeaveOneOut:
        return LeaveOneOut(sampler)

    def estimated(
        self, trial: Trial, wanted: IntervalOptions, engine: Engine, cases: Trial | None
    ) -> intervals.Estimated:
        is_rough = any(
            own.sorts and not own.options.get("trim") for own in self.statistic.summaries
        )
        if is_rough and wanted.method == "auto" and trial.quantity.estimate().method.leaves_out:
            raise NoIntervalError(
                "The jackknife's standard error of a quantile is too unreliable for an interval.",
                "Use resample().",
            )
        return intervals.jackknife(trial, wanted, engine)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        return f"each {self.cluster.label if self.cluster else 'row'} is left out in turn"

    def notes(self, arrangement: Arrangement) -> list[str]:
        if any(own.sorts for own in self.statistic.summaries):
            return ["The jackknife's standard error of a quantile is unreliable; use resample()."]
        return []


@record
class DrawRows(Bootstrap):
    """mosaic's `resample(D)` and `sample(D, size)`. Each row takes its group along."""

    again: bool = True  # with replacement
    size: int | None = None
    shares: tuple[float, ...] = ()
    parts_held: tuple[Expr, ...] = ()  # where one column is drawn: it, and what stands beside it

    usual_interval = "percentile"

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        size, shares = step.args.get("size"), step.args.get("p")
        return cls(
            step,
            statistic,
            *how_many(step, scope, can_list=False),
            again=step.replace,
            size=options.whole(size, scope, "size", limits.EXPANDED_ROWS) if size else None,
            shares=options.numbers(shares, scope, "prob") if shares else (),
        )

    def __post_init__(self) -> None:
        self.is_simulation = not self.again or bool(self.size or self.shares)
        self.is_observed = not self.shares
        self.title = "Sampling distribution" if self.is_simulation else ""
        if not self.again:
            self.verb, self.noun = "sample", "samples"

    def check(self) -> None:
        if self.shares and (
            self.statistic.measures
            or any(
                not s.is_built_in or (s.sorts and not s.options.get("trim"))
                for s in self.statistic.summaries
            )
        ):
            raise self.call.error(
                "With prob=, the statistic must be built from sums.",
                "Use mean, sd, sum, prop or tally.",
            )

    def needs_cases(self) -> bool:
        return super().needs_cases() or not self.again or bool(self.shares)

    def groups_ride(self, frame: Frame, labels: Array) -> bool:
        return not (self.again and self.within) or bool(varies_inside(labels, frame[self.within]))

    def collapsed(self, frame: Frame, stream: int, rides: bool) -> Arrangement | None:
        return collapsing.resampled(frame, self.statistic, stream, rides, self.size)

    def sampler(self, units: Units, stream: int, in_order: bool) -> Sampler:
        if self.size and units.strata is not None:
            raise self.call.error("A size cannot be combined with groups=.")
        if not self.again and (self.size or 0) > len(units):
            raise self.call.error(
                f"{self.size:,} rows cannot be drawn from {len(units):,} without replacement."
            )
        if not self.again:
            return samplers.Subsample(units, stream, self.size or len(units))
        if not self.shares:
            return samplers.replacing(units, stream, in_order, self.size)
        if len(self.shares) != len(units) or min(self.shares) < 0 or not any(self.shares):
            raise self.step.args["p"].error(
                f"prob= needs a share, 0 or more, for each of {counted(len(units), 'value')}."
            )
        return Multinomial(units, stream, np.array([self.shares]), self.size)

    def held(self) -> list[Expr]:
        return [*Scheme.held(self), *self.parts_held]

    def redone(self, frame: Frame) -> list[Variable]:
        found = super().redone(frame)
        if found and self.shares:
            raise found[0].expr.error(
                "With prob=, this cannot be worked out again in each resample.",
                "Compute the column first.",
            )
        return found

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        return quantity if self.is_observed else expected(quantity)

    def estimated(
        self, trial: Trial, wanted: IntervalOptions, engine: Engine, cases: Trial | None
    ) -> intervals.Estimated:
        """A sampling distribution has no observed value, so limits lie about the draws' mean."""
        found = super().estimated(trial, wanted, engine, cases)
        if not self.is_simulation or wanted.method not in ("se", "basic"):
            return found
        shift = found.bias * (1 if wanted.method == "se" else 2)
        return replace(found, low=found.low + shift, high=found.high + shift)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        count = f"{self.size:,} " if self.size else ""
        if self.again:
            return count + super().describe(words, arrangement)
        return f"{count}rows are drawn without replacement{self.restrictions}"


def expected(quantity: Quantity) -> Quantity:
    """Draws that are still to come have no observed value, only an expected one."""
    return replace(quantity, value=evaluate(quantity.node, lambda sampler: sampler.averaged())[0])
