"""The kernels that fit a model to each resample, and that solve small systems."""

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import helper, summing_kernel

GAUSSIAN, BINOMIAL, POISSON = range(3)
CONVERGED = 1e-7  # the last step of the linear predictor; the error left is about its square
MOST_STEPS = 25  # separated data never settles


@helper
def _invert(matrix: Array, size: int, floor: float) -> bool:
    """In place, by sweeping. False if a pivot shows that the matrix has lost rank."""
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > floor:
            return False
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return True


@summing_kernel
def invert_each(matrices: Array, floor: float) -> None:
    for matrix in matrices:
        if not _invert(matrix, len(matrix), floor):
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
    inverse: Array, x: Array, drawn: Array, variance: Array, own: Array, work: Array, pulls: Array
) -> None:
    """From the inverse of the information to the HC3 covariance. `own` is one case's score."""
    p, n = x.shape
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
        amount = drawn[i] * (own[i] / left) ** 2 if left > 1e-10 else np.nan
        work[i] = amount if drawn[i] else 0.0
    for j in range(p):
        for k in range(j + 1):
            dot = 0.0
            for i in range(n):
                dot += work[i] * pulls[j, i] * pulls[k, i]
            inverse[j, k] = inverse[k, j] = dot


@summing_kernel
def fill_fits(
    fixed: Array,
    moving: Array,
    cases: Array,
    counts: Array,
    start: Array,
    family: int,
    robust: bool,
    out: Array,
) -> None:
    """Newton's method. `out[b]` gets the coefficients, their covariance and the deviance, or NaN.

    The design is `fixed` above `moving[b]`. `cases[b]` holds the response, offset and prior
    weights, and `counts[b]` how often each case is drawn. One entry may serve every resample.
    """
    p, n = len(start), cases.shape[2]
    x, inverse, work = np.empty((p, n)), np.empty((p, p)), np.empty((6, n))
    eta, step, weights, variance, residual, scaled = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    score, change, pulls = np.empty(p), np.empty(p), np.empty((p * robust, n))
    for b in range(len(out)):
        y, offset, prior = (
            cases[b % len(cases), 0],
            cases[b % len(cases), 1],
            cases[b % len(cases), 2],
        )
        drawn, coef, total = counts[b % len(counts)], out[b, :p], 0.0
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
        done = False
        for _ in range(MOST_STEPS):
            if family == GAUSSIAN:
                for i in range(n):
                    variance[i], residual[i] = weights[i], weights[i] * (y[i] - eta[i])
            else:
                for i in range(n):
                    mean = np.exp(min(eta[i], 300.0))
                    rest = 1 / (1 + mean) if family == BINOMIAL else 1.0
                    variance[i] = weights[i] * mean * rest * rest
                    residual[i] = weights[i] * (y[i] - mean * rest)
            largest = 0.0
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
                largest = max(largest, inverse[j, j])
            if not _invert(inverse, p, 1e-11 * largest):
                break
            for i in range(n):
                step[i] = 0.0
            for j in range(p):
                dot = 0.0
                for k in range(p):
                    dot += inverse[j, k] * score[k]
                change[j] = dot
                for i in range(n):
                    step[i] += dot * x[j, i]
            reach, share = 0.0, 1.0
            for i in range(n if family != GAUSSIAN else 0):
                reach = max(reach, abs(step[i]) * (weights[i] > 0))
            if reach > 3:  # a long step may overshoot: halve it until it helps
                before = _deviance(family, y, eta, step, 0.0, weights)
                while (
                    share > 1e-9 and not _deviance(family, y, eta, step, share, weights) <= before
                ):
                    share /= 2
            for j in range(p):
                coef[j] += share * change[j]
            for i in range(n):
                eta[i] += share * step[i]
            done = reach < CONVERGED
            if done:
                break
        deviance, dispersion = 0.0, 1.0
        if family == GAUSSIAN:
            size = 0.0
            for i in range(n):
                residual[i] = y[i] - eta[i]
                deviance += weights[i] * residual[i] * residual[i]
                size += weights[i] * y[i] * y[i]
            deviance *= deviance > 1e-27 * size  # a perfect fit, but for rounding
            dispersion = deviance / (total - p) if total > p else np.nan
        elif done:
            deviance = _deviance(family, y, eta, step, 0.0, weights)
        if robust:
            for i in range(n):
                residual[i] /= 1.0 if family == GAUSSIAN else drawn[i] + (drawn[i] == 0)
            _make_robust(inverse, x, drawn, variance, residual, scaled, pulls)
        for j in range(p):
            for k in range(p):
                out[b, p + j * p + k] = inverse[j, k] * (1.0 if robust else dispersion)
        out[b, -1] = deviance
        for j in range(0 if done else out.shape[1]):
            out[b, j] = np.nan
