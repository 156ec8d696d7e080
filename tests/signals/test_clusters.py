"""Cluster mass and TFCE, against MNE's stored answers and against plain loops."""

import json
from itertools import combinations, groupby

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import permformula as pf
from tests.signals.mne_reference import STORED, eeg

MNE = json.loads(STORED.read_text())
SIGNAL, NEIGHBOURS = eeg()
EEG, ENV = pd.DataFrame(SIGNAL).add_prefix("v"), {"near": NEIGHBOURS}
Y = SIGNAL[:9, :25] + 1.5 * (np.arange(9) > 3)[:, None] * np.sin(np.arange(25) / 3)
GROUPS = pd.DataFrame(Y).add_prefix("v").assign(g=np.arange(9) > 3)
SECOND = np.array([np.isin(range(9), chosen) for chosen in combinations(range(9), 5)])


def masses(values, threshold):
    signs, found = np.sign(values) * (np.abs(values) > threshold), []
    for sign, run in groupby(zip(signs, values, strict=True), lambda pair: pair[0]):
        own = [value for _, value in run]
        found += [sign * sum(own)] * len(own)
    return np.array(found)


def by_loops(null, threshold):
    """The observed comes last."""
    scores = np.array([masses(values, threshold) for values in null])
    return (scores.max(axis=1)[:, None] >= scores[-1] - 1e-9).mean(axis=0)


@pytest.mark.parametrize(
    ("name", "steps", "within"),
    [
        ("chain", 'adjust("cluster")', 1e-7),
        ("grid", 'adjust("cluster", adjacency=near)', 1e-7),
        ("greater", 'adjust("cluster", threshold=1.5, adjacency=near) | test("greater")', 5e-4),
        ("tfce", 'adjust("tfce", adjacency=near)', 0.02),  # MNE goes in steps
    ],
)
def test_one_sample_as_in_mne(name, steps, within):
    """With one tail, MNE counts the observed signs twice among its 2,048."""
    result = pf.run(f"t(.) | flip(all) | {steps}", EEG, env=ENV)
    assert result.pvalue_adjusted.tolist() == pytest.approx(MNE[name], abs=within)


def test_three_groups_as_in_mne():
    data = EEG.mul(np.repeat([1, -1, 0.5], [4, 4, 3]), axis=0).assign(g=list("aaaabbbbccc"))
    result = pf.run('F(.) ~ g | adjust("cluster", adjacency=near)', data, env=ENV)
    assert result.pvalue_adjusted.tolist() == pytest.approx(MNE["groups"], abs=0.012)


@pytest.mark.parametrize("pooled", [True, False])
def test_two_groups(pooled):
    null = [stats.ttest_ind(Y[s], Y[~s], equal_var=pooled).statistic for s in SECOND]
    formula = f't(., var.equal={str(pooled).upper()}) ~ g | adjust("cluster")'
    wanted = by_loops(null, stats.t.ppf(0.975, 7))
    assert pf.run(formula, GROUPS).pvalue_adjusted.tolist() == pytest.approx(wanted)


def test_a_statistic_that_lands_on_the_threshold_does_not_pass_it():
    tenths = np.random.default_rng(0).integers(0, 5, (9, 25)) + SECOND[-1][:, None]
    data = pd.DataFrame(tenths / 10).add_prefix("v").assign(g=SECOND[-1])
    null = [4 * tenths[s].sum(axis=0) - 5 * tenths[~s].sum(axis=0) for s in SECOND]
    result = pf.run('mean(.) ~ g | adjust("cluster", threshold=0.1)', data)
    assert result.pvalue_adjusted.tolist() == pytest.approx(by_loops(null, 20))


@pytest.mark.parametrize(
    ("statistic", "threshold"),
    [
        ("t(x) ~ lm(. ~ x + g)", stats.t.ppf(0.975, 6)),
        ("F(g) ~ lm(. ~ x + g)", stats.f.ppf(0.95, 1, 6)),
        ("cor(.) ~ x", stats.beta.ppf(0.95, 0.5, 3.5) ** 0.5),
    ],
)
def test_model_terms_and_correlations(statistic, threshold):
    data = GROUPS.assign(x=Y[:, 10] + np.arange(9) % 2)
    result = pf.run(f'{statistic} | shuffle(200) | adjust("cluster")', data, rng=1)
    wanted = by_loops(np.vstack([result.replicates, result.statistic]), threshold)
    assert wanted.min() < 1
    assert result.pvalue_adjusted.tolist() == pytest.approx(wanted)


