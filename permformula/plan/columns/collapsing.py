"""Many rows with few distinct values, drawn as counts: time then does not depend on the rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.plan.arrangement import Arrangement, Layout
from permformula.plan.context import Context
from permformula.records import record
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units
from permformula.schemes.table_laws import are_few
from permformula.schemes.tables import Hypergeometric, Multinomial


@record
class Collapsed(Arrangement):
    """`order` picks one row for each unit."""

    unit_of_case: Array | None = None  # for each original row
    kind_of_unit: Array | None = None  # units of one kind have equal values, in whatever group


def _codes(columns: list[Array], most: float) -> Array | None:
    """Equal for equal rows; None as soon as there prove to be more than `most` different ones."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if len(set(column[: int(min(2 * most + 50, len(column)))].tolist())) > most:
            return None
        own, distinct = pd.factorize(column)
        codes, found = (
            pd.factorize(codes * len(distinct) + own)
            if column is not columns[0]
            else (own, distinct)
        )
        if len(found) > most:
            return None
    return codes


def _most_values(layout: Layout, shuffles: bool, tabled: bool) -> float:
    """Up to so many distinct values, drawing their counts is quicker than drawing the rows."""
    rows = len(layout.labels)
    if not shuffles:
        return rows / 100
    # A table reads the rows once for each of its levels, so counts pay off sooner.
    return rows / max(12 * layout.groups, 0 if tabled and rows >= 400 else 200)


def collapse(
    columns: list[Array],
    tabled: bool,
    layout: Layout,
    counts: Array | None,
    context: Context,
    stream: int,
) -> Collapsed | None:
    """None where it would not help. Rows that come with counts are always collapsed."""
    scheme, rows = context.scheme, len(layout.labels)
    shuffles = scheme.name == "shuffle" and not scheme.replace
    most = _most_values(layout, shuffles, tabled)
    if exact := scheme.exact == "always":
        most = 12
    if counts is None and (most < 2 or scheme.name == "jackknife"):
        return None
    if (kinds := _codes(columns, most if counts is None else np.inf)) is None:
        return None
    if exact and counts is None and Units(layout.labels, layout.groups).log_orders <= 5:
        return None  # so few are listed
    unit_of_case, cells = pd.factorize(kinds * layout.groups + layout.labels, sort=True)
    order = np.empty(len(cells), np.int64)
    order[unit_of_case] = np.arange(rows)
    labels, cases = layout.labels[order], np.bincount(unit_of_case, counts).astype(np.int64)
    units = Units(labels, layout.groups, counts=cases)
    riding = layout.groups > 1 and scheme.marked("rows")
    sampler: Sampler
    if shuffles:
        sampler = Hypergeometric(units, stream, kinds[order])
        if exact and counts is None and not are_few(sampler.totals, units.sizes):
            return None
    else:
        units = Units(0 * labels, counts=cases) if riding else units
        offered = (units.labels == np.arange(units.groups)[:, None]) | (scheme.name == "shuffle")
        sampler = Multinomial(units, stream, offered * cases, scheme.size)
    sample = Sample(sampler, labels, layout.groups, scheme.name == "shuffle", riding=riding)
    return Collapsed(sample, order, None, unit_of_case, kinds[order])
