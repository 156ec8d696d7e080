"""`shuffle()`: responses trade places between groups, or against a second column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from permformula.arrays import EPS, Array
from permformula.data.column import numbers
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Numbers
from permformula.engine.graph import Node
from permformula.language.spec import Step
from permformula.language.syntax import as_call, unbracketed
from permformula.plan import options
from permformula.plan.schemes import collapsing
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement, by_rows, varies_inside
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.variables import SecondColumn
from permformula.records import record
from permformula.rounding import tie_codes
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.masks import MASKED_GROUPS, masked
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units
from permformula.statistics import STATISTICS
from permformula.statistics.quantity import Quantity


@record
class Shuffle(Scheme):
    """Fisher's (1935) and Pitman's (1937) test; with replacement, the bootstrap test."""

    moves_groups: bool = False  # the same resamples, shown with the labels moved
    compares_inside: bool = False  # its blocks; a course line measures just what it says

    verb, draws_are = "shuffle", "rows"
    is_random = makes_null = can_shift = assumes_one_spread = True

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        if method := step.args.get("method"):
            raise method.error(
                "In shuffle(), method= is for lm() and glm() only.",
                'For the kind of interval, write | confint(method="bca").',
            )
        if as_call(unbracketed(statistic.expr), "each") and statistic.right:
            raise step.call.error(
                "each() gives a value for each group, but a shuffle asks whether the groups "
                "differ.",
                "For an interval on each, write resample(). To test, remove each().",
            )
        step = with_replacement(step, scope)
        counts = how_many(step, scope, can_list=not step.replace)
        return cls(step, statistic.unpaired(), *counts, compares_inside="within" in step.args)

    def __post_init__(self) -> None:
        self.permutes = not self.step.replace
        if self.permutes:
            self.noun, self.test_name, self.draws_are = "shuffles", "permutation", "permutations"

    @property
    def skips_gaps(self) -> bool:
        return (
            not (self.step.replace or self.cluster or self.statistic.measures)
            and self.given is None
        )

    def check(self) -> None:
        if not self.statistic.right and any(own.second for own in self.statistic.summaries):
            raise self.call.error(
                "There are no groups to shuffle between.",
                "Add them after a ~. To compare two columns on the same rows, write swap(a, b).",
            )
        if not self.statistic.right:
            raise self.call.error(
                "There are no groups to shuffle between.",
                "Add them (mean(y) ~ g). For pairs write mean(after - before) | flip(), and for "
                "one mean write mean(y) | resample() | test(null=0).",
            )

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        assert self.statistic.right
        keys, among = self.sort_keys(frame), frame.among
        right = frame[self.statistic.right]
        if self.cluster and (name := varies_inside(right.values, frame[self.cluster])):
            raise self.cluster.expr.error(
                f"{' + '.join(self.statistic.right.names)} varies inside {self.cluster.label} "
                f"{name}, so whole clusters cannot trade it.",
                f"For its average effect, write resample(cluster={self.cluster.expr.text}) | "
                "test().",
            )
        frame = _without_effect(frame, self.statistic, shift) if shift else frame
        frame = _aligned(frame, self.statistic)
        if frame.counts is not None or not (self.needs_cases() or shift):
            again, exact = self.step.replace, self.exact == "always"
            if found := collapsing.shuffled(frame, self.statistic, stream, again, exact):
                return found
        moves = ""
        if self.statistic.x:
            moves = "x" if self.cluster and self.given is None else "y"
        if among and self.skips_gaps:
            return self._in_blocks(self._in_step(frame, among, moves))
        return self._in_blocks(
            self.dealt(frame, *self.statistic.grouping(frame), stream, moves, keys)
        )

    def _in_blocks(self, found: Arrangement) -> Arrangement:
        if not self.compares_inside or not self.within:
            return found
        blocks = found.frame[self.within].without_unused().values.astype(np.int64)
        return replace(found, sample=replace(found.sample, blocks=blocks))

    def dealt(
        self,
        frame: Frame,
        labels: Array,
        groups: int,
        stream: int,
        moves: str,
        keys: Sequence[Array] = (),
    ) -> Arrangement:
        """`moves` names the column of a pair that is shuffled."""
        if self.given is not None:
            units = Units(labels, groups, frame[self.within].values if self.within else None)
            sampler = self.as_given(self._sampler(units, stream, in_order=True), frame)
            return Arrangement(frame, frame, Sample(sampler, labels, groups, True, moves=moves))
        regroups = not (self.step.replace or moves)
        masks = regroups and groups <= MASKED_GROUPS
        by_value = regroups and keys and not self.within
        order, clusters, units = self.units(
            frame, labels, groups, keys, groups > 1 and not (masks or by_value)
        )
        self.check_varies(units, groups)
        sampler = masked(units, stream) if masks else self._sampler(units, stream, bool(moves))
        labels = labels if order is None else labels[order]
        if moves:
            sample = Sample(by_rows(sampler, clusters), labels, 1, True, moves=moves)
        else:
            sample = Sample(sampler, labels, groups, True, clusters)
        return Arrangement(frame, frame.take(order), sample, order, clusters)

    def _sampler(self, units: Units, stream: int, in_order: bool) -> Sampler:
        if self.step.replace:
            return samplers.replacing(units, stream, in_order)
        return samplers.Permute(units, stream)

    def check_varies(self, units: Units, groups: int) -> None:
        within = self.within
        is_pure = within and groups > 1 and (np.count_nonzero(units.table, axis=1) < 2).all()
        if within and is_pure and not self.step.is_once:
            raise within.expr.too_little(
                f"Each {within.label} holds only one group, so shuffling inside them changes "
                "nothing.",
                "To move the labels between whole ones, write "
                f"shuffle(cluster={within.expr.text}).",
            )
        super().check_varies(units, groups)

    def _in_step(self, frame: Frame, among: tuple[Frame, Array, int], moves: str) -> Arrangement:
        """Skipping missing rows in one shared shuffle keeps the columns' dependence, for maxT."""
        (every, kept, stream), (labels, groups) = among, self.statistic.grouping(frame)
        shared_order, _, shared = self.units(
            every, *self.statistic.grouping(every), by_group=groups > 1
        )
        own = np.full(every.length, -1)
        own[kept] = np.arange(len(kept))
        own = own if shared_order is None else own[shared_order]
        order = own[own >= 0]
        units = Units(
            labels[order], groups, frame[self.within].values[order] if self.within else None
        )
        self.check_varies(units, groups)
        sampler = samplers.Restricted(
            units, samplers.Permute(shared, stream), np.flatnonzero(own >= 0)
        )
        sample = Sample(sampler, units.labels, groups, True, moves=moves)
        return Arrangement(frame, frame.take(order), sample, order)

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, sample, (draw,) = arrangement.data, arrangement.sample, draws
        assert self.statistic.right
        right = [self.statistic.right]
        responses = [*self.statistic.responses, *self.statistic.weights]
        relabels = self.moves_groups and not self.step.replace
        if sample.moves:
            (taken,) = arrangement.taken(draw)
            if relabels:
                return data.redrawn(moving=right, taken=taken.argsort())
            return data.redrawn(moving=responses if sample.moves == "y" else right, taken=taken)
        labels = self.statistic.grouping(data)[0]
        examples = np.unique(labels, return_index=True)[1]  # a row of each group
        if isinstance(arrangement, collapsing.Collapsed) and data.counts is not None:
            rows, groups, counts = arrangement.counted(draw)
            return replace(data.redrawn(rows, right, examples[groups]), counts=counts)
        if isinstance(arrangement, collapsing.Collapsed):
            members = arrangement.members(draw)
        else:
            members = [arrangement.rows[sample.members(draw, g)[0]] for g in range(sample.groups)]
        rows, alike = np.concatenate(members), examples.repeat(list(map(len, members)))
        if arrangement.clusters is not None and self.step.replace:
            return data.redrawn(rows, right, alike)
        if arrangement.clusters is not None or relabels:
            return data.redrawn(moving=right, taken=alike[rows.argsort()])
        is_collapsed = isinstance(arrangement, collapsing.Collapsed)
        places = np.arange(data.length) if is_collapsed else arrangement.rows
        places = places[labels[places].argsort(kind="stable")]
        return data.redrawn(moving=responses, taken=rows[places.argsort()])

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        if shift and quantity.is_location and not self.statistic.is_ranked:
            node = Node(np.add, quantity.node, shift)
            quantity = replace(quantity, node=node, neutral=shift, classical=None)
        units = arrangement.units
        is_pooled = units.strata is not None and not self.compares_inside
        uneven = is_pooled and (bool(arrangement.sample.moves) or not units.is_balanced)
        if uneven:
            return replace(quantity, neutral=None)
        return super().centred(quantity, arrangement, shift)

    def notes(self, arrangement: Arrangement) -> list[str]:
        units = arrangement.units
        if self.within and not self.compares_inside and (self.statistic.x or not units.is_balanced):
            return [
                "The statistic also reflects the differences between levels of "
                f"{self.within.label}. "
                "For the effect inside them, use the short form with "
                f"shuffle(within={self.within.label})."
            ]
        names = {own.call.function for own in self.statistic.summaries}
        if self.statistic.groups and names in ({"sd"}, {"var"}):
            return ["This also rejects if only the means differ. To test spreads, use levene()."]
        if self.statistic.weights:
            return [
                "A shuffle takes the groups to have like weights. If they do not, write "
                "resample() | test(), with pairwise() for more than two groups."
            ]
        return []

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        how = "drawn with replacement from all rows" if self.step.replace else "shuffled"
        if arrangement.sample.moves or isinstance(self.statistic.groups, SecondColumn):
            how += f" against {words.right}"
        elif not self.step.replace:
            how += " across the groups"
        if self.statistic.is_just("levene"):
            return f"{words.y}, less its group's median, is {how}{self.restrictions}"
        if self.statistic.weights or any(own.second for own in self.statistic.summaries):
            return f"{words.carried or words.y}, kept together, are {how}{self.restrictions}"
        return f"{words.y} is {how}{self.restrictions}"

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        inside = f" within each {self.within.label}" if self.within else ""
        after = f", once an effect of {words.null:g} is taken out" if words.null else ""
        if self.statistic.is_just("levene"):
            null = f"apart from their medians, the groups are interchangeable{inside}"
            return null, words.sided(f"the groups differ in the spread of {words.y}")
        if self.statistic.x or isinstance(self.statistic.groups, SecondColumn):
            null = f"{words.y} is unrelated to {words.right}{inside}{after}"
            return null, words.sided(f"{words.y} and {words.right} are related{after}")
        moved = words.carried or words.y
        null = f"the groups are interchangeable{inside}: {words.right} has no bearing on {moved}"
        return null + after, words.sided(f"the groups are not interchangeable{after}")


