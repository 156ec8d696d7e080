"""A scheme and the design's columns to a sampler, with the rows in the order that it needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError, counted
from permformula.plan.context import Context, too_little
from permformula.plan.settings import numbers
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.masks import MASKED_GROUPS, masked
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units
from permformula.schemes.tables import Multinomial


@record
class Layout:
    """The design of the rows in use."""

    labels: Array
    groups: int = 1
    within: Column | None = None
    cluster: Column | None = None
    inside: tuple[Array, ...] = ()  # keys that order rows which the design leaves free


@record
class Arrangement:
    sample: Sample
    order: Array | None = None  # which row stands at each place; None where none has moved
    unit_of_row: Array | None = None  # clusters, in that order

    def ordered(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order, axis=-1)


def arrange(
    layout: Layout, context: Context, stream: int, moves: str = "", indexed: bool = False
) -> Arrangement:
    """`moves` names the column of a pair that is shuffled. `indexed` rules out bit masks."""
    if context.draws is not None:
        return _given(layout, context, moves)
    scheme = context.scheme
    drawn_apart = scheme.name in ("resample", "jackknife", "none") and not _rides(layout, context)
    riding = (
        layout.groups > 1 and scheme.name in ("resample", "jackknife", "sample") and not drawn_apart
    )
    regroups = scheme.name == "shuffle" and not (scheme.replace or moves or indexed)
    masks = regroups and layout.groups <= MASKED_GROUPS
    by_value = regroups and bool(layout.inside) and not layout.within
    by_group = layout.groups > 1 and not (riding or masks or by_value)
    order, unit_of_row, units = _units(layout, context, by_group)
    if riding:
        units = Units(np.zeros(len(units), np.int8), 1, units.strata)
    elif drawn_apart and layout.groups > 1:
        units = replace(units, strata=units.stratum * layout.groups + units.labels)
    sampler: Sampler
    if masks:
        sampler = masked(units, stream)
    else:
        sampler = _sampler(units, context, stream, in_order=bool(moves))
    check_varies(sampler, layout, context)
    labels = layout.labels if order is None else layout.labels[order]
    if moves and unit_of_row is not None:
        sample = Sample(_by_rows(sampler, unit_of_row), labels, 1, True, moves=moves)
    else:
        sample = Sample(
            sampler, labels, layout.groups, scheme.name == "shuffle", unit_of_row, riding, moves
        )
    return Arrangement(sample, order, unit_of_row)


def _rides(layout: Layout, context: Context) -> bool:
    """Whether the groups' sizes are left to chance: in mosaic, or where clusters span groups."""
    if layout.cluster and _varies_inside(layout.labels, layout.cluster) is not None:
        return True
    if not context.scheme.marked("rows"):
        return False
    return not layout.within or _varies_inside(layout.labels, layout.within) is not None


def _varies_inside(values: Array, sets: Column) -> str | None:
    """The name of a set of rows in which the values are not all equal."""
    some = np.zeros(len(sets.levels), values.dtype)
    some[sets.values] = values
    differs = np.flatnonzero(some[sets.values] != values)
    return sets.levels[sets.values[differs[0]]] if len(differs) else None


def refuse_varying(values: Array, layout: Layout, what: str, context: Context) -> None:
    cluster = context.scheme.arg("cluster")
    if layout.cluster and cluster and (name := _varies_inside(values, layout.cluster)) is not None:
        raise cluster.error(
            f"{what} varies inside {cluster.label} {name}, so whole clusters cannot trade it.",
            f"For what varies inside each {cluster.label}, write shuffle(within={cluster.text}).",
        )


def _units(
    layout: Layout, context: Context, by_group: bool
) -> tuple[Array | None, Array | None, Units]:
    within, cluster = layout.within, layout.cluster
    keys = (
        [] if context.scheme.block or context.scheme.arg("p") else [*layout.inside]
    )  # these go by position
    keys += [cluster.values] if cluster else []
    keys += [layout.labels] * by_group + ([within.values] if within else [])
    order = np.lexsort(keys) if keys else None
    firsts, unit_of_row = order, None
    if cluster and order is not None:
        _check_clusters(layout, context)
        starts = np.diff(cluster.values[order].astype(np.int64), prepend=-1) != 0
        firsts, unit_of_row = order[starts], starts.cumsum() - 1
    labels = layout.labels if firsts is None else layout.labels[firsts]
    return (
        order,
        unit_of_row,
        Units(labels, layout.groups, within.values[firsts] if within else None),
    )


def _check_clusters(layout: Layout, context: Context) -> None:
    cluster, within = context.scheme.arg("cluster"), context.scheme.arg("within")
    assert cluster and layout.cluster
    if context.scheme.name == "shuffle":
        refuse_varying(
            layout.labels, layout, " + ".join(g.label for g in context.spec.groups), context
        )
    if within and layout.within and (name := _varies_inside(layout.within.values, layout.cluster)):
        raise cluster.error(
            f"{cluster.label} {name} has rows in more than one {within.label}, "
            "but a cluster must lie in one.",
            f"If its labels start again in each, write cluster=interaction({cluster.text}, "
            f"{within.text}).",
        )


