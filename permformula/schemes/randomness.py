"""Kernels that make random draws.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Each resample, or fixed set of short
ones, has its own stream, so it does not depend on which block or worker draws it. Bounded integers
use Lemire's (2019) multiply-and-reject method, which is exactly uniform; small ones share a draw,
as its digits.
"""

import math

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, kernel

U = np.uint64
GAMMA = U(0x9E3779B97F4A7C15)
LOW_HALF = U(0xFFFFFFFF)
CHUNK = 1024  # bytes
MOST_SHARED = 2**22  # the span of one draw that several dice share; a wider one is often rejected
LANES = 256  # resamples that are dealt side by side, on vector units
# Where `deal_group` keeps each lane's values in one array; several would be slow to compile.
STREAM, OWED, GIVER, ACROSS, TRIES, *_, SCRATCH = (U(LANES * i) for i in range(9))
# The rows in which `fill_tables` keeps each lane's values.
CASES, PLACES, GOOD, TAKEN, MODE, MIDDLE, WIDTH, FOUND, SLACK, TABLE_ROWS = range(10)
_LOG_FACTORIALS = np.log(np.maximum(np.arange(2**14), 1)).cumsum()


@helper
def _mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))


@helper
def _stream(key: int, resample: int) -> np.uint64:
    return _mix(U(key) + U(resample) * GAMMA)


@helper
def _is_biased(product: np.uint64, bound: np.uint64) -> bool:
    low = product & LOW_HALF
    return bool(low < bound and low < (LOW_HALF + U(1)) % bound)


@helper
def _times(a: U, b: U) -> U:
    """The product of the low halves, which vector units have an instruction for."""
    return (U(a) & LOW_HALF) * (U(b) & LOW_HALF)


@helper
def _digit(draw: U, earlier: U, span: U) -> U:
    """One of several integers in a draw of 32 bits; `earlier` is the product of earlier spans."""
    return _times(_times(draw, earlier), span) >> U(32)


@helper
def _count_bits(word: np.uint64) -> int:
    word -= (word >> U(1)) & U(0x5555555555555555)
    word = (word & U(0x3333333333333333)) + ((word >> U(2)) & U(0x3333333333333333))
    word = (word + (word >> U(4))) & U(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * U(0x0101010101010101)) >> U(56))  # type: ignore[return-value]


@kernel
def fill_bits(key: int, start: int, out: Array) -> None:
    """Fair bits, 64 to a word: words by resamples."""
    for b in range(out.shape[1]):
        out[-1, b] = _stream(key, start + b)
    for w in range(out.shape[0]):
        for b in range(out.shape[1]):
            out[w, b] = _mix(out[-1, b] + U(w + 1) * GAMMA)


@kernel
def fill_dirichlet(key: int, start: int, ends: Array, out: Array) -> None:
    """Flat Dirichlet weights times the size of each stratum: exponentials over their mean."""
    for b in range(out.shape[0]):
        state, first = _stream(key, start + b), U(0)
        for end in ends:
            total = 0.0
            for i in range(first, U(end)):
                state += GAMMA
                out[b, i] = -math.log((np.int64(_mix(state) >> U(12)) + 0.5) * 2.0**-52)
                total += out[b, i]
            for i in range(first, U(end)):
                out[b, i] *= (U(end) - first) / total
            first = U(end)


