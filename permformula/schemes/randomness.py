"""Kernels that make random draws.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Each resample has its own stream, so
it does not depend on which block or worker draws it. Bounded integers use Lemire's (2019)
multiply-and-reject method, which is exactly uniform.
"""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, kernel

U = np.uint64
GAMMA = U(0x9E3779B97F4A7C15)
LOW_HALF = U(0xFFFFFFFF)
CHUNK = 1024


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
def _count_bits(word: np.uint64) -> int:
    word -= (word >> U(1)) & U(0x5555555555555555)
    word = (word & U(0x3333333333333333)) + ((word >> U(2)) & U(0x3333333333333333))
    word = (word + (word >> U(4))) & U(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * U(0x0101010101010101)) >> U(56))  # type: ignore[return-value]


@kernel
def fill_bits(key: int, start: int, out: Array) -> None:
    """Fair bits, 64 to a word."""
    for b in range(out.shape[0]):
        state = _stream(key, start + b)
        for w in range(out.shape[1]):
            out[b, w] = _mix(state + U(w + 1) * GAMMA)


@kernel
def fill_integers(key: int, start: int, low: Array, span: Array, swap: bool, out: Array) -> None:
    """Draw `out[b, i]` uniformly from `low[i]` to `low[i] + span[i] - 1`.

    With `swap`, each draw is a step of the inside-out Fisher-Yates shuffle.
    """
    words = np.empty(CHUNK // 2, np.uint64)
    halves = words.view(np.uint32)
    for b in range(out.shape[0]):
        state = _stream(key, start + b)
        for first in range(0, out.shape[1], CHUNK):
            size, at = min(CHUNK, out.shape[1] - first), U(first)
            for w in range((size + 1) // 2):
                state += GAMMA
                words[w] = _mix(state)
            doubtful = False
            for i in range(size):
                product = U(halves[i]) * U(span[at + U(i)])
                out[b, at + U(i)] = low[at + U(i)] + np.uint32(product >> U(32))
                doubtful |= bool(np.uint32(product) < span[at + U(i)])
            # Rejections are rare; mending them apart lets the loop above use vector units.
            for i in range(size if doubtful else 0):
                bound = U(span[first + i])
                product = U(halves[i]) * bound
                while _is_biased(product, bound):
                    state += GAMMA
                    product = (_mix(state) & LOW_HALF) * bound
                out[b, first + i] = low[first + i] + np.uint32(product >> U(32))
        if swap:
            for i in range(out.shape[1]):
                other = out[b, i]
                out[b, i] = out[b, other]
                out[b, other] = i


@kernel
def fill_masks(key: int, start: int, sizes: Array, densities: Array, out: Array) -> None:
    """Deal rows into groups of these sizes: `out[b, g]` has a bit set for each row of group g.

    A group first takes each free row with chance `densities[g] / 256`. Uniformly chosen rows are
    then added or put back until its size is right. No step prefers one row to another, so every
    subset is equally likely. The last group is what stays free.
    """
    last, words, rows = out.shape[1] - 1, out.shape[2], U(0)
    for g in range(last + 1):
        rows += U(sizes[g])
    for b in range(out.shape[0]):
        state = _stream(key, start + b)
        for w in range(words):
            out[b, last, w] = ~U(0)
        out[b, last, words - 1] >>= U(64 * words) - rows
        for g in range(last):
            for w in range(words):
                out[b, g, w] = 0
            digit = densities[g] & -densities[g]
            while 0 < digit < 256:  # each binary digit of the density costs one random word
                either = ~U(0) if densities[g] & digit else U(0)
                for w in range(words):
                    state += GAMMA
                    word = _mix(state)
                    out[b, g, w] = (out[b, g, w] & word) | (either & (out[b, g, w] | word))
                digit *= 2
            excess = -sizes[g]
            for w in range(words):
                out[b, g, w] &= out[b, last, w]
                out[b, last, w] ^= out[b, g, w]
                excess += _count_bits(out[b, g, w])
            giver, taker = (U(g), U(last)) if excess > 0 else (U(last), U(g))
            moves = U(abs(excess))
            while moves:
                state += GAMMA
                product = (_mix(state) >> U(32)) * rows
                if not _is_biased(product, rows):
                    at, place = product >> U(38), (product >> U(32)) & U(63)
                    bit = out[b, giver, at] & (U(1) << place)
                    out[b, giver, at] ^= bit
                    out[b, taker, at] ^= bit
                    moves -= bit >> place