def test_the_list_of_clusters():
    result = pf.run('t(.) | flip(all) | adjust("cluster")', EEG)
    best = result.clusters.sort_values("pvalue").iloc[0]
    inside = result.statistic[list(best["columns"])]
    assert [best["first"], best["last"], best["size"]] == [*inside.index[[0, -1]], len(inside)]
    assert best["mass"] == pytest.approx(inside.sum())
    assert result.reject[result.reject].index.tolist() == list(best["columns"])
    assert f"1 of {len(result.clusters)} clusters" in str(result)
    assert [len(own.get_paths()) for own in result.plot().collections] == [
        1,
        len(result.clusters) - 1,
    ]


def test_each_level_is_a_signal_of_its_own_and_they_share_the_level():
    data, formula = EEG.assign(h=list("aaaaabbbbbb")), 't(.) | flip(all) | adjust("cluster")'
    both = pf.run(f"{formula} | by(h)", data)
    each = [pf.run(f'{formula} | where(h == "{h}")', data) for h in "ab"]
    assert both.clusters.pvalue.tolist() == [p for one in each for p in one.clusters.pvalue]
    alone = np.concatenate([one.pvalue_adjusted for one in each])
    assert both.pvalue_adjusted.tolist() == np.minimum(2 * alone, 1).tolist()


@pytest.mark.parametrize("method", ["cluster", "tfce"])
def test_columns_that_do_not_vary(method):
    result = pf.run(f't(.) | flip(all) | adjust("{method}")', EEG.assign(v3=0.0, v60=1.0))
    assert np.isnan(result.pvalue_adjusted["v3"])
    assert result.pvalue_adjusted["v60"] == 2 / 2048


@pytest.mark.parametrize("method", ["cluster", "tfce"])
def test_any_workers_give_one_answer(method):
    formula = f't(.) | flip(9000) | adjust("{method}")'
    one, three = (pf.run(formula, EEG, rng=1, workers=n).tidy() for n in (1, 3))
    assert one.equals(three)


@pytest.mark.parametrize(
    ("formula", "data", "words"),
    [
        ('t(.) | flip() | adjust("cluster")', EEG.mask(EEG > 3), "missing"),
        ('t(.) | flip() | adjust("tfce", adjacency=small)', EEG, "100 columns"),
        ('t(.) | flip() | adjust("tfce", adjacency=3)', EEG, "matrix"),
        ('t(.) | flip() | adjust("tfce", threshold=2)', EEG, "threshold"),
        ('t(.) | flip() | adjust("holm", threshold=2)', EEG, "threshold"),
        ('t(.) | flip() | adjust("cluster", threshold=-2)', EEG, "threshold"),
        ('mean(.) | flip() | adjust("cluster")', EEG, "threshold"),
        ('t(.) | resample() | test(null=0) | adjust("cluster")', EEG, "flip"),
        ('t(v1) | flip() | adjust("cluster")', EEG, "columns"),
        ('t(.) | flip(until="sure") | adjust("cluster")', EEG, "until"),
    ],
)
def test_refusals(formula, data, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.compile(formula, data, env={"small": sparse.eye(7)})


PAIRS = pd.DataFrame(SIGNAL[:8, :12] + 3 * (np.arange(8) % 2)[:, None]).add_prefix("v")
PAIRS = PAIRS.assign(g=list("ab") * 4, id=list("ppqqrrss"))


def test_undefined_resamples_are_left_out():
    formula = 't(g) ~ lm(. ~ g | id) | shuffle(400) | adjust("cluster", threshold=1)'
    result = pf.run(formula, PAIRS, rng=1)
    null = result.replicates.dropna().to_numpy()
    assert len(null) < 400
    largest = np.array([masses(values, 1).max() for values in null])
    reached = (largest[:, None] >= masses(result.statistic.to_numpy(), 1) - 1e-9).sum(axis=0)
    np.testing.assert_allclose(result.tidy().pvalue_adjusted, (reached + 1) / (len(null) + 1))


def test_pairs_get_the_threshold_of_the_paired_t():
    result = pf.run('t(.) ~ g | shuffle(within=id) | adjust("cluster")', PAIRS)
    assert f"past {stats.t.isf(0.025, 3):.2f}" in str(result)


def test_an_f_has_no_lower_clusters():
    with pytest.raises(pf.FormulaError, match="lower side"):
        pf.run('F(.) ~ g | test("less") | adjust("cluster")', PAIRS)


def test_a_labelled_adjacency_is_in_the_order_of_the_columns():
    names, formula = PAIRS.columns[:12], 't(.) ~ g | adjust("tfce", adjacency=near)'
    near = pd.DataFrame(np.eye(12, k=1), names, names)
    found = pf.run(formula, PAIRS, env={"near": near}).tidy()
    pd.testing.assert_frame_equal(found, pf.run('t(.) ~ g | adjust("tfce")', PAIRS).tidy())
    with pytest.raises(pf.FormulaError, match="another order"):
        pf.run(formula, PAIRS, env={"near": near.sort_index().sort_index(axis=1)})
