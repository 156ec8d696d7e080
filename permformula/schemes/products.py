"""Sums of products of columns that stay with columns that move: the core of shuffled regression."""

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.schemes.reading import BLAS_BATCH, FEW, dots
from permformula.schemes.samplers import Sampler


def products(sampler: Sampler, fixed: Array, moving: Array, noise: Array | float) -> Node:
    """Resamples by fixed columns by moving columns. Whichever side is narrower is rearranged."""
    narrower, rows = min(len(fixed), len(moving)), fixed.shape[1]
    outputs = len(fixed) * len(moving)
    return Node(
        (lambda draw: dots(draw.moved(moving), fixed).transpose(0, 2, 1))
        if len(moving) == narrower
        else (lambda draw: dots(draw.received(fixed), moving)),
        sampler,
        noise=noise,
        width=max(narrower * rows, outputs),
        cost=rows * (0.5 * narrower + 0.07 * outputs) + 4 * outputs,
        batch=BLAS_BATCH if outputs > FEW * narrower else 4 * outputs,
    )
