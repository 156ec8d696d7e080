"""`resample()`: whole rows, clusters or runs of rows are drawn with replacement."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.engine.graph import Node
from permformula.errors import counted
from permformula.inference.trial import Trial
from permformula.language.spec import Step
from permformula.language.syntax import Expr, as_call
from permformula.plan import options
from permformula.plan.models import Fit
from permformula.plan.schemes import collapsing
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement, varies_inside
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.copies import Copies, given_clusters, names_clusters
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw, LeftOut, Observed
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.model import Refits

MATCHED_SETS = 10  # with fewer, drawing whole blocks would tell next to nothing


@record
class Bootstrap(Scheme):
    """Efron's (1979); with `block`, the circular block bootstrap of Politis and Romano (1992)."""

    block: int | None = None
    is_textbook: bool = True  # a stratum of m draws from all m, and so varies too little

    is_random, usual_interval, draws_are = True, "auto", "rows"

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

    def for_defaults(self, has_interval: bool) -> Scheme:
        if self.cluster:
            self.refuse_f()
        return replace(self, is_textbook=False) if self.within else self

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
            where = f"{label} has only one {self.unit}"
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

    def _refuse_matched_terms(self, frame: Frame) -> None:
        """A draw inside the blocks would undo the matching, and be several times too wide."""
        if self.is_textbook or self.cluster or not self.within:
            return
        terms = [self.statistic.x] if self.statistic.x else []
        for fitting in self.statistic.fittings:
            if fitting.in_blocks(self.within) is not fitting:  # else it compares inside them
                terms += fitting.predictors.values()
        blocks = frame[self.within].without_unused()
        if matched := [own for own in terms if _is_matched(frame[own], blocks)]:
            raise self.within.expr.error(
                f"The rows of each {self.within.label} are a matched set for "
                f"{matched[0].expr.label}, so they belong together.",
                f"Write resample(cluster={self.within.expr.text}), which draws whole ones.",
            )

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
        self._refuse_matched_terms(frame)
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
        codes, rows = arrangement.sample.unit_of_row, np.arange(fit.frame.length)
        firsts = rows if codes is None else np.flatnonzero(np.diff(codes, prepend=-1))
        counts = arrangement.sample.weights(0, firsts)
        if not any(self._is_cluster(own, fit.frame) for own in fit.fitting.effects):
            return Refits(fit.regression, counts=counts, cluster_of_case=codes)
        copies = Node(
            lambda draw: np.maximum(draw.weights(0) - 1.0, 0).sum(axis=1),
            arrangement.sampler,
            roundings=0,
        )
        return Refits(fit.regression, counts=counts, copies=copies, cluster_of_case=codes)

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
            knife = f", after one {self.unit} is set aside"
        return f"rows are drawn with replacement{sizes}{self.restrictions}{knife}"

    def notes(self, arrangement: Arrangement) -> list[str]:
        sizes = arrangement.units.sizes
        if len(sizes) > 1 and sizes.min() == 1:
            return ["A group of one never varies, so the resamples leave its uncertainty out."]
        return []

    @property
    def restrictions(self) -> str:
        runs = f", in runs of {self.block} neighbouring rows" if self.block else ""
        return runs + super().restrictions


def _is_matched(column: Column, blocks: Column) -> bool:
    """Whether most of many blocks have one row with some value, and none has more."""
    if (count := len(blocks.levels)) < MATCHED_SETS or column.values.ndim > 1:
        return False
    codes = np.unique(column.values, return_inverse=True)[1]
    holders = np.bincount(np.unique(codes * count + blocks.values) // count)
    return bool(((np.bincount(codes) == holders) & (holders > 0.75 * count)).any())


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
