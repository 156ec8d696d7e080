"""The d, p, q and r functions: a table from R's names and parameters to SciPy's and NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.errors import FormulaError, suggestion
from permformula.session.coercion import as_count, as_flag, as_numbers, as_vector
from permformula.session.values import Vector, frame, vector
from permformula.session.vocabulary import Dots, Site, matched, word


class Family(NamedTuple):
    scipy: str
    parameters: dict[str, float | None]  # R's, with their defaults
    arguments: Callable[..., tuple[Any, ...]] = lambda *values: values  # SciPy's, from R's
    draw: Callable[..., Array] | None = None  # where SciPy's own would be slow in a loop


FAMILIES = {
    "norm": Family("norm", {"mean": 0, "sd": 1}, draw=lambda g, m, s, n: g.normal(m, s, n)),
    "unif": Family(
        "uniform",
        {"min": 0, "max": 1},
        lambda a, b: (a, b - a),
        lambda g, a, b, n: g.uniform(a, b, n),
    ),
    "exp": Family(
        "expon", {"rate": 1}, lambda r: (0, 1 / r), lambda g, r, n: g.exponential(1 / r, n)
    ),
    "binom": Family(
        "binom", {"size": None, "prob": None}, draw=lambda g, k, p, n: g.binomial(_whole(k), p, n)
    ),
    "pois": Family("poisson", {"lambda": None}, draw=lambda g, m, n: g.poisson(m, n)),
    "t": Family("t", {"df": None}),
    "chisq": Family("chi2", {"df": None}),
    "f": Family("f", {"df1": None, "df2": None}),
    "gamma": Family("gamma", {"shape": None, "rate": 1, "scale": 1}, lambda a, r, s: (a, 0, s / r)),
    "beta": Family("beta", {"shape1": None, "shape2": None}),
    "geom": Family("geom", {"prob": None}, lambda p: (p, -1)),
    "nbinom": Family("nbinom", {"size": None, "prob": None}),
    "hyper": Family(
        "hypergeom",
        {"m": None, "n": None, "k": None},
        lambda m, n, k: tuple(map(_whole, (m + n, m, k))),
    ),
    "lnorm": Family("lognorm", {"meanlog": 0, "sdlog": 1}, lambda m, s: (s, 0, np.exp(m))),
    "weibull": Family("weibull_min", {"shape": None, "scale": 1}, lambda k, s: (k, 0, s)),
    "cauchy": Family("cauchy", {"location": 0, "scale": 1}),
    "logis": Family("logistic", {"location": 0, "scale": 1}),
    "tukey": Family("studentized_range", {"nmeans": None, "df": None}),
}


def _whole(values: Array) -> Array:
    if not np.allclose(values, np.rint(values)):
        raise FormulaError("A number of trials or cases must be whole.")
    return np.rint(values).astype(int)


class Distribution(NamedTuple):
    """One distribution of a family."""

    family: Family
    values: list[Array]

    @property
    def is_discrete(self) -> bool:
        return hasattr(self._scipy, "pmf")

    @property
    def _scipy(self) -> Any:
        return getattr(scipy.stats, self.family.scipy)

    def __call__(self, method: str, x: Any) -> Array:
        """A method of SciPy's distribution, with R's recycling."""
        method = "pmf" if method == "pdf" and self.is_discrete else method
        size = max(np.size(x), *map(len, self.values))
        values = [np.resize(own, size) for own in self.values]
        return getattr(self._scipy, method)(np.resize(x, size), *self.family.arguments(*values))

    def by_name(self, arguments: tuple[float, ...]) -> dict[str, float]:
        """SciPy's arguments, by SciPy's names."""
        shapes = (self._scipy.shapes or "").replace(",", " ").split()
        return dict(zip([*shapes, "loc", "scale"], arguments, strict=False))

    def drawn(self, count: int, rng: np.random.Generator) -> Array:
        values = [own[0] if len(own) == 1 else np.resize(own, count) for own in self.values]
        if self.family.draw:
            return self.family.draw(rng, *values, count)
        return self._scipy.rvs(*self.family.arguments(*values), size=count, random_state=rng)


def family_of(name: str) -> Family:
    name = {"normal": "norm", "F": "f", "binomial": "binom", "exponential": "exp"}.get(name, name)
    if name not in FAMILIES:
        fix = suggestion(name, FAMILIES, "distributions")
        raise FormulaError(f'There is no distribution called "{name}".', fix)
    return FAMILIES[name]


def law(family: Family, given: Mapping[str, Any]) -> Distribution:
    values = []
    for name, default in family.parameters.items():
        if name not in given and default is None:
            raise FormulaError(f"This distribution needs its parameter {name}.")
        values.append(as_numbers(given[name]) if name in given else np.array([default], float))
    return Distribution(family, values)


def arguments_of(
    site: Site, family: Family, first: str, *options: str, ignored: str = ""
) -> dict[str, Any]:
    bound = matched(site.call, [first, *family.parameters, *options], ignored.split())[0]
    if first not in bound:
        raise site.call.error(f"{site.word}() lacks its argument {first}.")
    return {name: site.value(expr) for name, expr in bound.items()}


def _words(prefix: str) -> str:
    return " ".join(prefix + name for name in FAMILIES)


@word(_words("r"))
def random(site: Site, dots: Dots) -> Array:
    family = FAMILIES[site.word[1:]]
    given = arguments_of(site, family, first := "nn" if site.word == "rhyper" else "n")
    count = as_vector(given[first])
    return law(family, given).drawn(as_count(count) if len(count) == 1 else len(count), site.rng)


@word(_words("d"))
def density(site: Site, dots: Dots) -> Vector:
    family = FAMILIES[site.word[1:]]
    given = arguments_of(site, family, "x", "log")
    values = law(family, given)("pdf", as_numbers(given["x"]))
    values = np.log(values) if "log" in given and as_flag(given["log"]) else values
    return as_vector(given["x"]).holding(vector(values).column)


@word(f"{_words('p')} {_words('q')}")
def tail(site: Site, dots: Dots) -> Vector:
    family = FAMILIES[site.word[1:]]
    first = "q" if site.word[0] == "p" else "p"
    given = arguments_of(site, family, first, "lower.tail")
    return as_vector(given[first]).holding(vector(tail_of(site.word[0], family, given)).column)


def tail_of(kind: str, family: Family, given: Mapping[str, Any]) -> Array:
    own, is_lower = law(family, given), as_flag(given.get("lower.tail", vector(True)))
    if kind == "p":
        return own("cdf" if is_lower else "sf", as_numbers(given["q"]))
    values = own("ppf" if is_lower else "isf", as_numbers(given["p"]))
    return np.maximum(values, 0) if own.is_discrete else values


@word("cnorm ct")
def central(site: Site, dots: Dots) -> Any:
    family = FAMILIES[site.word[1:]]
    given = arguments_of(site, family, "p")
    own, level = law(family, given), as_numbers(given["p"])
    return frame({"lower": own("ppf", (1 - level) / 2), "upper": own("ppf", (1 + level) / 2)})


@word("ppoints")
def ppoints(n: Vector) -> Array:
    count = as_count(n) if len(n) == 1 else len(n)
    margin = 3 / 8 if count <= 10 else 1 / 2
    return (np.arange(1, count + 1) - margin) / (count + 1 - 2 * margin)
