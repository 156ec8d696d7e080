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
_TENS = np.array([float(f"1e{power}") for power in (*range(309), *range(-308, 0))])


@helper
def _grid(columns: Array, c: int, eps: float) -> tuple[int, float]:
    """The fewest decimal places that hold a column, or `OFF_GRID`; and its largest size."""
    low, high = math.inf, -math.inf
    for i in range(columns.shape[1]):
        value = columns[c, i]
        finite = abs(value) < math.inf
        low = value if finite & (value < low) else low
        high = value if finite & (value > high) else high
    largest = high if high > -low else -low
    if largest < 1e-280:
        return OFF_GRID * (largest > 0), largest
    places = 0 if 1 <= largest < _WHOLE_UP_TO else -math.floor(math.log10(largest))
    while places == 0 or largest * _TENS[places] * eps < 0.25:
        scale = _TENS[places]
        # Leave room for one earlier subtraction, unless so much room would fit any grid at all.
        relative = 4 * eps if largest * scale * eps < 2e-3 else eps * (places != 0)
        absolute = min(256 * EPS * (high - low) * scale, 1e-11)
        for i in range(columns.shape[1]):
            scaled = columns[c, i] * scale
            whole = np.rint(scaled)
            if abs(scaled - whole) > relative * abs(whole) + absolute * (whole != 0):
                break
        else:
            return places, largest
        places += 1
    return OFF_GRID, largest


@kernel
def _fill_places(columns: Array, eps: float, out: Array) -> None:
    for c in range(len(out)):
        out[c] = _grid(columns, c, eps)[0]


@kernel
def fill_centred(
    columns: Array, noise: float, picks: Array, labels: Array, values: Array, facts: Array
) -> None:
    """Scale each column to whole numbers, or else by a power of 2, and subtract its centres.

    A group's centre is the median of the rows that it `picks`. `facts` gets the scale, each value's
    rounding error, the sum of squares, the standard deviation, and then the centres.
    """
    rows, picked = columns.shape[1], picks.shape[1]
    for c in range(len(columns)):
        places, largest = _grid(columns, c, EPS)
        on_grid = places != OFF_GRID
        scale = _TENS[places] if on_grid else 2.0 ** -max(np.ceil(math.log2(largest)), -1000.0)
        for g in range(len(picks)):
            for i in range(picked):
                value, below = columns[c, picks[g, i]], 0
                for j in range(picked):
                    other = columns[c, picks[g, j]]
                    below += (other < value) | ((other == value) & (j < i))
                if below == picked // 2:
                    facts[4 + g, c] = np.rint(value * scale) if on_grid else value * scale
        total, squares = 0.0, 0.0
        for i in range(rows):
            value = np.rint(columns[c, i] * scale) if on_grid else columns[c, i] * scale
            values[c, i] = value = value - facts[4 + (labels[i] if len(labels) else 0), c]
            total, squares = total + value, squares + value * value
        facts[0, c], facts[1, c] = scale, 0.0 if on_grid else (EPS * largest + noise) * scale
        facts[2, c] = squares
        facts[3, c] = math.sqrt(max(squares / rows - total * total / rows / rows, 0.0)) / scale


def frozen(columns: Array) -> Array:
    """Read-only, as tables give their arrays: one kind of array means one compilation."""
    view = np.ascontiguousarray(columns, float).view()
    view.setflags(write=False)
    return view


def decimal_places(columns: Array, eps: float = EPS) -> Array:
    """For each row of a matrix, the fewest places that hold all its values, or `OFF_GRID`."""
    places = np.empty(len(columns), np.int64)
    _fill_places(frozen(columns), eps, places)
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
