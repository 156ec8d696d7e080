"""The theory-based p-values that stand beside ours: for greater and for less, stacked."""

import numpy as np

from permformula.arrays import Array


def t_tails(t: Array, freedom: Array | float) -> Array:
    from scipy.special import stdtr

    return np.array([stdtr(freedom, -t), stdtr(freedom, t)])


def z_tails(z: Array) -> Array:
    from scipy.special import ndtr

    return np.array([ndtr(-z), ndtr(z)])


def upper_tail(chance: Array) -> Array:
    return np.array([chance, 1 - chance])


def f_tails(f: Array, above: Array | float, below: Array | float) -> Array:
    from scipy.special import fdtrc

    return upper_tail(fdtrc(above, below, np.maximum(f, 0)))


def chi_square_tails(value: Array, freedom: Array | float) -> Array:
    from scipy.special import chdtrc

    return upper_tail(chdtrc(freedom, np.maximum(value, 0)))


def binomial_tails(successes: int, trials: int, chance: float) -> Array:
    from scipy.special import betainc

    more = betainc(successes, trials - successes + 1, chance) if successes else 1.0
    fewer = betainc(trials - successes, successes + 1, 1 - chance) if successes < trials else 1.0
    return np.array([more, fewer]).reshape(2, 1, 1)
