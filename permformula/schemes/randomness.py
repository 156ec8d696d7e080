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
CHUNK = 256  # draws
TILE = 256  # values that one byte draws from, and whose rows stay in cache
MOST_SHARED = 2**22  # the span of one draw that several dice share; a wider one is often rejected
LANES = 256  # resamples that are dealt side by side, on vector units
# Where `deal_group` keeps each lane's values in one array; several would be slow to compile.
STREAM, OWED, TAKING, GIVER, ACROSS, TRIES, *_, SCRATCH = (U(LANES * i) for i in range(10))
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

    Dice that stand a row of `shared` apart are the digits of one draw. `shared` has each draw's
    span, and the remainders below which it is rejected.
    """
    words, count = np.empty(CHUNK // 2, np.uint64), shared.shape[1]
    halves = words.view(np.uint32)
    for b in range(out.shape[0]):
        state = _stream(key, start + b)
        for first in range(0, count, CHUNK):
            size, shortfalls = U(min(CHUNK, count - first)), np.uint32(0)
            for w in range((size + U(7)) >> U(3) << U(2)):
                state += GAMMA
                words[w] = _mix(state)
            for i in range(size):
                low = np.uint32(halves[i] * shared[0, U(first) + i])
                shortfalls = np.uint32(shortfalls | max(shared[1, U(first) + i], low) ^ low)
            # Rejections are rare; mending them apart lets the other loops use vector units.
            for i in range(size if shortfalls else U(0)):
                while np.uint32(halves[i] * shared[0, U(first) + i]) < shared[1, U(first) + i]:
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
def share_among_tiles(key: int, start: int, cuts: Array, ends: Array) -> None:
    """Fill in the draws before each tile, given those before each run of tiles.

    A cut has a first, a middle and an end tile, and the values before the middle and in all.
    """
    for b in range(len(ends)):
        state = _stream(key, start + b)
        for cut in range(len(cuts)):
            before, after = ends[b, U(cuts[cut, 0])], ends[b, U(cuts[cut, 2])]
            state, count = _count_below(state, after - before, cuts[cut, 3], cuts[cut, 4])
            ends[b, U(cuts[cut, 1])] = before + count


@kernel
def fill_in_tiles(key: int, start: int, tiles: Array, ends: Array, out: Array) -> None:
    """The draws of some neighbouring tiles. A resample's ith draw is always its ith byte."""
    words = np.empty(out.shape[1] // 8 + 2, np.uint64)
    octets = words.view(np.uint8)
    for b in range(len(ends)):
        first, skipped = ends[b, 0], U(ends[b, 0] % 8)
        state = _stream(key, start + b) - U(first // 8) * GAMMA  # backwards from the sharing's
        for w in range(len(words)):
            state -= GAMMA
            words[w] = _mix(state)
        for tile in range(len(tiles)):
            low, last = tiles[tile, 0], np.uint8(tiles[tile, 1] - 1)
            at, draws = U(ends[b, tile] - first), ends[b, tile + 1] - ends[b, tile]
            # The next tile writes over the excess, which spares a slow end to the loop.
            for i in range(min(U((draws + 31) & -32), U(out.shape[1]) - at)):
                out[b, at + i] = low + (octets[skipped + at + i] & last)


@kernel
def fill_bit_counts(words: Array, out: Array) -> None:
    """`out[w + 1]` is the set bits of `words` up to w."""
    for w in range(len(words)):
        for b in range(words.shape[1]):
            out[w + 1, b] = out[w, b] + _count_bits(words[w, b])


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
                        is_fair = np.int64(_times(work[1, b], U(shared)) & LOW_HALF) >= unfair
                        keep = is_fair & (attempt > 0)
                        work[1, b] = draw = work[1, b] if keep else _mix(work[0, b] + step) >> U(32)
                        rejected |= bool(np.int64(_times(draw, U(shared)) & LOW_HALF) < unfair)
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
def _spot(half: U, stratum: tuple[U, U, U, U], stride: U, first: U) -> U:
    """A uniform row's bit. An unfair draw gets the bit past all the rows, which is never set."""
    low, rows, unfair, past = stratum
    product = half * rows
    row = low + (product >> U(32)) if product & LOW_HALF >= unfair else past
    return (_times(row >> U(6), stride) + first) << U(6) | row & U(63)


@kernel
def deal_group(key: int, start: int, size: int, deal: Array, work: Array, masks: Array) -> None:
    """Move some of a stratum's rows, a bit each, from the free mask to another.

    `masks` is groups by words by `size` resamples, flattened. `deal` has the first words of the two
    masks, the stratum's first row and length, how many rows to move, a density, and the rows of all
    strata. Each free row is first taken with chance `density / 256`. Uniformly chosen rows are then
    added or put back until the count is right. No step prefers one row to another, so every subset
    is equally likely.

    Resamples go side by side, a lane of `work` each, so that no branch depends on a draw.
    """
    low, end, rows, density = deal[2], deal[2] + deal[3], U(np.uint32(deal[3])), deal[5]
    stratum, stride = (U(low), rows, (LOW_HALF + U(1)) % rows, U(deal[6])), U(size)
    own_key = np.int64(_stream(key, U(64 * deal[0] + low)))
    for first in range(0, size, LANES):
        lanes = U(min(LANES, size - first))
        own, free = U(deal[0] * size + first), U(deal[1] * size + first)
        for b in range(lanes):
            work[STREAM + b], work[OWED + b] = _stream(own_key, U(start + first) + b), deal[4]
        for w in range(low // 64, (end + 63) // 64):
            inside = ~U(0) << U(max(low - 64 * w, 0)) & ~U(0) >> U(max(64 * w + 64 - end, 0))
            mine, spare, digit = own + U(w * size), free + U(w * size), density & -density
            while 0 < digit < 256:  # each binary digit of the density costs one random word
                either = ~U(0) if density & digit else U(0)
                for b in range(lanes):
                    work[STREAM + b] += GAMMA
                    word, bits = _mix(work[STREAM + b]), work[TAKING + b]
                    work[TAKING + b] = (bits & word) | (either & (bits | word))
                digit *= 2
            for b in range(lanes):
                bits, work[TAKING + b] = work[TAKING + b] & masks[spare + b] & inside, 0
                masks[mine + b] ^= bits
                masks[spare + b] ^= bits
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
                for b in range((waiting + U(3)) & ~U(3)):  # whole vectors
                    work[STREAM + b] += GAMMA
                    word = _mix(work[STREAM + b])
                    at, giver = TRIES + pair * U(2 * LANES) + b, work[GIVER + b]
                    work[at] = _spot(word & LOW_HALF, stratum, stride, giver)
                    work[at + U(LANES)] = _spot(word >> U(32), stratum, stride, giver)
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
