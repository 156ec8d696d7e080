"""Effect sizes, spreads, the AUC, kappa and the log-rank test: what test_every_pair.py leaves."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf


def table(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    won, truth = np.arange(rows) % 3 == 0, rng.choice(["cat", "dog", "owl"], rows)
    return pd.DataFrame({
        "y": rng.exponential(size=rows).round(1), "g": np.array(["a", "b"])[np.arange(rows) % 2],
        "h": np.array(["p", "q", "r"])[rng.permutation(rows) % 3], "won": won,
        "a": (rng.normal(size=rows) + won).round(1), "b": 100 * rng.normal(size=rows) + 40 * won,
        "truth": truth, "guess": np.where(rng.random(rows) < 0.6, truth, "dog"),
        "site": np.where(np.arange(rows) < rows // 2, "east", "west"), "one": 1, "none": 0,
    })  # fmt: skip


D = table()


def area(won, score):
    return stats.mannwhitneyu(score[won], score[~won]).statistic / (won.sum() * (~won).sum())


@pytest.mark.parametrize("formula", ["cliffs_delta(b) ~ won", "auc(won, b)"])
def test_exact_tests_of_ranks_are_mann_and_whitneys(formula):
    wanted = stats.mannwhitneyu(D.b[D.won], D.b[~D.won], method="exact").pvalue
    assert pf.run(f"{formula} | shuffle(all)", D).pvalue == pytest.approx(wanted)


@pytest.mark.parametrize("name", ["cohens_d", "hedges_g"])
def test_a_standardised_difference_tests_as_the_plain_one(name):
    few = D[:14]
    result = pf.run(f"{name}(y) ~ g | shuffle(all)", few)
    assert result.pvalue == pf.run("mean(y) ~ g | shuffle(all)", few).pvalue
    assert result.classical_pvalue == pytest.approx(stats.ttest_ind(few.y[::2], few.y[1::2]).pvalue)


def test_in_blocks_only_pairs_that_share_one_count():
    blocks = [own for _, own in D.assign(a=D.a + 9 * (D.h == "p")).groupby("h")]
    weights = [own.won.sum() * (~own.won).mean() for own in blocks]
    wanted = np.average([area(own.won, own.a) for own in blocks], weights=weights)
    found = [
        pf.run(f"{formula} | shuffle(9, within=h)", pd.concat(blocks)).statistic
        for formula in ("auc(won, a)", "cliffs_delta(a) ~ won")
    ]
    assert found == pytest.approx([wanted, 2 * wanted - 1])


def test_levene_ignores_where_each_group_lies():
    moved = D.assign(y=(D.y + D.h.map({"p": 0, "q": 7.3, "r": 1000.1})).round(1))
    first, second = (pf.run("levene(y) ~ h | shuffle(999)", own, rng=1) for own in (D, moved))
    wanted = stats.levene(*(own.y for _, own in D.groupby("h")))
    assert (second.statistic, second.classical_pvalue) == pytest.approx(tuple(wanted))
    assert second.null_distribution == pytest.approx(first.null_distribution)
    assert second.pvalue == first.pvalue


def test_levene_aligns_each_column_on_its_own_rows():
    gaps = D.assign(a=D.a.mask(D.y > 1.5))
    moved = gaps.assign(a=gaps.a + 50 * (D.g == "b"), b=gaps.b - 900 * (D.g == "b"))
    first, second = (pf.run("levene(a, b) ~ g | shuffle(99)", own, rng=1) for own in (gaps, moved))
    np.testing.assert_allclose(second.null_distribution, first.null_distribution, atol=1e-9)


def test_a_shuffled_spread_points_to_levene():
    assert "levene" in str(pf.run("ratio(sd(y)) ~ g | shuffle(9)", D))


def test_a_swap_of_two_scores_trades_their_ranks():
    few = D[:10]
    won, a, b = few.won.to_numpy(), stats.rankdata(few.a), stats.rankdata(few.b)
    gaps = np.array([
        area(won, np.where(s, b, a)) - area(won, np.where(s, a, b))
        for s in product([False, True], repeat=len(few))
    ])  # fmt: skip
    for own in (few, few.assign(b=np.exp(few.b / 50))):
        result = pf.run("auc(won, a) - auc(won, b) | swap(a, b, n=all)", own)
        assert result.statistic == pytest.approx(gaps[0])
        assert result.pvalue == pytest.approx(np.mean(np.abs(gaps) >= abs(gaps[0]) - 1e-12))


def test_swapped_ranks_are_those_of_the_complete_rows():
    formula, gaps = "auc(won, a) - auc(won, b) | swap(a, b, n=99)", D.assign(a=D.a.mask(D.y > 1.5))
    found, wanted = (pf.run(formula, own, rng=1) for own in (gaps, gaps.dropna()))
    assert found.null_distribution == pytest.approx(wanted.null_distribution)


def test_each_score_gets_its_own_auc_on_its_own_rows():
    gaps = D.assign(a=D.a.mask(D.y > 1.5))
    wanted = [area(own.won, own[name]) for own, name in ((gaps.dropna(), "a"), (gaps, "b"))]
    for formula in ("auc(won, a, b) | resample(99)", "auc(won, .) | shuffle(99)"):
        assert list(pf.run(formula, gaps[["won", "a", "b"]]).statistic) == pytest.approx(wanted)


def test_a_level_with_one_class_spoils_only_itself():
    result = pf.run("auc(won, a) | by(site)", D.assign(won=D.won & (D.site == "west")))
    assert result.statistic.isna().tolist() == [True, False]


def test_kappa_matches_labels_by_name():
    turned = D.assign(guess=pd.Categorical(D.guess, ["owl", "elk", "dog", "cat"]))
    values = [
        pf.run(f"kappa({pair}) | {scheme}(99)", own).statistic
        for own in (D, turned)
        for pair in ("truth, guess", "guess, truth")
        for scheme in ("shuffle", "resample")
    ]
    assert values == pytest.approx([values[0]] * 8)


def test_true_agrees_with_one():
    assert pf.run("kappa(won, as.numeric(won)) | shuffle(9)", D).statistic == 1


def test_swapped_labels_need_not_share_all_their_levels():
    data = D.assign(other=D.guess.where(D.y < 1, "elk"))
    formula = "kappa(truth, guess) - kappa(truth, other)"
    result = pf.run(f"{formula} | swap(guess, other, n=3)", data, rng=1)
    wanted = [pf.run(f"{formula} | resample(99)", result.sample(i)).statistic for i in range(3)]
    assert result.null_distribution == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("metric", "ours"),
    [
        ("cohen_kappa_score(truth, guess)", "kappa(truth, guess)"),
        ("roc_auc_score(won, a)", "auc(won, a)"),
        ("accuracy_score(truth, guess)", "prop(truth == guess)"),
        ('f1_score(truth, guess, average="micro")', "prop(truth == guess)"),
    ],
)
def test_the_metrics_of_scikit_learn(metric, ours):
    metrics, name = pytest.importorskip("sklearn.metrics"), metric.partition("(")[0]
    draws = np.random.default_rng(0).integers(len(D), size=(5, len(D)))
    found, wanted = (
        pf.run(
            f'{own} | confint(method="percentile")',
            D,
            env={name: getattr(metrics, name)},
            draws=draws,
        )
        for own in (metric, ours)
    )
    assert found.statistic == pytest.approx(wanted.statistic)
    assert found.bootstrap_distribution == pytest.approx(wanted.bootstrap_distribution)


def test_perfect_scores_leave_room_for_doubt():
    for formula, least in (
        ("auc(won, won)", 0.75),
        ("kappa(g, g)", 0.8),
        ("cliffs_delta(won) ~ won", 0.5),
    ):
        low, high = pf.run(f"{formula} | resample(999)", D, rng=1).confidence_interval
        assert least < low < least + 0.1 and high == 1


def test_the_interval_of_an_auc_nears_delongs():
    data = table(3000)
    wins = (np.sign(np.subtract.outer(data.a[data.won].values, data.a[~data.won].values)) + 1) / 2
    error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    found = pf.run("auc(won, a) | jackknife()", data).confidence_interval
    assert found == pytest.approx(wins.mean() + 1.96 * error * np.array([-1, 1]), abs=error / 10)


def test_the_interval_of_cohens_d_nears_the_noncentral_ts():
    data = table(600)
    result, scale = (
        pf.run("cohens_d(a) ~ won | resample()", data, rng=1),
        (1 / 200 + 1 / 400) ** 0.5,
    )
    tails = stats.nct.cdf(
        result.statistic / scale, 598, np.array(result.confidence_interval) / scale
    )
    assert tails == pytest.approx([0.975, 0.025], abs=0.01)


def test_a_users_function_gets_text():
    result = pf.run("same(truth, guess)", D, env={"same": lambda a, b, axis: (a == b).mean(axis)})
    assert result.statistic == (D.truth == D.guess).mean()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("auc(one, a)", "both successes and failures"),
        ("auc(truth, a)", 'truth == "owl"'),
        ("auc(won)", "Write auc(won, score)"),
        ("auc(won, a) | flip()", "no sign to flip"),
        ("auc(won, a) - auc(won, b) | shuffle()", "swap(a, b)"),
        ("auc(won, a) - auc(won, -b) | swap(a, b)", "bare names"),
        ("kappa(truth, g)", "no label in common"),
        ("kappa(a, b)", "needs labels"),
        ('kappa(truth, ifelse(guess == "dog", "Dog", guess))', '"Dog"'),
        ("kappa(one, one)", "undefined"),
        ("logrank(y, none) ~ g", "no events"),
        ("logrank(y, won + 1) ~ g", "== 2"),
        ("logrank(one, one) ~ g", "undefined"),
        ("logrank(one, one) ~ h", "undefined"),
        ("logrank(y, won) | resample()", "logrank(time, status) ~ g"),
        ("cohens_d(y) ~ h", "pairwise(cohens_d(y))"),
        ("cohens_d(one) ~ g", "undefined"),
        ("cliffs_delta(factor(h)) ~ g", "write rank(factor(h))"),
        ("levene(y) ~ g | resample()", "ratio(sd(y))"),
        ("logrank(y, won) ~ g | resample()", "no interval"),
        ("cliffs_delta(y)", "cliffs_delta(y) ~ g"),
        ("levene(one) ~ h", "undefined"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(pf.FormulaError) as caught:
        pf.run(formula, D)
    assert words in str(caught.value)
