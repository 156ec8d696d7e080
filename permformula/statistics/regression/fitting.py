"""The kernels that fit a model to each resample, and that solve small systems."""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, summing_kernel

GAUSSIAN, BINOMIAL, POISSON = range(3)
CONVERGED = 1e-7  # the last step of the linear predictor; the error left is about its square
MOST_STEPS = 100
PERFECT = 1e-9  # a fitted mean this near to an outcome of 0 or 1 has run off to it

# What a fit leaves unknown: a value, as a level is lacking; a finite value, as the outcomes are
# separated; a robust error, as one case alone decides the value.
LOST, DIVERGING, LONE = range(3)


@helper
def _sweep(matrix: Array, floor: float, swept: Array) -> int:
    """Inverts in place as much as has full rank, largest pivot first (Goodnight, 1979)."""
    size = len(matrix)
    for k in range(size):
        swept[k] = 0
    for rank in range(size):
        k, pivot = -1, floor
        for j in range(size):
            if not swept[j] and matrix[j, j] > pivot:
                k, pivot = j, matrix[j, j]
        if k < 0:
            return rank
        at, share = np.uint64(k), 1 / pivot
        matrix[at, at], swept[at] = 1.0, 1
        for j in range(size):
            matrix[at, j] *= share
        for i in range(size):
            if i != k:
                factor, matrix[i, at] = matrix[i, at], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[at, j]
    return size


@helper
def _set_aside(matrix: Array, swept: Array, unknown: Array) -> None:
    """Leaves a generalised inverse. `unknown` gets the outer products of the null vectors."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            unknown[i, j] = 0.0
    for k in range(size):
        if not swept[k]:
            for i in range(size):
                matrix[i, k] = matrix[i, k] if swept[i] else -1.0 * (i == k)
            for i in range(size):
                for j in range(size):
                    unknown[i, j] += matrix[i, k] * matrix[j, k]
            for i in range(size):
                matrix[i, k] = matrix[k, i] = 0.0


@summing_kernel
def invert_each(matrices: Array, floor: float, swept: Array) -> None:
    for matrix in matrices:
        if _sweep(matrix, floor, swept) < len(matrix):
            matrix[:] = np.nan


# The next three take several columns in each pass over the cases, since memory is what limits them.
# Past the last column they repeat it.


@helper
def _add_fitted(x: Array, coef: Array, out: Array) -> None:
    last = len(x) - 1
    for j in range(0, len(x), 3):
        u, v, w = x[j], x[j + (j < last)], x[j + 2 * (j + 1 < last)]
        a, b, c = coef[j], coef[j + 1] if j < last else 0.0, coef[j + 2] if j + 1 < last else 0.0
        for i in range(len(out)):
            out[i] += a * u[i] + b * v[i] + c * w[i]


@helper
def _fill_gram(x: Array, weights: Array, out: Array) -> None:
    for j in range(0, len(x), 2):
        for k in range(0, j + 1, 2):
            jj, kk = j + (j + 1 < len(x)), k + (k + 1 < len(x))
            s, t, u, v, a, b, c, d = x[j], x[jj], x[k], x[kk], 0.0, 0.0, 0.0, 0.0
            for i in range(len(weights)):
                first, second = weights[i] * s[i], weights[i] * t[i]
                a, b = a + first * u[i], b + first * v[i]
                c, d = c + second * u[i], d + second * v[i]
            out[j, k] = out[k, j] = a
            out[j, kk] = out[kk, j] = b
            out[jj, k] = out[k, jj] = c
            out[jj, kk] = out[kk, jj] = d


@helper
def _add_forms(x: Array, matrix: Array, out: Array) -> None:
    """x' A x for each case, of a symmetric matrix."""
    for j in range(0, len(x), 2):
        for k in range(0, j + 1, 2):
            jj, kk, both = j + (j + 1 < len(x)), k + (k + 1 < len(x)), 1.0 + (k < j)
            s, t, u, v = x[j], x[jj], x[k], x[kk]
            a, b = both * matrix[j, k], both * matrix[j, kk] * (kk - k)
            c, d = both * matrix[jj, k] * (jj - j), both * matrix[jj, kk] * (jj - j) * (kk - k)
            for i in range(len(out)):
                out[i] += s[i] * (a * u[i] + b * v[i]) + t[i] * (c * u[i] + d * v[i])


@helper
def _deviance(
    family: int, y: Array, eta: Array, step: Array, share: float, weights: Array
) -> float:
    """Up to a constant of each case, which cancels between nested models."""
    total = 0.0
    for i in range(len(y)):
        if weights[i]:
            at = eta[i] + share * step[i]
            if family == BINOMIAL:
                total += weights[i] * (max(at, 0.0) + np.log1p(np.exp(-abs(at))) - y[i] * at)
            else:
                total += weights[i] * (np.exp(at) - y[i] * (1 + at - np.log(y[i] + (y[i] == 0))))
    return 2 * total


