"""Agreement between two columns of labels, beyond what chance would give."""

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.confidence.derived import Transformed
from permformula.confidence.method import Estimate, Method
from permformula.engine.graph import Node, as_observed
from permformula.errors import listing
from permformula.statistics import sampling
from permformula.statistics.moments import settled
from permformula.statistics.quantity import Quantity, TooFewError, UnfitError
from permformula.statistics.table import Inputs, Second, statistic


def _marks(codes: Array, levels: tuple[str, ...], wanted: list[str]) -> Array:
    """Whether each row has each of the wanted labels."""
    return codes == np.array([levels.index(label) for label in wanted])[:, None]


def _shared(first: tuple[str, ...], second: tuple[str, ...], rows: int) -> list[str]:
    shared = sorted(set(first) & set(second))
    if not shared:
        raise TooFewError(
            f"The two columns have no label in common: one has {listing(first, most=4)}, and the "
            f"other {listing(second, most=4)}.",
            "Give both the same labels.",
        )
    spelling: dict[str, str] = {}
    for label in sorted(set(first) ^ set(second)):
        twin = spelling.setdefault(label.casefold().strip(), label)
        if twin != label and (twin in first) != (label in first):
            raise UnfitError(
                f'One column has "{twin}" where the other has "{label}".',
                "To make them one label, put each column inside tolower(trimws()).",
            )
    if 2 * len(shared) * rows > limits.DESIGN_CELLS:
        raise UnfitError(f"{len(shared):,} labels are past the limit here.", "Merge the rare ones.")
    return shared


def _agreements(inputs: Inputs) -> tuple[Node, Node]:
    """The share of cases on which the columns agree, and the share that chance would give."""
    sample, y = inputs.sample, inputs.y[0]
    levels = inputs.group_names if inputs.x is None else inputs.x_levels
    shared = _shared(inputs.levels, levels, len(y))
    first = _marks(y, inputs.levels, shared)
    if inputs.x is None:  # the groups are the second column
        groups, table = [levels.index(label) for label in shared], sample.sums(first[:, None])
        same = Node(lambda t: t[:, groups, np.arange(len(groups))].sum(axis=1)[:, None], table)
        pairs = Node(
            lambda t, n: (t.sum(axis=1) * n[:, groups]).sum(axis=1)[:, None], table, sample.sizes
        )
        sizes: Array | Node = Node(lambda n: n.sum(axis=1, keepdims=True), sample.sizes)
    else:
        second, count = _marks(inputs.x, levels, shared), len(shared)
        sums = sample.sums(np.vstack([first, second, (first & second).any(axis=0)])[:, None])
        same, sizes = Node(lambda s: s[:, :, -1], sums), sample.sizes
        pairs = Node(lambda s: (s[:, :, :count] * s[:, :, count:-1]).sum(axis=2), sums)
    return Node(np.divide, same, sizes), Node(lambda pairs, n: pairs / n**2, pairs, sizes)


def _interval(inputs: Inputs, kappa: Node, chance: Node) -> Method:
    """Wilson's limits for (1 + kappa) / 2, which rests on the disagreements of chance."""
    share, left = Node(lambda kappa: (1 + kappa) / 2, kappa), 1 - as_observed(chance)[0]
    cases = sampling.cases(inputs) * left
    method = sampling.score_limits(share, 2 * cases, cases, 2 * sampling.even_units(inputs) * left)
    return Transformed(Estimate(share, method, separate=True), lambda share: 2 * share - 1)


@statistic(
    "kappa",
    "Cohen's kappa of {y} and {x}",
    "ratings",
    second=Second("ratings", "kappa(first, second)", can_group=True),
)
def kappa(inputs: Inputs) -> Quantity:
    """Cohen's (1960), unweighted. Labels are matched by name."""
    agreement, chance = _agreements(inputs)
    node = Node(lambda a, c: settled(a - c, 1.0) / settled(1 - c, 1.0), agreement, chance)
    if inputs.x is None:
        return Quantity(node, neutral=0.0)
    return Quantity(
        node,
        "group",
        inputs.group_names,
        neutral=0.0,
        interval=lambda: _interval(inputs, node, chance),
    )
