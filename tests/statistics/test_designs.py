"""Strata, panels, clusters and separation, as a user meets them."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

import permformula as pf

RNG = np.random.default_rng(11)
PANEL = pd.DataFrame(product(range(6), range(4)), columns=["id", "year"])
PANEL = PANEL.assign(
    post=1 * (PANEL.year >= np.array([1, 2, 3, 9, 9, 2])[PANEL.id]),
    x=RNG.normal(size=24),
    y=RNG.normal(size=24),
    w=RNG.uniform(1, 3, 24),
    visits=RNG.poisson(3, 24) * (PANEL.id > 0),
    won=RNG.integers(2, size=24) * (PANEL.id > 0),
    G=PANEL.id % 2 == 0,
).sample(frac=1, random_state=2)
MODEL, DUMMIES = "~ post + x | id + year", "~ post + x + factor(id) + factor(year)"


def dummies(d):
    return pd.get_dummies(d[["id", "year"]].astype(str), drop_first=True).assign(one=1, x=d.x)


def cr1_t(d, y, post):
    x = np.column_stack([dummies(d), post]).astype(float) * d.w.to_numpy()[:, None] ** 0.5
    pulls, y = np.linalg.pinv(x), np.asarray(y * d.w**0.5)
    scores = np.bincount(d.id, pulls[-1] * (y - x @ pulls @ y))
    return pulls[-1] @ y / (scores @ scores * 6 / 5 * 23 / (24 - x.shape[1])) ** 0.5


def share_as_extreme(values, observed):
    return np.mean(np.abs(values) >= abs(observed) - 1e-9)


def test_whole_histories_against_every_arrangement():
    histories = PANEL.pivot(index="id", columns="year", values="post").to_numpy()
    orders = {tuple(map(tuple, histories[list(own)])) for own in permutations(range(6))}
    every = [cr1_t(PANEL, PANEL.y, np.array(own)[PANEL.id, PANEL.year]) for own in orders]
    formula = f"coef(post) ~ lm(y {MODEL}, weights=w) | shuffle(all, cluster=id, along=year)"
    assert pf.run(formula, PANEL).pvalue == pytest.approx(
        share_as_extreme(every, cr1_t(PANEL, PANEL.y, PANEL.post))
    )


def test_webbs_weights_against_every_arrangement():
    data, points = PANEL[PANEL.id < 4], np.sqrt([0.5, 1, 1.5])
    errors = data.y.to_numpy()
    sums = np.array(list(product([*points, *-points], repeat=4))) * np.bincount(data.id, errors)
    ratios = sums.sum(axis=1) / sums.std(axis=1)
    formula = 't(., robust="CR1") ~ lm(y ~ 1) | flip(all, cluster=id, weights="webb")'
    observed = errors.sum() / np.bincount(data.id, errors).std()
    assert pf.run(formula, data).pvalue == pytest.approx(share_as_extreme(ratios, observed))


@pytest.mark.parametrize(
    "formula",
    [
        "t(post) ~ lm(y {}) | shuffle(20)",
        "F(post + x, robust=TRUE) ~ lm(y {}, weights=w) | flip(20, cluster=id)",
        'coef(x) ~ lm(y {}) | resample(20, cluster=id) | confint(method="studentized")',
        'coef(x) ~ lm(y {}) | resample(99, cluster=id, method="wild")',
        "coef(x) ~ lm(y {}) | jackknife(cluster=id)",
        "deviance(x) ~ glm(visits {}, family=poisson) | shuffle(20)",
        "t(x, robust=TRUE) ~ glm(visits {}, family=poisson) | shuffle(20)",
        "deviance(x) ~ glm(won {}, family=binomial) | shuffle(20)",
    ],
)
def test_absorbed_effects_equal_dummies(formula):
    found, wanted = (pf.run(formula.format(own), PANEL, rng=3) for own in (MODEL, DUMMIES))
    columns = found.tidy().columns.intersection(["statistic", "pvalue", "low", "high"])
    assert found.tidy()[columns].to_numpy() == pytest.approx(wanted.tidy()[columns].to_numpy())
    assert found.replicates.to_numpy() == pytest.approx(wanted.replicates.to_numpy(), abs=1e-5)


def test_a_users_signs_meet_the_clusters_in_the_tables_order():
    signs = RNG.choice([-1, 1], (3, 6))[:, PANEL.id]
    formula = f't(post, robust="CR1") ~ lm(y {MODEL}, weights=w) | flip(cluster=id)'
    result = pf.run(formula, PANEL, draws=signs)
    wanted = [cr1_t(PANEL, result.sample(i).y.to_numpy(), PANEL.post) for i in range(3)]
    assert result.null_distribution == pytest.approx(wanted)


def test_an_effect_within_subjects_is_the_paired_test():
    data = pd.DataFrame(product(range(14), "ab"), columns=["id", "A"]).assign(y=RNG.normal(size=28))
    paired = pf.run("t(d) | flip(all)", {"d": np.diff(data.y)[::2]})
    result = pf.run("F(A) ~ aov(y ~ A + Error(id / A)) | shuffle(40000)", data, rng=1)
    assert result.statistic == pytest.approx(paired.statistic**2)
    assert result.pvalue == pytest.approx(paired.pvalue, abs=0.01)


SEPARATED = {"g": [0] * 8 + [1] * 8, "won": [0] * 8 + [1, 0] * 4, "x": RNG.normal(size=16)}


def test_separation_leaves_the_deviance_and_the_other_coefficients():
    result = pf.run("deviance(g) ~ glm(won ~ g, family=binomial) | shuffle(9)", SEPARATED)
    assert result.statistic == pytest.approx(
        16 * np.log(0.5) - 8 * np.log(0.25) - 24 * np.log(0.75)
    )
    both, alone = (
        pf.run(f"coef(x) ~ glm(won ~ {rest}, family=binomial) | shuffle(9)", SEPARATED).statistic
        for rest in ("g + x", "x, subset = g == 1")
    )
    assert both == pytest.approx(alone)


def test_a_separated_shuffle_counts_as_extreme():
    data = {"g": [0] * 6 + [1] * 6, "won": [1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0]}
    result = pf.run("coef(g) ~ glm(won ~ g, family=binomial) | shuffle(2000)", data, rng=1)
    assert np.isinf(result.null_distribution).mean() == pytest.approx(2 / 11, abs=0.03)
    assert result.pvalue == 1


AOV = "~ aov(y ~ G * factor(year) + Error(id / factor(year)))"
ONE = "coef(one) ~ lm(y ~ one | id + year)"


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (f"anova(.) {AOV} | where(x < max(x))", "balanced design, with no missing cells"),
        (f"F(G + factor(year)) {AOV}", "different strata"),
        (f"coef(G) {AOV}", "plain F"),
        (f"anova(.) {AOV} | resample()", "suits its stratum"),
        (f"anova(.) {AOV} | shuffle(within=id)", "already says"),
        ("F(G) ~ aov(y ~ G + Error(id + year))", "one kind of unit"),
        ("F(G) ~ aov(y ~ G * Error(id))", "is added to the terms"),
        ("t(x) ~ lm(y ~ x + (1 | id))", "no random effects"),
        ("coef(G) ~ lm(y ~ G + x | id)", "absorb all that varies"),
        ("predict(x=1) ~ lm(y ~ x | id)", "needs the absorbed effects"),
        ("t(x) ~ lm(y ~ x | id * year)", "only the factors to absorb"),
        ("t(x) ~ lm(y ~ x | id:year)", "nothing is left"),
        (f"{ONE} | flip(cluster=id)", "rests on a single id"),
        (f'{ONE} | resample(cluster=id, method="wild")', "rests on a single cluster"),
        (f"{ONE} | shuffle(cluster=id)", "along="),
        (f"{ONE} | shuffle(along=year)", "needs cluster="),
        (f"{ONE} | shuffle(cluster=id, along=year) | where(x < max(x))", "no complete row"),
        (f"{ONE} | shuffle(cluster=G, along=year)", "several rows"),
        ("t(post) ~ lm(y ~ post * x) | shuffle(cluster=id, along=year)", "cannot test post alone"),
        ('t(x, robust="CR1") ~ lm(y ~ x) | flip()', "the scheme names none"),
        ('t(x) ~ lm(y ~ x) | resample(weights="webb")', "does not apply"),
        ("F(x) ~ lm(y ~ x) | resample(cluster=id) | test()", "rejects too often"),
        ("coef(x) ~ glm(won ~ x | id, family=binomial)", "twice too large"),
        ("coef(I(id > 0)) ~ glm(won ~ I(id > 0), family=binomial)", "separate the outcomes"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(formula, PANEL.assign(one=PANEL.post * (PANEL.id == 1)))


def test_a_coefficient_of_one_cluster_spoils_only_its_own_row():
    data = PANEL.assign(one=PANEL.post * (PANEL.id == 1))
    found = pf.run("coef(.) ~ lm(y ~ one + x | id) | flip(cluster=id)", data).tidy()
    assert found.pvalue.isna().tolist() == [True, False]
    assert found.pvalue_adjusted[1] == pytest.approx(found.pvalue[1])


def test_absorbed_effects_past_a_limit():
    at = np.arange(12_000)
    data = {"y": np.sin(at), "x": np.cos(at * at), "a": at // 2, "b": at % 5_500, "c": at % 7}
    with pytest.raises(pf.FormulaError, match="the limit is 5,000"):
        pf.run("t(x) ~ lm(y ~ x | a + b)", data)
    with pytest.raises(pf.FormulaError, match="past the limits of a design"):
        pf.run("t(x, robust=TRUE) ~ lm(y ~ x | a) | resample(50, cluster=c)", data)
