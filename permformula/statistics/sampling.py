"""What a sample's design means for the default intervals of the summaries."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.derived import Transformed
from permformula.confidence.exact import Share, Trials
from permformula.confidence.method import Estimate, Method
from permformula.engine.graph import Node, as_observed
from permformula.statistics.table import Inputs


def has_design(inputs: Inputs) -> bool:
    """Whether its rows are worth less than as many independent ones."""
    sample = inputs.sample
    return sample.unit_of_row is not None or inputs.weights is not None or sample.sampler.run > 1


def row_counts(inputs: Inputs) -> Array:
    """The cases of each row. One with no weight, as outside a survey's domain, tells nothing."""
    counts = inputs.sample.sampler.units.counts
    counts = np.ones(len(inputs.sample.labels)) if counts is None else counts.astype(float)
    return counts if inputs.weights is None else counts * (inputs.weights > 0)


def cases(inputs: Inputs) -> Array:
    """Groups by 1."""
    return np.bincount(inputs.sample.labels, row_counts(inputs), inputs.sample.groups)[:, None]


def _unit_sums(inputs: Inputs) -> Array:
    """Of the powers 0, 1 and 2 of the units' sizes: each is groups by 1."""
    sample, counts = inputs.sample, row_counts(inputs)
    sizes = (
        np.ones(len(counts)) if inputs.weights is None else inputs.weights / inputs.weights.max()
    )
    groups = sample.labels
    if sample.unit_of_row is not None:
        cells, cell = np.unique(sample.unit_of_row * sample.groups + groups, return_inverse=True)
        sizes, groups = np.bincount(cell, sizes), cells % sample.groups
        counts = sizes > 0
    sums = [np.bincount(groups, counts * sizes**power, sample.groups) for power in range(3)]
    return np.array(sums)[:, :, None] / sample.sampler.run


def even_units(inputs: Inputs) -> Array:
    """Kish's (1965) count: so many units of one size would tell as much."""
    _, total, squares = _unit_sums(inputs)
    return total**2 / squares


def freedom(inputs: Inputs) -> Array:
    """Midway, on the log scale, from the units' count to Kish's.

    Errors from the jackknife already allow for part of the unevenness.
    """
    count, total, squares = _unit_sums(inputs)
    return np.maximum(total * np.sqrt(count / squares) - 1, 1)


def trials(inputs: Inputs, share: Callable[[], Node]) -> Trials:
    if not has_design(inputs):
        return Trials(cases(inputs))
    return Trials(cases(inputs), share(), even_units(inputs), freedom(inputs))


def score_limits(share: Node, usual: Array, strays: Array, units: Array, step: float = 1) -> Method:
    """For a statistic from 0 to 1: Wilson's, on as many trials as give the jackknife's error.

    That error vanishes near either end. So the trials pass their `usual` number only while it stays
    above 1 / `strays`, which is what one stray case would do. With no error they are the `units`.
    """
    seen = as_observed(share)[0]
    most = np.maximum(usual, seen * (1 - seen) * strays**2)
    return Share(Trials(most, share, units), step=step)


def t_on_log_scale(inputs: Inputs, node: Node) -> Method:
    """For a spread, whose error grows with it."""
    logs = Estimate(Node(np.log, node), BootstrapT(freedom=freedom(inputs)), separate=True)
    return Transformed(logs, np.exp, is_linear=True)
