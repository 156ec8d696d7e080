"""Distances between rows, under the names that ecologists know from vegan."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from permformula.arrays import Array
from permformula.records import cached_property, record


def _scipy(points: Array, metric: str) -> Array:
    from scipy.spatial.distance import pdist

    return pdist(points, metric)


def _jaccard(points: Array) -> Array:
    bray = _scipy(points, "braycurtis")
    return 2 * bray / (1 + bray)


def _canberra(points: Array) -> Array:
    """Averaged over the columns that are not 0 in both rows."""
    present = (points != 0).astype(float)
    one = np.rint(_scipy(present, "cityblock"))
    totals = present.sum(axis=1)
    both = np.add.outer(totals, totals)[np.triu_indices(len(points), 1)]
    return _scipy(points, "canberra") * 2 / (both + one)


def _gower(points: Array) -> Array:
    ranges = np.ptp(points, axis=0)
    return _scipy(points / np.where(ranges > 0, ranges, 1), "cityblock") / points.shape[1]


def _log_ratios(points: Array) -> Array:
    logs = np.log(points)
    return logs - logs.mean(axis=1, keepdims=True)


# These are Euclidean once the rows are changed so; the rest give the distances of all pairs.
_EUCLIDEAN: dict[str, Callable[[Array], Array]] = {
    "euclidean": np.asarray,
    "hellinger": lambda points: np.sqrt(points / points.sum(axis=1, keepdims=True)),
    "chord": lambda points: points / np.linalg.norm(points, axis=1, keepdims=True),
    "aitchison": _log_ratios,
}
_OTHERS: dict[str, Callable[[Array], Array]] = {
    "bray": lambda points: _scipy(points, "braycurtis"),
    "jaccard": _jaccard,
    "manhattan": lambda points: _scipy(points, "cityblock"),
    "canberra": _canberra,
    "gower": _gower,
    "maximum": lambda points: _scipy(points, "chebyshev"),
    "cosine": lambda points: _scipy(points, "cosine"),
    "correlation": lambda points: _scipy(points, "correlation"),
    "hamming": lambda points: _scipy(points, "hamming"),
}
METRICS = (*_EUCLIDEAN, *_OTHERS)


def is_euclidean(metric: str) -> bool:
    return metric in _EUCLIDEAN


def unfit_rows(points: Array, metric: str) -> tuple[Array, str]:
    """Which rows this metric cannot take, and what is wrong with them."""
    if metric == "aitchison":
        return points.min(axis=1) <= 0, "has a value of 0 or less"
    if metric == "correlation":
        return np.ptp(points, axis=1) == 0, "has one value throughout"
    if metric in ("bray", "jaccard", "hellinger", "canberra") and (points < 0).any():
        return points.min(axis=1) < 0, "has a negative value"
    if metric in ("bray", "jaccard", "hellinger", "canberra", "chord", "cosine"):
        return np.abs(points).max(axis=1) == 0, "is 0 throughout"
    return np.zeros(len(points), bool), ""


@record
class Distances:
    values: Array  # rows by columns; with no metric, the square matrix of distances itself
    metric: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def points(self) -> Array | None:
        """Coordinates that have these distances, where the metric gives them."""
        return _EUCLIDEAN[self.metric](self.values) if self.metric in _EUCLIDEAN else None

    def pairs(self) -> Array:
        """The distance of each pair, in SciPy's order."""
        from scipy.spatial.distance import squareform

        if self.metric is None:
            return squareform(self.values, checks=False)
        if self.points is not None:
            return _scipy(self.points, "euclidean")
        return _OTHERS[self.metric](self.values)
