"""Integrals, roots and optima of a script's functions."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.errors import FormulaError
from permformula.session.coercion import as_number, as_numbers, as_rlist
from permformula.session.values import RList, rlist, vector
from permformula.session.vocabulary import Site, Values, word
from permformula.session.words.applying import called


def _of_one_number(site: Site, function: Any, extra: Values) -> Any:
    return lambda x: as_number(called(site, function, [vector(x)], extra))


@word("integrate")
def integrate(site: Site, f: Any, lower: float, upper: float, values: Values) -> RList:
    area, error = scipy.integrate.quad(_of_one_number(site, f, values), lower, upper)
    text = f"{area:.7g} with absolute error < {error:.2g}"
    return rlist({"value": area, "abs.error": error}, "integral", lambda: text)


@word("uniroot optimize optimise")
def root_or_optimum(
    site: Site,
    f: Any,
    interval: Array | None = None,
    *,
    values: Values,
    lower: float = np.nan,
    upper: float = np.nan,
    maximum: bool = False,
) -> RList:
    ends = (lower, upper) if interval is None else interval
    at = _of_one_number(site, f, values)
    if site.word == "uniroot":
        return rlist(
            {"root": (root := scipy.optimize.brentq(at, *ends)), "f.covariance_root": at(root)}
        )
    best = scipy.optimize.minimize_scalar(lambda x: -at(x) if maximum else at(x), bounds=ends).x
    return rlist({"maximum" if maximum else "minimum": best, "objective": at(best)})


@word("optim nlm nlmin nlmax")
def optim(site: Site, par: Any, fn: Any = None, *, values: Values, p: Any = None) -> RList:
    """By Nelder and Mead's search, whatever method is named."""
    start, function = (par, fn) if site.word == "optim" else (p or fn, par)
    given = dict(values)
    scale = as_rlist(given.get("control")).get("fnscale")
    is_greatest = site.word == "nlmax" or (scale is not None and as_number(scale) < 0)
    extra = [item for item in values if item[0] not in ("method", "control", "hessian")]
    if {"lower", "upper"} & {*given}:
        raise FormulaError(
            f"{site.word}() takes no bounds here.", "For one number, use scipy.optimize()."
        )

    def cost(x: Array) -> float:
        value = as_number(called(site, function, [vector(x, start.names)], extra))
        if np.isnan(value):
            return np.inf
        return -value if is_greatest else value

    found = scipy.optimize.minimize(
        cost, as_numbers(start), method="Nelder-Mead", tol=1e-9, options={"maxfev": 5000}
    )
    best = vector(found.x, start.names)
    value = -found.fun if is_greatest else found.fun
    if site.word == "optim":
        return rlist({"par": best, "value": value, "convergence": int(not found.success)})
    return rlist({"maximum" if is_greatest else "minimum": value, "estimate": best})
