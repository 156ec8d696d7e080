"""Names that every numerical layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPS = float(np.finfo(float).eps)


def run_starts(codes: Array, size: int) -> Array | None:
    """Where each of `size` sorted codes begins, for `reduceat`; None if any of them is absent."""
    edges = codes.searchsorted(np.arange(size + 1))
    return edges[:-1] if np.diff(edges).all() else None