def with_replacement(step: Step, scope: Scope) -> Step:
    """With its `replace=` read."""
    again = options.like(False, step.args.get("replace"), scope, "replace")
    if again and "within" in step.args:
        raise step.args["within"].error(
            "Drawing with replacement inside blocks varies too little, and would reject too often.",
            "Remove replace=TRUE: a shuffle inside blocks is exact.",
        )
    return replace(step, replace=True) if again else step


def unranked(frame: Frame, statistic: Statistic) -> Array:
    """The first response, before any outermost `rank`."""
    y = statistic.responses[0]
    if call := y.scores.get(0):
        return frame.read(Numbers((call.children[0],), "a shift")).floats
    return frame.matrix(y)[0]


def _aligned(frame: Frame, statistic: Statistic) -> Frame:
    """Without the differences between groups that a summary's null hypothesis allows."""
    for own in statistic.summaries:
        if own.is_built_in and (aligned := STATISTICS[own.call.function].aligned):
            labels, groups = statistic.grouping(frame)
            sample = Sample(
                Sampler(Units(labels, groups, counts=frame.counts)), labels, groups, False
            )
            inputs, column = statistic.inputs(own, frame, sample), frame[own.y]
            values = aligned(inputs).T.reshape(column.values.shape)
            noise = column.noise + EPS * np.abs(inputs.y).max()
            frame = frame.with_values({own.y: replace(column, values=values, noise=noise)})
    return frame


def _without_effect(frame: Frame, statistic: Statistic, shift: float) -> Frame:
    assert statistic.right
    effect = shift * frame[statistic.right].floats
    if statistic.is_ranked:
        y, codes = statistic.responses[0], numbers(tie_codes(unranked(frame, statistic) - effect))
        return frame.with_values({y: y.scored(codes, frame.scope.on(frame.table), None)})
    noise = EPS * np.abs(effect).max()
    return frame.with_values(
        {
            y: replace(
                frame[y], values=(frame[y].floats.T - effect).T, noise=frame[y].noise + noise
            )
            for y in statistic.responses
        }
    )