@helper
def _fill_working(
    family: int, y: Array, eta: Array, weights: Array, residual: Array, variance: Array
) -> None:
    """Each case's residual and variance, times its weight."""
    if family == GAUSSIAN:
        for i in range(len(y)):
            variance[i], residual[i] = weights[i], weights[i] * (y[i] - eta[i])
        return
    for i in range(len(y)):
        mean = np.exp(min(eta[i], 300.0))
        rest = 1 / (1 + mean) if family == BINOMIAL else 1.0
        variance[i] = weights[i] * mean * rest * rest
        # Written so, 1 minus a mean that is nearly 1 keeps its digits.
        below = (1 - y[i]) * mean if family == BINOMIAL else mean
        residual[i] = weights[i] * (y[i] - below) * rest


@helper
def _fill_working_at(
    family: int, x: Array, own: Array, drawn: Array, coef: Array, work: Array
) -> None:
    """`work` gets the linear predictor, the weights, and the residuals and variances."""
    eta, weights, offset, prior = work[0], work[1], own[1], own[2]
    for i in range(len(eta)):
        eta[i], weights[i] = offset[i], drawn[i] * prior[i]
    _add_fitted(x, coef, eta)
    _fill_working(family, own[0], eta, weights, work[2], work[3])


@helper
def _solve(
    x: Array, residual: Array, variance: Array, inverse: Array, unknown: Array, small: Array
) -> int:
    """Newton's step, into `small[0]`. Gives the rank of the information, or -1 if not finite."""
    (p, n), largest = x.shape, 0.0
    change, score, swept = small[0], small[1], small[2]
    _fill_gram(x, variance, inverse)
    for i in range(n):
        largest += variance[i]
    largest /= n
    for j in range(p):
        dot = 0.0
        for i in range(n):
            dot += residual[i] * x[j, i]
        change[j], score[j], largest = 0.0, dot, largest + inverse[j, j] / p
    if not largest < np.inf:
        return -1
    rank = _sweep(inverse, 1e-11 * largest, swept)
    if rank < p:
        _set_aside(inverse, swept, unknown)
    _add_fitted(inverse, score, change)
    return rank


@helper
def _start_effects(family: int, y: Array, work: Array, levels: Array, sums: Array) -> None:
    """Adds a first guess at each level's effect. One whose outcomes are all 0, or 1, drops out."""
    eta, weights = work[0], work[1]
    for level in range(sums.shape[1]):
        sums[0, level] = sums[1, level] = sums[2, level] = 0.0
    for i in range(len(y)):
        sums[0, levels[i]] += weights[i] * y[i]
        sums[1, levels[i]] += weights[i] * (1 - y[i] if family == BINOMIAL else np.exp(eta[i]))
        sums[2, levels[i]] += weights[i] * eta[i] * (family == BINOMIAL)
    for i in range(len(y)):
        seen, rest = sums[0, levels[i]], sums[1, levels[i]]
        if seen > 0 and rest > 0:
            eta[i] += np.log(seen / rest) - sums[2, levels[i]] / (seen + rest)
        else:
            weights[i] = 0.0
    _fill_working(family, y, eta, weights, work[2], work[3])


@helper
def _fill_within(x: Array, work: Array, levels: Array, sums: Array, out: Array) -> None:
    """`out` gets the columns less their levels' means, and `work[4]` the effects' own step."""
    residual, variance, step = work[2], work[3], work[4]
    for level in range(sums.shape[1]):
        sums[0, level], sums[1, level] = 1e-300, 0.0
    for i in range(len(levels)):
        sums[0, levels[i]] += variance[i]
        sums[1, levels[i]] += residual[i]
    for i in range(len(levels)):
        step[i] = sums[1, levels[i]] / sums[0, levels[i]]
    for j in range(len(x)):
        for level in range(sums.shape[1]):
            sums[1, level] = 0.0
        for i in range(len(levels)):
            sums[1, levels[i]] += variance[i] * x[j, i]
        for i in range(len(levels)):
            out[j, i] = x[j, i] - sums[1, levels[i]] / sums[0, levels[i]]


# The kernels below fit as much of the design as each resample can tell apart. `cases[b]` holds the
# response, offset and prior weights, and `counts[b]` how often each case is drawn. In these and in
# `designs`, one entry may serve every resample.
#
# `vectors[b]` holds the coefficients, and the direction in which they run off. `matrices[b]` gets
# the three kinds of unknown directions, then the inverse of the information. `facts[b]` gets the
# deviance, the rank, and 1 if anything is unknown. `work` is five rows by the cases, and `small`
# three by the columns.


