"""The theory-based p-values that stand beside ours: for greater and for less, stacked."""

from typing import Any

import numpy as np

from permformula.arrays import Array


class Tails(np.ndarray):
    """The two chances, which remember their law: its name, the statistic, and its freedoms."""

    law: tuple[str, Array, tuple[Array | float, ...]]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]  # a part is a plain array


def _under(tails: Array, name: str, statistic: Array, *freedoms: Array | float) -> Array:
    own = tails.view(Tails)
    own.law = name, statistic, freedoms
    return own


def t_tails(t: Array, freedom: Array | float) -> Array:
    from scipy.special import stdtr

    return _under(np.array([stdtr(freedom, -t), stdtr(freedom, t)]), "t", t, freedom)


def z_tails(z: Array) -> Array:
    from scipy.special import ndtr

    return np.array([ndtr(-z), ndtr(z)])


def upper_tail(chance: Array) -> Array:
    return np.array([chance, 1 - chance])


def f_tails(f: Array, above: Array | float, below: Array | float) -> Array:
    from scipy.special import fdtrc

    return _under(upper_tail(fdtrc(above, below, np.maximum(f, 0))), "F", f, above, below)


def chi_square_tails(value: Array, freedom: Array | float) -> Array:
    from scipy.special import chdtrc

    return _under(upper_tail(chdtrc(freedom, np.maximum(value, 0))), "chi-square", value, freedom)


def binomial_tails(successes: int, trials: int, chance: float) -> Array:
    from scipy.special import betainc

    more = betainc(successes, trials - successes + 1, chance) if successes else 1.0
    fewer = betainc(trials - successes, successes + 1, 1 - chance) if successes < trials else 1.0
    return np.array([more, fewer]).reshape(2, 1, 1)
