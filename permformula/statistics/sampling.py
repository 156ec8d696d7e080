"""What a sample's design means for the default intervals of the summaries."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.confidence.bootstrap import BootstrapT
from permformula.confidence.derived import Transformed
from permformula.confidence.exact import Trials
from permformula.confidence.method import Estimate, Method
from permformula.engine.graph import Node
from permformula.statistics.table import Inputs


def has_design(inputs: Inputs) -> bool:
    """Whether its rows are worth less than as many independent ones."""
    sample = inputs.sample
    return sample.unit_of_row is not None or inputs.weights is not None or sample.sampler.run > 1


def row_counts(inputs: Inputs) -> Array:
    counts = inputs.sample.sampler.units.counts
    return np.ones(len(inputs.sample.labels)) if counts is None else counts.astype(float)


def cases(inputs: Inputs) -> Array:
    """Groups by 1."""
    return np.bincount(inputs.sample.labels, row_counts(inputs), inputs.sample.groups)[:, None]


def even_units(inputs: Inputs) -> Array:
    """Kish's (1965) count: so many units of one size would tell as much. Groups by 1."""
    sample, counts = inputs.sample, row_counts(inputs)
    sizes = np.ones(len(counts)) if inputs.weights is None else inputs.weights
    groups = sample.labels
    if sample.unit_of_row is not None:
        cells, cell = np.unique(sample.unit_of_row * sample.groups + groups, return_inverse=True)
        sizes, groups, counts = np.bincount(cell, sizes), cells % sample.groups, np.ones(len(cells))
    total, squares = (np.bincount(groups, counts * sizes**k, sample.groups) for k in (1, 2))
    return (total**2 / squares / sample.sampler.run)[:, None]


def freedom(inputs: Inputs) -> Array:
    return np.maximum(even_units(inputs) - 1, 1)


def trials(inputs: Inputs, share: Callable[[], Node]) -> Trials:
    if not has_design(inputs):
        return Trials(cases(inputs))
    return Trials(cases(inputs), share(), even_units(inputs), freedom(inputs))


def t_on_log_scale(inputs: Inputs, node: Node) -> Method:
    """For a spread, whose error grows with it."""
    logs = Estimate(Node(np.log, node), BootstrapT(freedom=freedom(inputs)), separate=True)
    return Transformed(logs, np.exp, is_linear=True)
