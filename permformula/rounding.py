"""Undoing the rounding of decimal data, so that rounding never decides a result.

36.7 is no float, but 367 is. Data that lies on a decimal grid is turned into whole numbers,
whose sums are exact; other data carries a bound on its rounding error instead.
"""

import math

import numpy as np

from permformula.arrays import EPS, Array
from permformula.engine.jit import helper, kernel

OFF_GRID = 999  # in place of a number of decimal places
_WHOLE_UP_TO = 2.0**53


@helper
def _places(values: Array, eps: float) -> int:
    low, high = math.inf, -math.inf
    for value in values:
        finite = abs(value) < math.inf
        low, high = (
            value if finite & (value < low) else low,
            value if finite & (value > high) else high,
        )
    largest = max(-low, high)
    if largest <= 0:
        return 0
    if largest < 1e-280:
        return OFF_GRID
    places = 0 if 1 <= largest < _WHOLE_UP_TO else -math.floor(math.log10(largest))
    while places == 0 or largest * 10.0 ** float(places) * eps < 0.25:
        scale = 10.0 ** float(places)
        # Leave room for one earlier subtraction, unless so much room would fit any grid at all.
        roomy = largest * scale * eps < 2e-3
        relative = 4 * eps if roomy else eps * (places != 0)
        absolute = min(256 * EPS * (high - low) * scale, 1e-11)
        misfits = 0
        for value in values:
            whole = np.rint(value * scale)
            misfits += abs(value * scale - whole) > relative * abs(whole) + absolute * (whole != 0)
            if misfits:
                break
        if not misfits:
            return places
        places += 1
    return OFF_GRID


@kernel
def _fill_places(columns: Array, eps: float, out: Array) -> None:
    for c in range(len(out)):
        out[c] = _places(columns[c], eps)


def decimal_places(columns: Array, eps: float = EPS) -> Array:
    """For each row of a matrix, the fewest places that hold all its values, or `OFF_GRID`."""
    frozen = np.ascontiguousarray(columns).view()
    frozen.flags.writeable = False  # tables give such arrays; one kind means one compilation
    places = np.empty(len(columns), np.int64)
    _fill_places(frozen, eps, places)
    return places


def rounded(values: Array, places: int) -> Array:
    """The floats nearest to these decimals."""
    return values if not 0 <= places <= 290 else np.rint(values * 10.0**places) / 10.0**places


def ties(a: Array, b: Array, noise: float) -> Array:
    """Whether values differ by no more than rounding. Whole numbers never do."""
    return (a == b) | (np.abs(a - b) <= noise + np.minimum(4 * EPS * np.abs(a), 0.25))


def tie_codes(values: Array, noise: float = 0.0) -> Array:
    """0 for the smallest value, 1 for the next, and so on, with no tie lost to rounding."""
    values = rounded(values, int(decimal_places(values[None])[0]))
    order, codes = np.argsort(values), np.zeros(len(values), np.int64)
    with np.errstate(invalid="ignore"):
        codes[order[1:]] = np.cumsum(~ties(values[order[1:]], values[order[:-1]], 2 * noise))
    return codes


def midranks(codes: Array, counts: Array | None = None) -> Array:
    sizes = np.bincount(codes, counts)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[codes]
