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
        swept[k] = False
    for rank in range(size):
        k, pivot = -1, floor
        for j in range(size):
            if not swept[j] and matrix[j, j] > pivot:
                k, pivot = j, matrix[j, j]
        if k < 0:
            return rank
        at, share = np.uint64(k), 1 / pivot
        matrix[at, at], swept[at] = 1.0, True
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
def invert_each(matrices: Array, floor: float) -> None:
    swept = np.empty(matrices.shape[1], np.bool_)
    for matrix in matrices:
        if _sweep(matrix, floor, swept) < len(matrix):
            matrix[:] = np.nan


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
    for i in range(x.shape[1]):
        work[0, i], work[1, i] = own[1, i], drawn[i] * own[2, i]
    for j in range(len(x)):
        for i in range(x.shape[1] if coef[j] else 0):
            work[0, i] += coef[j] * x[j, i]
    _fill_working(family, own[0], work[0], work[1], work[2], work[3])


@summing_kernel
def fill_fits(
    designs: Array,
    cases: Array,
    counts: Array,
    start: Array,
    family: int,
    vectors: Array,
    matrices: Array,
    facts: Array,
) -> None:
    """Newton's method, on as much of the design as each resample can tell apart.

    `cases[b]` holds the response, offset and prior weights, and `counts[b]` how often each case is
    drawn. In these and in `designs`, one entry may serve every resample.

    `vectors[b]` gets the coefficients, and the direction in which they run off. `matrices[b]` gets
    the three kinds of unknown directions, then the inverse of the information. `facts[b]` gets the
    deviance, the residual degrees of freedom, and 1 if anything is unknown. All three start as
    zeros.
    """
    p, n = len(start), cases.shape[2]
    work, swept = np.empty((6, n)), np.empty(p, np.bool_)
    eta, weights, residual, variance = work[0], work[1], work[2], work[3]
    step, scaled, score, change = work[4], work[5], np.empty(p), np.empty(p)
    for b in range(len(facts)):
        x, own, drawn = designs[b % len(designs)], cases[b % len(cases)], counts[b % len(counts)]
        y, coef, inverse, total = own[0], vectors[b, 0], matrices[b, 3], 0.0
        for i in range(n):
            total += drawn[i]
        for j in range(p):
            coef[j] = start[j]
        _fill_working_at(family, x, own, drawn, coef, work)
        done, separated, rank, finite_rank = False, False, p, p
        for number in range(MOST_STEPS):
            if number:
                _fill_working(family, y, eta, weights, residual, variance)
            largest = 0.0
            for i in range(n):
                largest += variance[i]
            largest /= n
            for j in range(p):
                dot = 0.0
                for i in range(n):
                    scaled[i] = variance[i] * x[j, i]
                    dot += residual[i] * x[j, i]
                score[j] = dot
                for k in range(j + 1):
                    dot = 0.0
                    for i in range(n):
                        dot += scaled[i] * x[k, i]
                    inverse[j, k] = inverse[k, j] = dot
                largest += inverse[j, j] / p
            if not largest < np.inf:
                break
            finite_rank = _sweep(inverse, 1e-11 * largest, swept)
            rank = rank if number else finite_rank
            if finite_rank < p:
                _set_aside(inverse, swept, matrices[b, DIVERGING if number else LOST])
            for i in range(n):
                step[i] = 0.0
            for j in range(p):
                dot = 0.0
                for k in range(p):
                    dot += inverse[j, k] * score[k]
                change[j] = dot
                for i in range(n):
                    step[i] += dot * x[j, i]
            long, moving, unsettled, share = 0, 0, 0, 1.0  # counts of cases
            for i in range(n if family != GAUSSIAN else 0):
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
        deviance = 0.0
        if family == GAUSSIAN:
            size = 0.0
            for i in range(n):
                deviance += weights[i] * (y[i] - eta[i]) * (y[i] - eta[i])
                size += weights[i] * y[i] * y[i]
            deviance *= deviance > 1e-27 * size  # a perfect fit, but for rounding
        elif done:
            deviance = _deviance(family, y, eta, step, 0.0, weights)
        failure = 0.0 if done else np.nan
        for j in range(p):
            coef[j] += failure
            inverse[j, j] += failure
        facts[b, 0], facts[b, 1], facts[b, 2] = deviance + failure, total - rank, finite_rank < p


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
    """Replaces the inverse that `fill_fits` left. `absorbed` is the leverage of fixed effects."""
    p, n = designs.shape[1:]
    pulls, work = np.empty((p, n)), np.empty((4, n))
    left, residual, variance = work[0], work[2], work[3]
    for b in range(len(facts)):
        x, drawn, inverse = designs[b % len(designs)], counts[b % len(counts)], matrices[b, 3]
        _fill_working_at(family, x, cases[b % len(cases)], drawn, vectors[b, 0], work)
        outside = absorbed[b % len(absorbed)]
        for i in range(n):
            left[i] = drawn[i] * (1 - outside[i])  # will be the count times 1 minus the leverage
        for j in range(p):
            for i in range(n):
                pulls[j, i] = inverse[j, 0] * x[0, i]
            for k in range(1, p):
                factor = inverse[j, k]
                for i in range(n):
                    pulls[j, i] += factor * x[k, i]
            for i in range(n):
                left[i] -= pulls[j, i] * x[j, i] * variance[i]
        lone = 0
        for i in range(n):
            lone += (drawn[i] > 0) & (left[i] <= 1e-10)
        for i in range(n if lone else 0):
            if drawn[i] > 0 and left[i] <= 1e-10 and outside[i] < 1 - 1e-10:
                facts[b, 2] = 1
                for j in range(p):
                    for k in range(p):
                        matrices[b, LONE, j, k] += pulls[j, i] * pulls[k, i]
        for i in range(n):
            left[i] = drawn[i] * (residual[i] / max(left[i], 1e-10)) ** 2 * (left[i] > 1e-10)
        for j in range(p):
            for k in range(j + 1):
                dot = 0.0
                for i in range(n):
                    dot += left[i] * pulls[j, i] * pulls[k, i]
                inverse[j, k] = inverse[k, j] = dot


@helper
def _add_information(
    x: Array, variance: Array, first: int, end: int, by: float, out: Array
) -> None:
    for i in range(first, end):
        for j in range(len(x) if variance[i] else 0):
            factor = by * variance[i] * x[j, i]
            for k in range(len(x) if factor else 0):
                out[j, k] += factor * x[k, i]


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
    """Replaces the inverse that `fill_fits` left by CR3, or by CR0. `found` counts the clusters.

    A cluster is a run of one label in `clusters[b]`, and is as many clusters as it has copies.
    """
    p, n = designs.shape[1:]
    square, swept = np.empty((4, p, p)), np.empty(p, np.bool_)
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
        _add_information(x, variance, 0, n * is_jackknife, 1.0, whole)
        end, floor = 0, 0.0
        for j in range(p):
            floor += 1e-10 * whole[j, j] / p
        while end < n:
            first, copies = end, 0.0
            while end < n and labels[end] == labels[first]:
                end, copies = end + 1, max(copies, drawn[end])
            if not copies:
                continue
            found[b] += copies
            if is_jackknife:
                for j in range(p):
                    for k in range(p):
                        inverse[j, k] = whole[j, k]
                _add_information(x, variance, first, end, -1 / copies, inverse)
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
                    covariance[j, k] += change[j] * change[k] / copies
        for j in range(p):
            for k in range(p):
                matrices[b, 3, j, k] = covariance[j, k]
