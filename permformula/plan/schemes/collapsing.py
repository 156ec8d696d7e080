"""Many rows with few distinct values, drawn as counts: time then does not depend on the rows."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.table_laws import are_few
from permformula.schemes.tables import Hypergeometric, Multinomial
from permformula.schemes.units import Units


@record
class Cells:
    """Sets of rows with equal values in one group."""

    examples: Array  # a row of each
    of_row: Array
    kinds: Array  # cells of one kind have equal values, in whatever group
    units: Units


@record
class Collapsed(Arrangement):
    cells: Cells = field(kw_only=True)

    def counted(self, draw: Draw) -> tuple[Array, Array, Array]:
        """Of one resample: rows, the group that each is in, and how many cases it stands for."""
        counts = np.array([draw.weights(group)[0] for group in range(draw.groups)], np.int64)
        groups, cells = counts.nonzero()
        return self.cells.examples[cells], groups, counts[groups, cells]

    def members(self, draw: Draw) -> list[Array]:
        """The draw says how many of each value; which of the equal rows is left to chance."""
        permutes, cells = self.sample.sampler.permutes, self.cells
        counts = np.array([draw.weights(group)[0] for group in range(draw.groups)], np.int64)
        rng, members = np.random.default_rng(counts.ravel()), [list[Array]() for _ in counts]
        for cell in np.flatnonzero(counts.any(axis=0)):
            equal = (
                cells.kinds[cells.of_row] == cells.kinds[cell] if permutes else cells.of_row == cell
            )
            drawn = rng.choice(np.flatnonzero(equal), counts[:, cell].sum(), replace=not permutes)
            for own, rows in zip(members, np.split(drawn, counts[:-1, cell].cumsum()), strict=True):
                own.append(rows)
        return [np.concatenate(own) for own in members]


def _kinds(columns: list[Array], most: float) -> Array | None:
    """Equal for equal rows; None as soon as there prove to be more than `most` different ones."""
    codes = None
    for column in columns:
        if len(set(column[: int(min(2 * most + 50, len(column)))].tolist())) > most:
            return None
        own, found = pd.factorize(column)
        codes, found = (own, found) if codes is None else pd.factorize(codes * len(found) + own)
        if len(found) > most:
            return None
    return codes


def _cells(frame: Frame, statistic: Statistic, most: float) -> Cells | None:
    """None with over `most` distinct values. Rows that come with counts are always collapsed."""
    if frame.counts is None and (most < 2 or len(statistic.names) > 1):
        return None
    columns = [
        column for y in (*statistic.responses, *statistic.weights) for column in frame.matrix(y)
    ]
    if (kinds := _kinds(columns, most if frame.counts is None else np.inf)) is None:
        return None
    labels, groups = statistic.grouping(frame)
    of_row, found = pd.factorize(kinds * groups + labels, sort=True)
    examples = np.empty(len(found), np.int64)
    examples[of_row] = np.arange(frame.length)
    units = Units(
        labels[examples], groups, counts=np.bincount(of_row, frame.counts).astype(np.int64)
    )
    return Cells(examples, of_row, kinds[examples], units)


def _collapsed(frame: Frame, cells: Cells, sample: Sample) -> Collapsed:
    return Collapsed(
        frame,
        replace(frame.take(cells.examples), counts=cells.units.counts),
        sample,
        cells.examples,
        cells=cells,
    )


def shuffled(
    frame: Frame, statistic: Statistic, stream: int, again: bool, exact: bool
) -> Collapsed | None:
    """`again` is with replacement. None where drawing the rows is quicker."""
    labels, groups = statistic.grouping(frame)
    # A table reads the rows once for each of its levels, so counts pay off sooner.
    is_table = statistic.summaries[0].reads == "labels" and frame.length >= 400
    most = frame.length / (100 if again else max(12 * groups, 0 if is_table else 200))
    lists_rows = exact and frame.counts is None
    if lists_rows and Units(labels, groups).log_orders <= 5:
        return None
    if not (cells := _cells(frame, statistic, 12 if exact else most)):
        return None
    units = cells.units
    if again:
        sample = Sample(
            Multinomial(units, stream, np.tile(units.cases, (groups, 1))),
            units.labels,
            groups,
            True,
        )
        return _collapsed(frame, cells, sample)
    sampler = Hypergeometric(units, stream, cells.kinds)
    if lists_rows and not are_few(sampler.totals, units.sizes):
        return None
    return _collapsed(frame, cells, Sample(sampler, units.labels, groups, True))


def resampled(
    frame: Frame, statistic: Statistic, stream: int, rides: bool, size: int | None = None
) -> Collapsed | None:
    if not (cells := _cells(frame, statistic, frame.length / 100)):
        return None
    labels = cells.units.labels
    units = Units(0 * labels, counts=cells.units.counts) if rides else cells.units
    offered = units.labels == np.arange(units.groups)[:, None]
    sampler = Multinomial(units, stream, offered * units.cases, size)
    return _collapsed(
        frame, cells, Sample(sampler, labels, cells.units.groups, False, riding=rides)
    )
