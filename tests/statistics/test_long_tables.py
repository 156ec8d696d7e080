"""Long tables take shortcuts that short ones do not. Each is held to the resampled table itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import permformula as pf
from permformula.schemes.samplers import ReplaceInTiles
from permformula.schemes.units import Units


def table(rows):
    rng = np.random.default_rng(rows)
    columns = {name: rng.gamma(4, 2, rows).round(2) for name in "xy"}
    labels = {"g": np.resize(["a", "b"], rows), "s": np.resize(list("ppqqrrrr"), rows)}
    return pd.DataFrame(columns | labels | {"many": rng.choice(list("aabcdefgh"), rows)})


def gap(summary):
    return lambda d: summary(d.y[d.g == "b"]) - summary(d.y[d.g == "a"])


def pseudo_f(d):
    squares, groups = squareform(pdist(d[["x", "y"]], "cityblock")) ** 2 / 2, d.groupby("many")
    within = sum(squares[np.ix_(own, own)].sum() / len(own) for own in groups.indices.values())
    return (squares.sum() / len(d) / within - 1) * (len(d) - len(groups)) / (len(groups) - 1)


def tau(d):
    return stats.kendalltau(d.x, d.y)[0]


CASES = [
    ("median(y) ~ g | shuffle(40)", 700, gap(np.median)),
    ("max(y) ~ g | shuffle(40)", 640, gap(np.max)),
    ("mean(y) ~ g | shuffle(40, within=s)", 700, gap(np.mean)),
    ("IQR(y) ~ g | shuffle(40, within=s)", 700, gap(stats.iqr)),
    ("median(y) ~ g | shuffle(40, replace=TRUE)", 4500, gap(np.median)),
    ("quantile(y, 0.99) ~ g | resample(40)", 4500, gap(lambda y: np.quantile(y, 0.99))),
    ("mean(y, trim=0.2) | resample(40)", 4500, lambda d: stats.trim_mean(d.y, 0.2)),
    ("median(y) | resample(40, within=g)", 4500, lambda d: d.y.median()),
    ("var(median(y)) ~ many | shuffle(40)", 300, lambda d: d.groupby("many").y.median().var()),
    ('F(many) ~ lm(dist(x, y, "manhattan") ~ many) | shuffle(40)', 150, pseudo_f),
    ('cor(y, method="kendall") ~ x | shuffle(40)', 1200, tau),
    ('cor(y, method="kendall") ~ x | shuffle(4)', 70_000, tau),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("formula", "rows", "slow"), CASES, ids=[case[0] for case in CASES])
def test_a_replicate_is_the_statistic_of_its_sample(formula, rows, slow):
    result = pf.run(formula, table(rows), rng=1)
    assert result.statistic == pytest.approx(slow(table(rows)), rel=1e-10)
    for i in (0, 3):
        assert result.replicates.iloc[i, 0] == pytest.approx(slow(result.sample(i)), rel=1e-10)


def test_squares_that_come_with_sums_are_those_of_the_same_features():
    draw = ReplaceInTiles(Units(np.zeros(700, int))).draw(7, 0, 5)
    x, y = table(700)[["x", "y"]].to_numpy().T.copy()[:, None]
    draw.sums(x)
    for own, drawn in ((x, draw), (y, draw), (y, draw.taking(draw.indices[::-1].copy()))):
        expected = (own[0, drawn.indices] ** 2).sum(axis=1)
        np.testing.assert_allclose(drawn.squares(own, own**2)[:, 0, 0], expected)