@kernel
def fill_integers(key: int, start: int, dice: Array, shared: Array, out: Array) -> None:
    """Draw `out[b, i]` uniformly. `dice` has the lowest values, the spans and the earlier spans.

    Dice that stand `len(shared)` apart are the digits of one draw, whose span is `shared`.
    """
    words, count = np.empty(CHUNK // 8, np.uint64), len(shared)
    halves = words.view(np.uint32)
    for b in range(out.shape[0]):
        state = _stream(key, start + b)
        for first in range(0, count, len(halves)):
            size, doubtful = U(min(len(halves), count - first)), False
            for w in range((size + U(1)) >> U(1)):
                state += GAMMA
                words[w] = _mix(state)
            for i in range(size):
                span = shared[U(first) + i]
                doubtful |= np.uint32(halves[i] * span) < span
            # Rejections are rare; mending them apart lets the other loops use vector units.
            for i in range(size if doubtful else U(0)):
                span = U(shared[U(first) + i])
                while _is_biased(halves[i] * span, span):
                    state += GAMMA
                    halves[i] = _mix(state)
            for at in range(first, out.shape[1], count):
                for i in range(min(size, U(out.shape[1] - at))):
                    j = U(at) + i
                    out[b, j] = dice[0, j] + np.uint32(_digit(halves[i], dice[2, j], dice[1, j]))


@helper
def _count_below(state: np.uint64, draws: int, below: int, span: int) -> tuple[np.uint64, int]:
    """How many of these draws from `span` values fall `below`: a binomial, digit by digit."""
    count = 0
    while draws and below:
        heads = _count_bits(_mix(state + GAMMA) & ((U(1) << U(draws % 64)) - U(1)))
        state += GAMMA
        for _ in range(draws // 64):
            state += GAMMA
            heads += _count_bits(_mix(state))
        below *= 2
        if below >= span:
            count, draws, below = count + heads, draws - heads, below - span
        else:
            draws = heads
    return state, count


@kernel
def fill_in_tiles(key: int, start: int, runs: Array, out: Array) -> None:
    """For each run (draws, low, span), the same multiset as `fill_integers` would give, in law.

    The span is cut in two, and its draws shared out, until a tile of at most 256 values is left.
    There a draw costs one byte, and the rows that it reads are in cache.
    """
    stack, words = np.empty((64, 3), np.int64), np.empty(CHUNK // 8, np.uint64)
    octets = words.view(np.uint8)
    for b in range(out.shape[0]):
        state, at = _stream(key, start + b), U(0)
        for run in range(len(runs)):
            draws, low, span, depth = runs[run, 0], runs[run, 1], runs[run, 2], 0
            while depth >= 0:
                while span > 256 or span & (span - 1):
                    lower = span // 2  # becomes the largest power of 2 below the span
                    while lower & (lower - 1) or 2 * lower < span:
                        lower += lower & -lower
                    state, count = _count_below(state, draws, lower, span)
                    stack[depth, 0], stack[depth, 1] = draws - count, low + lower
                    stack[depth, 2] = span - lower
                    draws, span, depth = count, lower, depth + 1
                while draws:
                    size = min(draws, CHUNK)
                    for w in range((size + 7) // 8):
                        state += GAMMA
                        words[w] = _mix(state)
                    for i in range(size):
                        out[b, at + U(i)] = low + (octets[i] & (span - 1))
                    draws, at = draws - size, at + U(size)
                depth -= 1
                draws, low, span = stack[depth, 0], stack[depth, 1], stack[depth, 2]


@kernel
def select_groups(
    key: int, start: int, spans: Array, quotas: Array, work: Array, masks: Array
) -> None:
    """Selection sampling: a row joins a set with the chance of places left over rows left.

    `spans` has the rows left in the stratum at each row. `masks[g]` is the set of groups 0 to g,
    which gains `quotas[s, g]` places at the start of stratum s. Resamples go side by side:
    the rows of `work`, which starts at 0, hold their streams, draws, and places left in each set.
    """
    for first in range(0, masks.shape[2], LANES):
        lanes, at = U(min(LANES, masks.shape[2] - first)), U(first)
        for b in range(lanes):
            work[0, b] = _stream(key, U(start) + at + b)
        stratum, end, earlier = -1, 0, 1
        for row in range(len(spans)):
            if row == end:  # a new draw, for as many rows as it can serve
                shared, end, earlier = spans[row], row + 1, 1
                while end < len(spans) and shared * spans[end] <= MOST_SHARED:
                    shared, end = shared * spans[end], end + 1
                unfair, attempt, rejected = 2**32 % shared, 0, True
                while rejected:
                    step, rejected = U((attempt << 32) + row + 1) * GAMMA, False
                    for b in range(lanes):
                        is_fair = np.int64(_times(work[1, b], shared) & LOW_HALF) >= unfair
                        keep = is_fair & (attempt > 0)
                        work[1, b] = draw = work[1, b] if keep else _mix(work[0, b] + step) >> U(32)
                        rejected |= bool(np.int64(_times(draw, shared) & LOW_HALF) < unfair)
                    attempt += 1
            opens = row == 0 or spans[row - 1] == 1
            stratum, span, w, bit = stratum + opens, spans[row], row // 64, U(1) << U(row % 64)
            for g in range(len(masks)):
                more = quotas[stratum, g] * opens
                for b in range(lanes):
                    places = np.int64(work[2 + g, b]) + more
                    joins = np.int64(_digit(work[1, b], U(earlier), U(span))) < places
                    work[2 + g, b] = places - joins
                    masks[g, w, at + b] |= bit if joins else U(0)
            earlier *= span


@helper
def _spot(half: U, rows: U, unfair: U, stride: U, first: U) -> U:
    """A uniform row's bit. An unfair draw gets the bit past the last row, which is never set."""
    product = half * rows
    row = product >> U(32) if product & LOW_HALF >= unfair else rows
    return ((row >> U(6)) * stride + first) << U(6) | row & U(63)


@kernel
def deal_group(
    key: int, start: int, size: int, rows: int, group: Array, work: Array, masks: Array
) -> None:
    """Move some rows, a bit each, from the free mask to an empty one, in `size` resamples.

    `masks` is groups by words by resamples, flattened. `group` has the numbers of the two masks,
    how many rows to move, and a density. Each free row is first taken with chance `density / 256`.
    Uniformly chosen rows are then added or put back until the count is right. No step prefers one
    row to another, so every subset is equally likely.

    Resamples go side by side, a lane of `work` each, so that no branch depends on a draw.
    """
    words, bound, stride = U(rows // 64 + 1), U(np.uint32(rows)), U(np.uint32(size))
    unfair, density = (LOW_HALF + U(1)) % bound, group[3]
    for first in range(0, size, LANES):
        lanes = U(min(LANES, size - first))
        own, free = U(group[0]) * words * stride + U(first), U(group[1]) * words * stride + U(first)
        for b in range(lanes):
            work[STREAM + b] = _stream(_stream(key, U(start + first) + b), group[0])
            work[OWED + b] = group[2]
        for w in range(words):
            mine, spare, digit = own + w * stride, free + w * stride, density & -density
            while 0 < digit < 256:  # each binary digit of the density costs one random word
                either = ~U(0) if density & digit else U(0)
                for b in range(lanes):
                    work[STREAM + b] += GAMMA
                    word, bits = _mix(work[STREAM + b]), masks[mine + b]
                    masks[mine + b] = (bits & word) | (either & (bits | word))
                digit *= 2
            for b in range(lanes):
                bits = masks[mine + b] & masks[spare + b]
                masks[mine + b], masks[spare + b] = bits, masks[spare + b] ^ bits
                work[OWED + b] -= U(_count_bits(bits))
        waiting = U(0)
        for b in range(lanes):
            owed = np.int64(work[OWED + b])
            work[STREAM + waiting], work[OWED + waiting] = work[STREAM + b], -abs(owed)
            work[GIVER + waiting] = b + (free if owed > 0 else own)
            work[ACROSS + waiting] = own - free if owed > 0 else free - own
            waiting += U(owed != 0)
        while waiting:
            for pair in range(U(2)):
                for b in range(waiting):
                    work[STREAM + b] += GAMMA
                    word = _mix(work[STREAM + b])
                    at, giver = TRIES + pair * U(2 * LANES) + b, work[GIVER + b]
                    work[at] = _spot(word & LOW_HALF, bound, unfair, stride, giver)
                    work[at + U(LANES)] = _spot(word >> U(32), bound, unfair, stride, giver)
            left = U(0)
            for b in range(waiting):
                debt, across = work[OWED + b], work[ACROSS + b]  # the top bit is set until paid
                for turn in range(U(4)):
                    spot = work[TRIES + turn * U(LANES) + b]
                    at, place = spot >> U(6), spot & U(63)
                    hit = (masks[at] >> place) & (debt >> U(63))
                    masks[at] ^= hit << place
                    masks[at + across] ^= hit << place
                    debt += hit
                work[STREAM + left], work[GIVER + left] = work[STREAM + b], work[GIVER + b]
                work[OWED + left], work[ACROSS + left] = debt, across
                left += debt >> U(63)
            waiting = left


@helper
def _log_growth(count: int, more: int) -> float:
    """The log of `(count + more)! / count!`. Stirling's series is arranged to lose no digits."""
    if max(count, count + more) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[U(count + more)] - _LOG_FACTORIALS[U(count)]
    old, new = count + 1.0, count + more + 1.0
    return (old - 0.5) * math.log1p(more / old) + more * (math.log(new) - 1 - 1 / (12 * old * new))


@helper
def hat(good: float, cases: float, taken: float) -> tuple[float, float, float]:
    """The mode of a hypergeometric law, and the middle and width of Stadlober's (1989) hat."""
    mean = taken * good / max(cases, 1.0)
    variance = mean * (cases - good) * (cases - taken) / max(cases * (cases - 1), 1.0)
    width = math.sqrt(8 / math.e * (variance + 0.5)) + (3 - math.sqrt(12 / math.e))
    return np.floor((taken + 1) * (good + 1) / (cases + 2)), mean + 0.5, width if mean else 0.0


@helper
def _draw_good(lanes: int, state: Array, work: Array) -> None:
    """In each lane, how many good cases are among those taken, by the ratio of uniforms.

    Each try is cut into several short loops, which takes half the time of one long one.
    """
    for b in range(lanes):
        work[MODE, b], work[MIDDLE, b], work[WIDTH, b] = hat(
            work[GOOD, b], work[CASES, b], work[TAKEN, b]
        )
        state[1, b] = b
    waiting = U(lanes)
    while waiting:
        for i in range(waiting):
            b = state[1, i]
            work[SLACK, i] = u = (np.int64(_mix(state[0, b] + GAMMA) >> U(11)) + 1) * 2.0**-53
            state[0, b] += GAMMA + GAMMA
            v = np.int64(_mix(state[0, b])) * 2.0**-64
            work[FOUND, b] = np.floor(work[MIDDLE, b] + work[WIDTH, b] * v / u)
        for i in range(waiting):
            work[SLACK, i] = -2 * math.log(work[SLACK, i])
        for i in range(waiting):
            b = state[1, i]
            tried, good, taken = work[FOUND, b], work[GOOD, b], work[TAKEN, b]
            possible, mode = min(max(tried, 0.0), min(good, taken)), work[MODE, b]
            more, neither = int(possible - mode), work[CASES, b] - good - taken
            fall = _log_growth(int(mode), more) + _log_growth(int(neither + mode), more)
            fall += _log_growth(int(good - mode), -more) + _log_growth(int(taken - mode), -more)
            work[SLACK, i] -= fall + 1e9 * abs(possible - tried)
        left = U(0)
        for i in range(waiting):
            state[1, left] = state[1, i]
            left += U(work[SLACK, i] < 0)
        waiting = left


@kernel
def fill_tables(key: int, start: int, sizes: Array, state: Array, work: Array, out: Array) -> None:
    """Deal the cases, which start in the last group, into groups of these sizes.

    `out` is groups by kinds by resamples. `state` gets each lane's stream, and the lanes that wait.
    """
    for first in range(0, out.shape[2], LANES):
        lanes, at, undealt = min(LANES, out.shape[2] - first), U(first), 0
        for size in sizes:
            undealt += size
        for b in range(lanes):
            state[0, b] = _stream(key, start + first + b)
        for g in range(len(sizes) - 1):
            for b in range(lanes):
                work[CASES, b], work[PLACES, b] = undealt, sizes[g]
            for kind in range(out.shape[1]):
                # Draw the smallest of the four cells: floats hold its mean to a fraction of a case.
                for b in range(lanes):
                    free, places = out[-1, kind, at + U(b)], work[PLACES, b]
                    work[GOOD, b] = min(free, work[CASES, b] - free)
                    work[TAKEN, b] = min(places, work[CASES, b] - places)
                    work[FOUND, b] = 0.0
                if kind < out.shape[1] - 1:  # the last has no choice left
                    _draw_good(lanes, state, work)
                for b in range(lanes):
                    free, places, count = out[-1, kind, at + U(b)], work[PLACES, b], work[FOUND, b]
                    count = count if work[TAKEN, b] == places else work[GOOD, b] - count
                    count = count if work[GOOD, b] == free else places - count
                    out[g, kind, at + U(b)], out[-1, kind, at + U(b)] = count, free - count
                    work[CASES, b], work[PLACES, b] = work[CASES, b] - free, places - count
            undealt -= sizes[g]
