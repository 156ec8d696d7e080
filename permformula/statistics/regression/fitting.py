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
        matrix[k, k], swept[k] = 1.0, True
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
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


@summing_kernel
def _make_robust(
    inverse: Array,
    x: Array,
    drawn: Array,
    variance: Array,
    own: Array,
    work: Array,
    pulls: Array,
    lone: Array,
) -> bool:
    """From the inverse of the information to the HC3 covariance. `own` is one case's score.

    True if some case has a leverage of 1. `lone` gets the directions that such cases decide.
    """
    (p, n), found = x.shape, False
    for i in range(n):
        work[i] = drawn[i]
    for j in range(p):
        for i in range(n):
            pulls[j, i] = 0.0
        for k in range(p):
            factor = inverse[j, k]
            for i in range(n):
                pulls[j, i] += factor * x[k, i]
        for i in range(n):
            work[i] -= pulls[j, i] * x[j, i] * variance[i]
    for i in range(n):
        left = work[i] / drawn[i]  # one minus the leverage
        work[i] = drawn[i] * (own[i] / left) ** 2 if drawn[i] and left > 1e-10 else 0.0
        if drawn[i] and not left > 1e-10:
            found = True
            for j in range(p):
                for k in range(p):
                    lone[j, k] += pulls[j, i] * pulls[k, i]
    for j in range(p):
        for k in range(j + 1):
            dot = 0.0
            for i in range(n):
                dot += work[i] * pulls[j, i] * pulls[k, i]
            inverse[j, k] = inverse[k, j] = dot
    return found


@summing_kernel
def fill_fits(
    fixed: Array,
    moving: Array,
    cases: Array,
    counts: Array,
    start: Array,
    family: int,
    robust: bool,
    vectors: Array,
    matrices: Array,
    facts: Array,
) -> None:
    """Newton's method, on as much of the design as each resample can tell apart.

    The design is `fixed` above `moving[b]`. `cases[b]` holds the response, offset and prior
    weights, and `counts[b]` how often each case is drawn. One entry may serve every resample.

    `vectors[b]` gets the coefficients, and the direction in which they run off. `matrices[b]` gets
    the three kinds of unknown directions, then the covariance. `facts[b]` gets the deviance, the
    residual degrees of freedom, and 1 if anything is unknown. All three start as zeros.
    """
    p, n = len(start), cases.shape[2]
    x, work, swept = np.empty((p, n)), np.empty((6, n)), np.empty(p, np.bool_)
    eta, step, weights, variance = work[0], work[1], work[2], work[3]
    residual, scaled = work[4], work[5]
    score, change, pulls = np.empty(p), np.empty(p), np.empty((p * robust, n))
    for b in range(len(facts)):
        own = cases[b % len(cases)]
        y, offset, prior = own[0], own[1], own[2]
        drawn, coef, inverse, total = counts[b % len(counts)], vectors[b, 0], matrices[b, 3], 0.0
        for j in range(len(fixed) * (b > 0), p):
            row = fixed[j] if j < len(fixed) else moving[b % len(moving), j - len(fixed)]
            for i in range(n):
                x[j, i] = row[i]
        for i in range(n):
            eta[i], weights[i] = offset[i], drawn[i] * prior[i]
            total += drawn[i]
        for j in range(p):
            coef[j] = start[j]
            for i in range(n if start[j] else 0):
                eta[i] += start[j] * x[j, i]
        done, separated, rank, finite_rank = False, False, p, p
        for number in range(MOST_STEPS):
            if family == GAUSSIAN:
                for i in range(n):
                    variance[i], residual[i] = weights[i], weights[i] * (y[i] - eta[i])
            else:
                for i in range(n):
                    mean = np.exp(min(eta[i], 300.0))
                    rest = 1 / (1 + mean) if family == BINOMIAL else 1.0
                    variance[i] = weights[i] * mean * rest * rest
                    # Written so, 1 minus a mean that is nearly 1 keeps its digits.
                    below = (1 - y[i]) * mean if family == BINOMIAL else mean
                    residual[i] = weights[i] * (y[i] - below) * rest
            largest = 0.0
            for i in range(n):
                largest += variance[i] / n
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
            reach, unsettled, share = 0.0, 0.0, 1.0
            for i in range(n if family != GAUSSIAN else 0):
                length = abs(step[i]) * (weights[i] > 0)
                reach = max(reach, length)
                is_perfect = abs(residual[i]) + variance[i] < PERFECT * weights[i]
                unsettled = max(unsettled, 0.0 if is_perfect else length)
            if reach > 3:  # a long step may overshoot: halve it until it helps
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
            done = reach < CONVERGED and (separated or finite_rank == rank)
            if done:
                break
            if unsettled < CONVERGED and (reach > 0.1 or finite_rank < rank):
                separated = True  # in the limit, the cases that ran off say nothing more
                for i in range(n):
                    if abs(residual[i]) + variance[i] < PERFECT * weights[i]:
                        weights[i] = 0.0
        deviance, dispersion = 0.0, 1.0
        if family == GAUSSIAN:
            size = 0.0
            for i in range(n):
                residual[i] = y[i] - eta[i]
                deviance += weights[i] * residual[i] * residual[i]
                size += weights[i] * y[i] * y[i]
            deviance *= deviance > 1e-27 * size  # a perfect fit, but for rounding
            dispersion = deviance / (total - rank) if total > rank else np.nan
        elif done:
            deviance = _deviance(family, y, eta, step, 0.0, weights)
        is_partial = finite_rank < p
        if robust:
            for i in range(n):
                residual[i] /= 1.0 if family == GAUSSIAN else drawn[i] + (drawn[i] == 0)
            is_partial |= _make_robust(
                inverse, x, drawn, variance, residual, scaled, pulls, matrices[b, LONE]
            )
            dispersion = 1.0
        failure = 0.0 if done else np.nan
        for j in range(p):
            coef[j] += failure
            for k in range(p):
                inverse[j, k] = inverse[j, k] * dispersion + failure
        facts[b, 0], facts[b, 1], facts[b, 2] = deviance + failure, total - rank, is_partial