@summing_kernel
def fill_linear_fits(
    designs: Array,
    cases: Array,
    counts: Array,
    vectors: Array,
    matrices: Array,
    facts: Array,
    work: Array,
    small: Array,
) -> None:
    p, n = designs.shape[1:]
    fitted, weights, weighted = work[0], work[1], work[2]
    for b in range(len(facts)):
        x, y, drawn = designs[b % len(designs)], cases[b % len(cases), 0], counts[b % len(counts)]
        prior, size, deviance = cases[b % len(cases), 2], 0.0, 0.0
        for i in range(n):
            fitted[i], weights[i] = 0.0, drawn[i] * prior[i]
        for i in range(n):
            weighted[i] = weights[i] * y[i]
            size += weighted[i] * y[i]
        rank = _solve(x, weighted, weights, matrices[b, 3], matrices[b, LOST], small)
        for j in range(p):
            vectors[b, 0, j] = small[0, j] if rank >= 0 else np.nan
        _add_fitted(x, vectors[b, 0], fitted)
        for i in range(n):
            deviance += weights[i] * (y[i] - fitted[i]) * (y[i] - fitted[i])
        deviance *= deviance > 1e-27 * size  # a perfect fit, but for rounding
        facts[b, 0], facts[b, 1], facts[b, 2] = deviance, rank, rank < p


@summing_kernel
def fill_glm_fits(
    designs: Array,
    cases: Array,
    counts: Array,
    family: int,
    vectors: Array,
    matrices: Array,
    facts: Array,
    work: Array,
    small: Array,
    effects: tuple[Array, Array, Array] | None,
) -> None:
    """Newton's method, from the coefficients that `vectors` holds.

    To absorb a factor, `effects` has its codes, three rows by its levels, and room for a design.
    """
    (p, n), change = designs.shape[1:], small[0]
    eta, weights, residual, variance, step = work[0], work[1], work[2], work[3], work[4]
    for b in range(len(facts)):
        x, own, coef = designs[b % len(designs)], cases[b % len(cases)], vectors[b, 0]
        _fill_working_at(family, x, own, counts[b % len(counts)], coef, work)
        y, done, separated, rank, finite_rank = own[0], False, False, p, p
        if effects is not None:
            _start_effects(family, y, work, effects[0], effects[1])
            x = effects[2]
        for number in range(MOST_STEPS):
            for i in range(n):
                step[i] = 0.0
            if effects is not None:
                _fill_within(designs[b % len(designs)], work, effects[0], effects[1], x)
            unknown = matrices[b, DIVERGING if number else LOST]
            finite_rank = _solve(x, residual, variance, matrices[b, 3], unknown, small)
            rank = rank if number else finite_rank
            if finite_rank < 0:
                break
            _add_fitted(x, change, step)
            long, moving, unsettled, share = 0, 0, 0, 1.0  # counts of cases
            for i in range(n):
                length = abs(step[i]) * (weights[i] > 0)
                is_perfect = abs(residual[i]) + variance[i] < PERFECT * weights[i]
                long, moving = long + (length > 3), moving + (not length < CONVERGED)
                unsettled += (not length < CONVERGED) & (not is_perfect)
            if long:  # a long step may overshoot: halve it until it helps
                before = _deviance(family, y, eta, step, 0.0, weights) * (1 + 1e-12) + 1e-12
                while (
                    share > 1e-9 and not _deviance(family, y, eta, step, share, weights) <= before
                ):
                    share /= 2
            for j in range(p):
                coef[j] += share * change[j]
                if finite_rank == rank and not separated:
                    vectors[b, 1, j] = change[j]
            for i in range(n):
                eta[i] += share * step[i]
            done = not moving and (separated or finite_rank == rank)
            if done:
                break
            if not unsettled:
                separated = True  # in the limit, the cases that ran off say nothing more
                for i in range(n):
                    if abs(residual[i]) + variance[i] < PERFECT * weights[i]:
                        weights[i] = 0.0
            _fill_working(family, y, eta, weights, residual, variance)
        for j in range(0 if done else p):
            coef[j] = matrices[b, 3, j, j] = np.nan
        facts[b, 0] = _deviance(family, y, eta, step, 0.0, weights) if done else np.nan
        facts[b, 1], facts[b, 2] = rank, finite_rank < p


