"""Summaries under sampling weights. A row's weight goes wherever the row does."""

from __future__ import annotations

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.graph import Node
from permformula.engine.jit import kernel
from permformula.statistics.quantity import Quantity
from permformula.statistics.table import Inputs


def _sums(inputs: Inputs, values: Array) -> Node:
    """Of the weighted values, and of the weights: resamples by groups by 2 by columns."""
    weights = 1.0 if inputs.weights is None else inputs.weights
    features = np.array(np.broadcast_arrays(values * weights, weights))
    noise = 2 * EPS * np.abs(features).sum(axis=2) * inputs.sample.cases / values.shape[1]
    return inputs.sample.sums(features, noise)


def mean(inputs: Inputs) -> Quantity:
    """Hajek's estimate, which is R's `weighted.mean`."""
    data = inputs.centred
    about_centre = Node(
        lambda sums: (
            sums[:, :, 0] / np.where(sums[:, :, 1] > 0, sums[:, :, 1], np.nan) / data.scale
        ),
        _sums(inputs, data.values),
        noise=data.noise / data.scale,
    )
    return Quantity(
        Node(np.add, about_centre, data.centre / data.scale),
        "group",
        inputs.group_names,
        is_location=True,
        relative=(about_centre, (data.centre - data.centre[0]) / data.scale),
    )


def total(inputs: Inputs) -> Quantity:
    """Horvitz and Thompson's (1952) estimate."""
    node = Node(lambda sums: sums[:, :, 0], _sums(inputs, inputs.y))
    return Quantity(node, "group", inputs.group_names, is_linear=True)


@kernel
def _fill_quantiles(counts: Array, weights: Array, values: Array, share: float, out: Array) -> None:
    for b in range(len(out)):
        whole = 0.0
        for i in range(len(values)):
            whole += counts[b, i] * weights[i]
        running, wanted, out[b] = 0.0, share * whole * (1 - 1e-12), np.nan
        for i in range(len(values)):
            running += counts[b, i] * weights[i]
            if running >= wanted and running > 0:
                out[b] = values[i]
                break


def quantile(inputs: Inputs, share: float) -> Quantity:
    """The least value with this share of the weight at or below it, as in R's survey package."""
    sample, weights = inputs.sample, inputs.weights
    assert weights is not None
    orders = [
        (group, column, rows[np.argsort(column[rows], kind="stable")])
        for group in range(sample.groups)
        for rows in [sample.rows_for(group)]
        for column in inputs.y
    ]
    runs = [(weights[order], column[order]) for _, column, order in orders]

    def read(*counts: Array) -> Array:
        out = np.empty((len(runs), len(counts[0])))
        for drawn, run, own in zip(counts, runs, out, strict=True):
            _fill_quantiles(drawn, *run, float(share), own)
        return out.reshape(sample.groups, len(inputs.y), -1).transpose(2, 0, 1)

    drawn = (sample.weights(group, order) for group, _, order in orders)
    node = Node(read, *drawn, noise=inputs.noise, cost=sum(len(run[0]) for run in runs))
    return Quantity(node, "group", inputs.group_names, is_location=True)
