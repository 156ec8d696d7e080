"""Model statistics under every scheme, against a fresh fit to each resampled table."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import permformula as pf
from tests.statistics.test_every_pair import plainly

RNG = np.random.default_rng(8)
DATA = pd.DataFrame({"x": RNG.normal(size=48), "z": RNG.normal(size=48), "id": np.arange(48) // 4})
DATA = DATA.assign(
    a=RNG.permutation(list("pqr") * 16),
    y=DATA.x + DATA.z + RNG.normal(size=48),
    won=RNG.binomial(1, special.expit(DATA.z)),
    visits=RNG.poisson(np.exp(1 + DATA.z / 2)),
    dose=RNG.normal(size=12)[DATA.id],
    time=np.arange(48) % 4,
).sample(frac=1, random_state=1)


def matrix(d, *terms):
    columns = [np.ones(len(d))]
    for term in terms:
        dummies = [d.get(f"a{level}", d.a == level) for level in "qr"]
        columns += dummies if term == "a" else [d[term]]
    return np.column_stack(columns).astype(float)


def fit(d, *terms):
    x = matrix(d, *terms)
    coef = np.linalg.lstsq(x, d.y, rcond=None)[0]
    return x, coef, d.y.to_numpy() - x @ coef


def t(d, term="x", robust=False, against=0):
    x, coef, left = fit(d, "z", "a", term)
    bread = np.linalg.inv(x.T @ x)
    scaled = x.T * left / (1 - np.einsum("ij,jk,ik->i", x, bread, x))
    covariance = (
        bread @ scaled @ scaled.T @ bread if robust else bread * (left @ left) / (len(d) - 5)
    )
    return (coef[-1] - against) / covariance[-1, -1] ** 0.5


def clustered_t(d):
    slope = fit(d, "z", "a", "x")[1][-1]
    moves = [fit(d[d.id != one], "z", "a", "x")[1][-1] - slope for one in d.id.unique()]
    return slope / np.linalg.norm(moves)


def f(d):
    small, full = ((fit(d, *terms)[2] ** 2).sum() for terms in ("xz", "xza"))
    return (small - full) / 2 / (full / (len(d) - 5))


def glm(d, response, *terms):
    x, y = matrix(d, *terms), d[response].to_numpy()
    cumulant = (lambda e: np.logaddexp(0, e)) if response == "won" else np.exp
    mean = special.expit if response == "won" else np.exp
    coef = optimize.root(
        lambda b: x.T @ (y - mean(x @ b)), np.zeros(x.shape[1]), tol=1e-13, method="lm"
    ).x
    return coef, 2 * np.sum(cumulant(x @ coef) - y * (x @ coef))


LINEAR = {
    "t(x)": t,
    "t(x, robust=TRUE)": lambda d: t(d, robust=True),
    "F(a)": f,
}
ESTIMATES = {
    "coef(x) - coef(z)": lambda d: np.subtract(*fit(d, *"xza")[1][1:3]),
    "coef(Intercept)": lambda d: fit(d, *"xza")[1][0],
    "rsquared(.)": lambda d: 1 - fit(d, *"xza")[2].var() / d.y.var(ddof=0),
    "predict(x=1, z=2, a='q')": lambda d: fit(d, *"xza")[1] @ [1, 1, 2, 1, 0],
}
METHODS = ["smith", "freedman_lane", "manly", "draper_stoneman"]
TESTS = [f'shuffle(4, method="{m}"{more})' for m in METHODS for more in ("", ", replace=TRUE")]
TESTS += ["flip(4)", "flip(4, cluster=id)"]
BOOTSTRAPS = [
    "resample(4)",
    "resample(4, cluster=id)",
    "resample(4, block=5)",
    "resample(4, within=a)",
    "jackknife()",
]
RESIDUAL = [
    f'resample(4, method="{m}"{more})'
    for m in ("residuals", "wild")
    for more in ("", ", cluster=id")
]


def check(formula, slow, data=DATA):
    result = pf.run(plainly(formula), data, rng=2)
    assert result.statistic == pytest.approx(slow(data), rel=1e-7)
    found = result.replicates.iloc[:3, 0].tolist()
    assert found == pytest.approx([slow(result.sample(i)) for i in range(3)], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("statistic", LINEAR)
@pytest.mark.parametrize("scheme", TESTS + BOOTSTRAPS + RESIDUAL)
def test_tests_of_lm(statistic, scheme):
    slow = LINEAR[statistic]
    if "robust" in statistic and "cluster" in scheme:
        slow = clustered_t
    check(f"{statistic} ~ lm(y ~ x + z + a) | {scheme}", slow)


@pytest.mark.parametrize("statistic", ESTIMATES)
@pytest.mark.parametrize("scheme", BOOTSTRAPS + RESIDUAL)
def test_estimates_of_lm(statistic, scheme):
    check(f"{statistic} ~ lm(y ~ x + z + a) | {scheme}", ESTIMATES[statistic])


@pytest.mark.parametrize("method", METHODS)
def test_whole_clusters(method):
    check(
        f't(dose) ~ lm(y ~ dose + z + a) | shuffle(4, cluster=id, method="{method}")',
        lambda d: t(d, "dose"),
    )


@pytest.mark.parametrize("method", ["smith", "draper_stoneman"])
def test_clusters_of_different_sizes(method):
    formula = f't(dose) ~ lm(y ~ dose + z + a) | shuffle(4, cluster=id, method="{method}")'
    check(formula, lambda d: t(d, "dose"), DATA.iloc[5:])


@pytest.mark.parametrize("robust", [False, True])
def test_ter_braak_tests_against_the_estimate(robust):
    result = pf.run(
        f't(x, robust={str(robust).upper()}) ~ lm(y ~ x + z + a) | shuffle(3, method="ter_braak")',
        DATA,
        rng=1,
    )
    wanted = [t(result.sample(i), "x", robust, fit(DATA, *"zax")[1][-1]) for i in range(3)]
    assert result.null_distribution == pytest.approx(wanted)
    assert result.statistic == pytest.approx(t(DATA, robust=robust))


@pytest.mark.parametrize(("response", "family"), [("won", "binomial"), ("visits", "poisson")])
@pytest.mark.parametrize("scheme", [*(s for s in TESTS[:-2] if "freedman" not in s), *BOOTSTRAPS])
def test_glm(response, family, scheme):
    model = f"glm({response} ~ z + x, family={family}) | {scheme}"
    check(
        f"deviance(x) ~ {model}", lambda d: glm(d, response, "z")[1] - glm(d, response, "z", "x")[1]
    )
    if scheme in BOOTSTRAPS:
        check(f"coef(x) ~ {model}", lambda d: glm(d, response, "z", "x")[0][-1])


def test_redundant_columns():
    data = DATA.assign(twice=2 * DATA.z + 1)
    with_it, without = (
        pf.run(f"t(x) ~ lm(y ~ x + z{more})", data, rng=1) for more in (" + twice", "")
    )
    assert with_it.null_distribution == pytest.approx(without.null_distribution)
    with pytest.raises(pf.FormulaError, match=r"tied to \(Intercept\) and twice"):
        pf.run("t(z) ~ lm(y ~ x + z + twice)", data)


def test_a_predictor_near_a_billion_loses_nothing():
    data = DATA.assign(x=DATA.x.round(2))
    near, far = (
        pf.run("t(x) ~ lm(y ~ x + z)", data.assign(x=data.x + shift), rng=1) for shift in (0, 1e9)
    )
    assert far.statistic == pytest.approx(near.statistic, rel=1e-12)
    assert far.pvalue == near.pvalue


@pytest.mark.parametrize("method", METHODS)
def test_many_responses_equal_each_alone(method):
    data = (
        pd.DataFrame(RNG.normal(size=(48, 20)))
        .add_prefix("v")
        .assign(x=DATA.x.array, z=DATA.z.array)
    )
    scheme = f'shuffle(30, method="{method}")'
    every = pf.run(f"t(x) ~ lm(. ~ x + z) | {scheme}", data, rng=4)
    one = pf.run(f"t(x) ~ lm(v7 ~ x + z) | {scheme}", data, rng=4)
    assert every.null_distribution["v7"].tolist() == pytest.approx(one.null_distribution)
