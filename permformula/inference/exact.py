"""Exact null distributions: listed in full, known as values with chances, or met in the middle."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node, Source, evaluate, parts
from permformula.inference.tails import Tails
from permformula.inference.trial import Trial
from permformula.records import cached_property, record
from permformula.schemes import listing, sums
from permformula.schemes.draws import Draw
from permformula.schemes.listing import Count, Listing
from permformula.schemes.sample import Sums
from permformula.schemes.samplers import Flip, Sampler
from permformula.schemes.table_laws import all_tables
from permformula.schemes.tables import Multinomial


@dataclass(eq=False)
class _OneSum(Draw):
    """Draws of which only the first group's sum of the only feature is known."""

    first: Array
    groups: int

    def sums(self, features: Array) -> Array:
        both = np.array([self.first, features.sum() - self.first]).T
        return both[:, : self.groups, None]


@record
class Weighted:
    node: Node
    find: Callable[[], tuple[Draw, Array]]

    @cached_property
    def law(self) -> tuple[Array, Array]:
        """The statistic's values, and their chances."""
        draw, chances = self.find()
        return evaluate(self.node, lambda _: draw), chances

    def shares(self, tails: Tails) -> Array:
        return tails.count(*self.law) / self.law[1].sum()


@record
class Halved:
    """For a statistic that is linear in one sum."""

    node: Node
    groups: int
    find: Callable[[], sums.Halves]

    def shares(self, tails: Tails) -> Array:
        halves = self.find()
        ends = np.array(
            [min(a[0] + b[0] for a, b in halves), max(a[-1] + b[-1] for a, b in halves)]
        )
        values = evaluate(self.node, lambda _: _OneSum(ends, self.groups))
        if values[0, 0] == values[1, 0]:
            return tails.count(values[:1])
        slope = (values[1, 0] - values[0, 0]) / (ends[1] - ends[0])
        total = sum(len(left) * len(right) for left, right in halves)
        cuts = [ends[0] + (cut[0] - values[0, 0]) / slope for cut in (tails.upper, tails.lower)]
        below = map(sum, zip(*(sums.pairs_below(*pair, *cuts) for pair in halves), strict=True))
        beyond = [
            (total - count if upwards == (slope > 0) else count) / total if cut == cut else 0.0
            for count, cut, upwards in zip(below, cuts, (True, False), strict=True)
        ]
        return np.array([*beyond, 0.0])[:, None]


Exact = Listing | Weighted | Halved


def outcomes(sampler: Sampler) -> Count:
    """Arrangements; for a simulation, sequences of cases."""
    if not isinstance(sampler, Multinomial):
        return listing.arrangements(sampler)
    kinds, cases = len(sampler.units), int(sampler.sizes[0])
    digits = cases * math.log10(kinds)
    return kinds**cases if digits < 4000 else listing.from_log(digits)


def share_of(total: Count, share: float) -> Count:
    if isinstance(total, int):
        above, below = share.as_integer_ratio()
        return (above * total + below // 2) // below
    return listing.LONG.multiply(total, listing.LONG.create_decimal(share))


def listed(sampler: Sampler) -> Listing | None:
    rows, digits = len(sampler.units), listing.log_arrangements(sampler)
    fits = digits <= math.log10(min(limits.LISTED, limits.LISTED_CELLS / rows))
    return Listing(sampler) if fits and sampler.units.counts is None else None


def by_one_sum(trial: Trial) -> Weighted | Halved | None:
    """Where all that varies is one sum over two groups, or over flipped rows."""
    sampler, nodes = trial.sampler, [p for p in parts(trial.null_node) if isinstance(p, Node)]
    readers = [node for node in nodes if any(isinstance(part, Source) for part in node.inputs)]
    groups = sampler.units.groups
    if groups != (1 if isinstance(sampler, Flip) else 2) or sampler.units.counts is not None:
        return None
    if not readers or not all(isinstance(r, Sums) and len(r.features) == 1 for r in readers):
        return None
    feature, *others = (reader.features[0] for reader in readers if isinstance(reader, Sums))
    if any((other != feature).any() for other in others):
        return None
    if len(sampler.units if isinstance(sampler, Flip) else sampler.units.table) > sums.MOST_STRATA:
        return None
    choices = sums.choices(sampler, feature)
    grid = sums.on_grid(choices)
    halves = (
        sums.in_halves(choices) if trial.quantity.is_linear and len(trial.observed) == 1 else None
    )
    if halves and (not grid or halves[0] < grid[0] - 1e6):
        return Halved(trial.null_node, groups, halves[1])
    if not grid:
        return None

    def find() -> tuple[Draw, Array]:
        values, chances = grid[1]()
        return _OneSum(values, groups), chances

    return Weighted(trial.null_node, find)


def by_tables(trial: Trial) -> Weighted | None:
    """Where the units stand for many equal cases."""
    if trial.sampler.units.counts is None or not (found := all_tables(trial.sampler)):
        return None
    return Weighted(trial.null_node, lambda: found)
