"""A test from an interval: it rejects the values that the interval leaves out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from permformula.arrays import Array
from permformula.confidence.method import Limits
from permformula.inference.adjust import StepDown

FURTHEST = 37.0  # the normal tail is then near the least float
PRECISION = 1e-9  # in z


def pvalues(limits: Limits, null: Array, alternative: str) -> Array:
    """The least error rate at which a limit passes `null`, which is items by columns."""
    from scipy.special import ndtr

    low, high = limits.at(np.zeros((1, *null.shape)))
    is_above, undefined = low[0] > null, np.isnan(low[0] + 0 * null) & np.isnan(high[0])
    parts = int(np.clip(64 // null.size, 2, 32))  # a few rows can try several levels at once
    z, step = np.zeros(null.shape), FURTHEST
    if limits.is_signed and alternative != "two-sided":
        is_above, z, step = np.full(null.shape, alternative == "greater"), z - 8, step + 8
    while step > PRECISION:
        step /= parts
        low, high = limits.at(z + step * np.arange(1, parts)[:, None, None])
        z += step * np.count_nonzero(np.where(is_above, low > null, high < null), axis=0)
    if alternative == "two-sided":
        return np.where(undefined, np.nan, 2 * ndtr(-z))
    return np.where(
        undefined, np.nan, ndtr(np.where(is_above == (alternative == "greater"), -z, z))
    )


def step_down(pvalue: Array, parts: Sequence[Array]) -> Array:
    """Westfall and Young's (1993) adjustment, for p-values that are not counts of resamples.

    `parts` has the `chances` of some rows each.
    """
    found = StepDown.of(pvalue, np.zeros(len(pvalue)), -np.ones(len(pvalue)), 0, mirrored=False)
    count, reached = len(parts[0]), np.zeros(len(pvalue))
    for start in range(0, count, 256):
        reached += found.count(
            np.hstack([part[start : start + 256] for part in parts], dtype=float)
        )
    return found.adjusted(reached / count, pvalue)


def chances(values: Array, alternative: str) -> Array:
    """Each resample's rank in its row, as a p-value under the null hypothesis.

    The rows thus keep their dependence. Ties are broken at random.
    """
    rng, count = np.random.default_rng(0), len(values)
    shares = ((np.arange(count) + 0.5) / count).astype(np.float32)
    if alternative != "less":
        shares = 1 - (shares if alternative == "greater" else np.abs(2 * shares - 1))
    found = np.empty(values.shape, np.float32)
    for row, own in zip(values.T, found.T, strict=True):
        order = rng.permutation(count)
        own[order[np.argsort(row[order])]] = shares
    return found