@helper
def _fill_sandwich(x: Array, weights: Array, bread: Array, work: Array, out: Array) -> None:
    """`out` may be the bread."""
    meat, half = work[0], work[1]
    _fill_gram(x, weights, meat)
    for j in range(len(x)):
        for k in range(len(x)):
            half[j, k] = 0.0
        _add_fitted(meat, bread[j], half[j])
    for j in range(len(x)):
        for k in range(len(x)):
            meat[j, k] = 0.0
        _add_fitted(bread, half[j], meat[j])
    for j in range(len(x)):
        for k in range(len(x)):
            out[j, k] = meat[j, k]


@summing_kernel
def make_hc3(
    designs: Array,
    cases: Array,
    counts: Array,
    family: int,
    vectors: Array,
    matrices: Array,
    facts: Array,
    absorbed: Array,
) -> None:
    """Replaces the inverse that a fit left. `absorbed` is the leverage of fixed effects."""
    p, n = designs.shape[1:]
    work, square = np.empty((5, n)), np.empty((2, p, p))
    amounts, residual, variance, left, lone = work[0], work[2], work[3], work[1], work[4]
    for b in range(len(facts)):
        x, drawn, inverse = designs[b % len(designs)], counts[b % len(counts)], matrices[b, 3]
        _fill_working_at(family, x, cases[b % len(cases)], drawn, vectors[b, 0], work)
        outside, found = absorbed[b % len(absorbed)], 0.0
        for i in range(n):
            left[i] = 0.0
        _add_forms(x, inverse, left)
        for i in range(n):  # the count times 1 minus the leverage
            left[i] = drawn[i] * (1 - outside[i]) - left[i] * variance[i]
        for i in range(n):
            score = residual[i] / left[i] if left[i] > 1e-10 else 0.0
            amounts[i] = drawn[i] * score * score
        for i in range(n):
            lone[i] = drawn[i] * (1 - outside[i]) if left[i] <= 1e-10 else 0.0
            found += lone[i]
        if found > 1e-6:
            facts[b, 2] = 1
            _fill_sandwich(x, lone, inverse, square, matrices[b, LONE])
        _fill_sandwich(x, amounts, inverse, square, inverse)


@summing_kernel
def make_cluster_robust(
    designs: Array,
    cases: Array,
    counts: Array,
    family: int,
    vectors: Array,
    matrices: Array,
    facts: Array,
    clusters: Array,
    is_jackknife: bool,
    found: Array,
) -> None:
    """Replaces the inverse that a fit left by CR3, or by CR0. `found` counts the clusters.

    A cluster is a run of one label in `clusters[b]`, and is as many clusters as its first case
    has copies.
    """
    p, n = designs.shape[1:]
    square, swept = np.empty((4, p, p)), np.empty(p)
    whole, inverse, lone, covariance = square[0], square[1], square[2], square[3]
    score, change, work = np.empty(p), np.empty(p), np.empty((4, n))
    residual, variance = work[2], work[3]
    for b in range(len(facts)):
        x, drawn = designs[b % len(designs)], counts[b % len(counts)]
        _fill_working_at(family, x, cases[b % len(cases)], drawn, vectors[b, 0], work)
        labels = clusters[b % len(clusters)]
        for j in range(p):
            for k in range(p):
                whole[j, k], inverse[j, k], covariance[j, k] = 0.0, matrices[b, 3, j, k], 0.0
        if is_jackknife:
            _fill_gram(x, variance, whole)
        end, floor = 0, 0.0
        for j in range(p):
            floor += 1e-10 * whole[j, j] / p
        while end < n:
            first, copies = end, drawn[end]
            while end < n and labels[end] == labels[first]:
                end += 1
            if not copies:
                continue
            found[b], share = found[b] + copies, 1 / copies
            if is_jackknife:
                for j in range(p):
                    for k in range(j + 1):
                        dot = 0.0
                        for i in range(np.uint64(first), np.uint64(end)):
                            dot += variance[i] * x[j, i] * x[k, i]
                        inverse[j, k] = inverse[k, j] = whole[j, k] - dot * share
                if _sweep(inverse, floor, swept) < p:
                    _set_aside(inverse, swept, lone)
                    facts[b, 2] = 1
                    for j in range(p):
                        for k in range(p):
                            matrices[b, LONE, j, k] += lone[j, k]
            for j in range(p):
                dot = 0.0
                for i in range(np.uint64(first), np.uint64(end)):
                    dot += residual[i] * x[j, i]
                score[j] = dot
            for j in range(p):
                dot = 0.0
                for k in range(p):
                    dot += inverse[j, k] * score[k]
                change[j] = dot
            for j in range(p):
                for k in range(p):
                    covariance[j, k] += change[j] * change[k] * share
        for j in range(p):
            for k in range(p):
                matrices[b, 3, j, k] = covariance[j, k]