def _sampler(units: Units, context: Context, stream: int, in_order: bool) -> Sampler:
    """`in_order` where it matters which position receives a row, and not just which group."""
    scheme = context.scheme
    if scheme.size and (
        units.strata is not None or (scheme.name == "sample" and scheme.size > len(units))
    ):
        cause = f"{scheme.size:,} rows cannot be drawn from {len(units):,} without replacement."
        raise scheme.step.call.error(
            "A size cannot be combined with groups=." if units.strata is not None else cause
        )
    if scheme.name == "flip":
        return samplers.Flip(units, stream)
    if scheme.name == "sample":
        return samplers.Subsample(units, stream, scheme.size or len(units))
    if scheme.name == "shuffle" and not scheme.replace:
        return samplers.Permute(units, stream)
    if stated := scheme.arg("p"):
        shares = np.array(numbers(stated, context.scope, "prob"))
        if len(shares) != len(units) or shares.min() < 0 or not shares.any():
            raise stated.error(
                f"prob= needs a share, 0 or more, for each of {counted(len(units), 'value')}."
            )
        return Multinomial(units, stream, shares[None], scheme.size)
    if not scheme.block:
        long = (scheme.size or len(units)) >= samplers.TILED_ROWS * np.count_nonzero(units.table)
        kind = samplers.ReplaceInTiles if long and not in_order else samplers.Replace
        return kind(units, stream, scheme.size)
    if scheme.block >= (shortest := units.pools[1].min()):
        cause = (
            f"Blocks of {scheme.block} need a longer series than {counted(int(shortest), 'row')}."
        )
        raise scheme.step.args["block"].error(
            cause, "A usual length is the cube root of the series' own."
        )
    return samplers.Blocks(units, stream, scheme.block)


def _by_rows(sampler: Sampler, unit_of_row: Array) -> Sampler:
    """Clusters of one size move row for row. Others can only pass on a value that is constant."""
    if isinstance(sampler, samplers.Flip):
        return samplers.Flip(sampler.units, sampler.stream, unit_of_row)
    sizes = np.bincount(unit_of_row)
    offsets = np.arange(len(unit_of_row)) % sizes[0] * (sizes.min() == sizes.max())
    return samplers.RowsOf(sampler, unit_of_row, offsets)


def check_varies(sampler: Sampler, layout: Layout, context: Context) -> None:
    scheme, table = context.scheme, sampler.units.table
    if scheme.name in ("none", "flip", "swap") or not context.spec.infers:
        return
    within, unit = scheme.arg("within"), "cluster" if layout.cluster else "row"
    if (
        scheme.name == "shuffle"
        and layout.groups > 1
        and within
        and (np.count_nonzero(table, axis=1) < 2).all()
    ):
        raise too_little(
            within,
            f"Each {within.label} holds only one group, so shuffling inside them changes nothing.",
            f"To move the labels between whole ones, write shuffle(cluster={within.text}).",
        )
    if sum(sampler.units.sizes.tolist()) == len(table):  # no stratum is empty
        where = f" in each {within.label}" if within else " in each group" * (layout.groups > 1)
        fix = f"To draw whole ones, write {scheme.name}(cluster={within.text})." if within else ""
        cause = (
            "There is only one "
            f"{unit}{where}{' and group' * (bool(within) and layout.groups > 1)}, "
            f"so there is nothing to {scheme.name}."
        )
        raise too_little(within or scheme.step.call, cause, fix)


def _given(layout: Layout, context: Context, moves: str) -> Arrangement:
    """The user's draws speak of rows as they stand."""
    scheme, draws, rows = context.scheme, context.draws, len(layout.labels)
    assert draws is not None
    check_draws(draws, rows, context)
    riding = scheme.name != "shuffle" and layout.groups > 1
    strata = layout.within.values if layout.within and scheme.name == "shuffle" else None
    units = Units(layout.labels * (not riding), 1 if riding else layout.groups, strata)
    kind = {"flip": samplers.Flip, "shuffle": samplers.Permute}.get(scheme.name, samplers.Replace)
    like = samplers.Replace(units) if scheme.replace else kind(units)
    sample = Sample(
        samplers.Given(like, draws),
        layout.labels,
        layout.groups,
        scheme.name == "shuffle",
        None,
        riding,
        moves and "y",
    )
    return Arrangement(sample)


def check_draws(draws: Array, rows: int, context: Context) -> None:
    scheme = context.scheme
    problem = ""
    if scheme.name not in ("shuffle", "resample", "flip") or scheme.size:
        problem = f"cannot stand in for {scheme.name}()"
    elif draws.shape[1] != rows:
        problem = (
            f"has {counted(draws.shape[1], 'column')}, but the analysis uses {counted(rows, 'row')}"
        )
    elif scheme.arg("n") and (scheme.exact == "always" or scheme.resamples != len(draws)):
        problem = f"holds {counted(len(draws), 'resample')}, which is not the number in the formula"
    elif scheme.name == "flip":
        problem = "must hold only 1 and -1 for random signs" * bool((np.abs(draws) != 1).any())
    elif draws.min() < 0 or draws.max() >= rows:
        problem = f"must hold row numbers from 0 to {rows - 1}"
    elif (
        scheme.name == "shuffle"
        and not scheme.replace
        and (np.sort(draws) != np.arange(rows)).any()
    ):
        problem = "has a resample that is not a permutation (for repeats, write replace=TRUE)"
    if problem:
        raise FormulaError(f"draws= {problem}.", span=scheme.step.call.span)
