"""Data with a known truth, for the calibration study: each makes a table of about `n` rows.

A function's name, with spaces for its underscores, is how the tables of docs/methods.md call it.
"""

import numpy as np


def _thirds(n):
    return np.arange(n) >= n // 3


def normal(rng, n):
    """Independent standard normal `y`, `x` and `z`; a third of the rows are in the first `g`."""
    y, x, z = rng.normal(size=(3, n))
    return {"y": y, "x": x, "z": z, "g": _thirds(n), "h": np.arange(n) % 3}


def tiny(rng, n):
    """As normal, with a quarter of the rows: 6 and 30."""
    return normal(rng, n // 4)


def skewed(rng, n):
    """`y` and `x` are exponential, with mean 1."""
    return normal(rng, n) | {"y": rng.exponential(size=n), "x": rng.exponential(size=n)}


def shifted(rng, n):
    """As skewed, with the second group higher by 2."""
    table = skewed(rng, n)
    return table | {"y": table["y"] + 2 * table["g"]}


def censored(rng, n):
    """Exponential times `y`; `won` unless censored. One of two strata `s` is riskier."""
    s = rng.random(n) < 0.5
    event, end = rng.exponential(1 + 3 * s), rng.exponential(5, n)
    return {"y": np.minimum(event, end), "won": event < end, "g": _thirds(n), "s": s}


def classified(rng, n):
    """`y` and `z` are equally good scores for `won`, with related errors and unlike scales."""
    table, won = related(rng, n), rng.random(n) < 0.4
    return {"won": won, "y": table["y"] + 1.5 * won, "z": np.exp(table["x"] + 1.5 * won)}


def heavy_tails(rng, n):
    """Student's t on 3 degrees of freedom."""
    return normal(rng, n) | {"y": rng.standard_t(3, n)}


def small_counts(rng, n):
    """Poisson, with mean 0.3."""
    return normal(rng, n) | {"y": rng.poisson(0.3, n)}


def unequal(rng, n):
    """The small group is three times as spread."""
    table = normal(rng, n)
    return table | {"y": table["y"] * np.where(table["g"], 1, 3)}


def related(rng, n):
    """`y` and `x` have a correlation of 0.6."""
    table = normal(rng, n)
    return table | {"y": 0.6 * table["x"] + 0.8 * table["y"]}


def fanning(rng, n):
    """The scatter of `y` grows with the size of `x`."""
    table = normal(rng, n)
    return table | {"y": table["y"] * (0.5 + np.abs(table["x"]))}


def leverage(rng, n):
    """`x` is lognormal, so a few rows decide its slope; and the scatter of `y` grows with it."""
    table, x = normal(rng, n), rng.lognormal(size=n)
    return table | {"x": x, "y": table["y"] * (0.5 + x)}


def common_events(rng, n):
    """`won` has a chance of 0.4; so has `again`, which repeats it four times in five."""
    won, other = rng.random((2, n)) < 0.4
    return normal(rng, n) | {"won": won, "again": np.where(rng.random(n) < 0.8, won, other)}


def rare_events(rng, n):
    """`won` has a chance of 0.05."""
    return normal(rng, n) | {"won": rng.random(n) < 0.05}


def extreme_shares(rng, n):
    """`won` has a chance of 0.02 in the first `g`, and of 0.9 in the second."""
    table = normal(rng, n)
    return table | {"won": rng.random(n) < np.where(table["g"], 0.9, 0.02)}


def logistic(rng, n):
    """48 or 240 rows, in which the log odds of `won` are `x` - 1."""
    table = normal(rng, 2 * n)
    return table | {"won": rng.logistic(size=2 * n) < table["x"] - 1}


def overdispersed(rng, n):
    """`count` is negative binomial, and the log of its mean is 1 + `x` / 2."""
    table = normal(rng, n)
    return table | {"count": rng.poisson(np.exp(1 + table["x"] / 2) * rng.gamma(2, 0.5, n))}


def _clustered(rng, sizes):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    y, x = (0.6 * rng.normal(size=len(sizes))[ids] + 0.8 * rng.normal(size=len(ids)) for _ in "yx")
    time = np.arange(len(ids)) % 2
    return {"id": ids, "y": y, "x": x, "won": y > 0.841621, "g": ids % 2, "time": time}


def clusters(rng, n):
    """8 or 40 clusters (`id`) of 6 rows. `g` varies between them, `time` inside; `won` is 20%."""
    return _clustered(rng, [6] * (n // 3))


def uneven_clusters(rng, n):
    """12 or 60 clusters; of each twelve, nine have 4 rows, and the others 8, 20 and 80."""
    return _clustered(rng, ([4] * 9 + [8, 20, 80]) * (n // 24))


def few_treated(rng, n):
    """12 or 60 clusters of 6 rows. Five are in the second `g`, and three times as spread."""
    table = _clustered(rng, [6] * (n // 2))
    g = table["id"] < 5
    return table | {"g": g * 1, "y": table["y"] * (1 + 2 * g)}


def panel(rng, n):
    """8 or 40 units (`id`) in 6 `year`s. `post` starts at a random year, and each `y` drifts."""
    ids, year = np.indices((n // 3, 6)).reshape(2, -1)
    start = rng.permutation(np.linspace(1, 9, n // 3))
    y = rng.normal(size=(n // 3, 6)).cumsum(axis=1).ravel() + rng.normal(size=6)[year]
    return {"id": ids, "year": year, "post": 1 * (year >= start[ids]), "y": y}


def subjects(rng, n):
    """6 or 30 (`id`), in two groups `G`, meet four levels of `A`; one is far more variable."""
    ids, level = np.indices((n // 4, 4)).reshape(2, -1)
    y = rng.normal(size=n // 4)[ids] + rng.normal(size=n) * np.where(level, 1, 4)
    return {"id": ids, "A": level.astype(str), "G": ids % 2 == 0, "y": y}


def survey(rng, n):
    """6 or 30 strata (`s`) of two clusters of 6 rows, with lognormal weights `w`."""
    table = _clustered(rng, [6] * (n // 2))
    return table | {"s": table["id"] // 2, "w": rng.lognormal(0, 0.5, len(table["y"]))}


def weighted(rng, n):
    """As normal, with lognormal weights `w`; `won` is 20%."""
    table = normal(rng, n)
    return table | {"w": rng.lognormal(0, 0.7, n), "won": table["y"] > 0.841621}


def blocks(rng, n):
    """Blocks (`s`) of four rows, two in each group, that share an effect."""
    s = np.arange(n) // 4
    return {"s": s, "g": np.arange(n) % 2, "y": rng.normal(size=n // 4)[s] + rng.normal(size=n)}


def series(rng, n):
    """60 or 300 steps of two independent series, each with an autocorrelation of 0.5."""
    from scipy.signal import lfilter

    y, x = lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(2, 5 * n // 2 + 20)))[:, 20:]
    return {"y": y, "x": x}


def signal(rng, n):
    """40 smooth time points with no effect, groups `g`, and a covariate `z` that they follow."""
    noise, z = rng.normal(size=(44, n)), rng.normal(size=n)
    columns = {f"t{i}": noise[i : i + 5].mean(axis=0) + z / 2 for i in range(40)}
    return columns | {"g": z + rng.normal(size=n) > 0, "z": z}


def centred_signal(rng, n):
    """40 smooth time points about 0."""
    noise = rng.normal(size=(44, n))
    return {f"t{i}": noise[i : i + 5].mean(axis=0) for i in range(40)}


def species(rng, n):
    """Counts of 8 species that follow `z`; `g` is related to `z`, and `x` to nothing."""
    z, x = rng.normal(size=(2, n))
    counts = rng.poisson(np.exp(1.5 + np.linspace(-0.5, 0.5, 8)[:, None] * z))
    table = {f"s{i}": column for i, column in enumerate(counts)}
    return table | {"g": z + rng.normal(size=n) > 0, "z": z, "x": x}
