"""A user's function: arrays in, one number out, on the same draws as everything else."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from permformula.arrays import EPS, Array
from permformula.confidence.bootstrap import BootstrapT, Widened
from permformula.confidence.derived import Higher, Transformed
from permformula.confidence.method import Estimate, Method
from permformula.engine.graph import Node
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.statistics.quantity import Quantity


def custom(
    sample: Sample,
    group_names: tuple[str, ...],
    function: Callable[..., Any],
    columns: Sequence[Sequence[Array]],
    batched: bool,
) -> Quantity:
    """Each of `columns` is the arguments of one result. A `batched` function takes `axis=-1`."""

    def apply(arguments: Sequence[Array], rows: Sequence[Array] | Array) -> Any:
        if not batched:
            return [function(*(v[r] for v in arguments)) if len(r) else np.nan for r in rows]
        if not isinstance(rows, np.ndarray):  # resamples of different lengths make no batch
            return [apply(arguments, r[None])[0] for r in rows]
        if not rows.size:
            return np.full(len(rows), np.nan)
        return function(*(values.take(rows) for values in arguments), axis=-1)

    def read(draw: Draw) -> Array:
        members = (sample.members(draw, group) for group in range(sample.groups))
        values = [[apply(arguments, rows) for arguments in columns] for rows in members]
        return np.array(values, float).transpose(2, 0, 1)

    noise = np.array([_noise(sample, arguments, apply) for arguments in columns])
    cost = len(columns) * (sample.cases * 5 + (not batched) * 200_000 * sample.groups)
    node = Node(
        read,
        sample.sampler,
        noise=noise,
        roundings=8,
        width=sample.cases,
        cost=cost,
        serial=not batched,
    )

    def interval() -> Method:
        """A small sample seldom shows a spread's long tail, so no resample reaches far enough."""
        if not all(_is_a_spread(arguments, apply) for arguments in columns):
            return Widened()
        logs = Estimate(Node(np.log, node), BootstrapT(), separate=True)
        return Higher(Widened(), Transformed(logs, np.exp))

    return Quantity(node, "group", group_names, interval=interval)


def _is_a_spread(arguments: Sequence[Array], apply: Callable[..., Any]) -> bool:
    """Whether it is positive, and far less on resamples that huddle: low, middling or high."""
    values, count = arguments[0], len(arguments[0])
    if len(arguments) > 1 or values.dtype.kind not in "fi":
        return False
    middle = np.argsort(values)[count // 4 : count - count // 4]
    if not values[middle[0]] < values[middle[-1]]:
        return False  # a function need not cope with values that do not vary
    distinct = np.unique(values, return_index=True)[1]
    ends = [own.repeat([count - 1, 1]) for own in (distinct[:2], distinct[:-3:-1])]
    with np.errstate(all="ignore"):
        found = apply(arguments, np.array([np.arange(count), np.resize(middle, count), *ends]))
    whole, *huddled = np.array(found, float)
    return all(0 <= own < 0.7 * whole for own in huddled)


def _noise(sample: Sample, arguments: Sequence[Array], apply: Callable[..., Any]) -> float:
    """How far rounding can move the function, which must never be handed made-up values.

    Resampling moves the data by about its spread, and rounding by its last place. So scale down,
    by that ratio, how far a few resamples move the function.
    """
    numeric = [values for values in arguments if values.dtype.kind == "f" and np.ptp(values) > 0]
    with np.errstate(all="ignore"):
        ratio = max((np.abs(values).max() / np.ptp(values) for values in numeric), default=1.0)
        size = int(min(sample.cases, 10_000) // sample.groups) + 1
        rows = np.random.default_rng(0).integers(len(sample.labels), size=(6, size))
        found = np.array(apply(arguments, rows), float)
    found = found[np.isfinite(found)]
    return 16 * EPS * ratio * np.ptp(found) if len(found) else 0.0
