"""As many resamples as a verdict needs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import permformula as pf

RNG = np.random.default_rng(0)
SECOND = np.arange(40) >= 20
GENES = pd.DataFrame(RNG.normal(size=(40, 1500)) + 3 * np.outer(SECOND, np.arange(1500) < 2))
GENES = GENES.add_prefix("v").assign(g=SECOND)
SMALL = GENES[["v0", "v5", "g"]].assign(y=GENES.v7 + 0.7 * SECOND, h=list("ab") * 20)


@pytest.mark.parametrize(
    "formula",
    [
        't(.) ~ g | adjust("fdr")',
        'mean(.) ~ g | adjust("holm")',
        't(g) ~ lm(. ~ g) | adjust("bonferroni")',
        't(.) | where(g) | flip() | adjust("fdr")',
    ],
)
def test_the_floor_hides_no_finding(formula):
    result = pf.run(formula, GENES, rng=1)
    table = result.tidy()
    assert table.reject[:2].all()
    assert table.reject.sum() <= 3
    assert table.resamples[:2].min() > 30_000 > 20 * table.resamples.median()
    assert result.replicates.shape == (1000, 1500)


def test_later_resamples_are_those_of_a_long_plain_run():
    data = GENES.assign(v9=GENES.v9.mask(GENES.index == 3) + 1.2 * SECOND)
    table = pf.run('t(.) ~ g | adjust("holm")', data, rng=1).tidy()
    own = table[table.resamples == 4000]
    plain = pf.run("t(.) ~ g | shuffle(4000)", data, rng=1).tidy()
    assert len(own) > 3
    assert own.extreme.tolist() == plain.extreme[own.index].tolist()


def test_a_count_that_hides_findings_is_an_error():
    with pytest.raises(pf.FormulaError, match=r"shuffle\(30000\)"):
        pf.run('t(.) ~ g | shuffle(999) | adjust("fdr")', GENES, rng=1)
    assert pf.run('t(.) ~ g | shuffle(30000) | adjust("fdr")', GENES.iloc[:, -1300:], rng=1)


@pytest.mark.parametrize(("method", "needed"), [("auto", 4000), ("shift", 2000)])
def test_so_is_a_bootstrap_that_hides_them(method, needed):
    formula = 't(.) | resample({}) | test(null=0, method="{}") | adjust("holm")'
    with pytest.raises(pf.FormulaError, match=rf"resample\({needed}\)"):
        pf.run(formula.format(999, method), GENES.iloc[20:, :100], rng=1)
    assert pf.run(formula.format(needed, method), GENES.iloc[20:, :100], rng=1).reject.any()


def test_too_few_arrangements_are_pointed_out():
    result = pf.run('t(.) ~ g | adjust("fdr")', GENES[16:24])
    assert "70 arrangements" in " ".join(str(result).split("Verdict")[-1].split())


@pytest.mark.parametrize(
    "formula",
    [
        'median(y) ~ g | shuffle(until="sure")',
        'mean(v0, v5, y) ~ g | shuffle(until="sure") | by(h)',
        't(g) ~ lm(y ~ g + v5) | shuffle(until="sure")',
        'mean(y) | flip(until="sure") | test(two_sided="double", alpha=0.01)',
        't(.) ~ g | shuffle(until="sure") | adjust("holm")',
    ],
)
def test_a_sure_verdict_is_that_of_a_long_run_on_any_workers(formula):
    with ThreadPoolExecutor(2) as executor:
        one, *others = (pf.run(formula, SMALL, rng=1, workers=n).tidy() for n in (1, 3, executor))
    assert all(one.equals(other) for other in others)
    long = pf.run(formula.replace('until="sure"', "300000"), SMALL, rng=2).tidy()
    assert one.reject.tolist() == long.reject.tolist()


def test_the_null_distribution_has_the_resamples_that_were_used():
    result = pf.run('t(y) ~ g | shuffle(until="sure") | test(alpha=0.02)', SMALL, rng=1)
    row, null = result.tidy().iloc[0], result.null_distribution
    assert len(null) == row.resamples > 250
    assert np.sum(np.abs(null) >= abs(row.statistic)) == row.extreme


def test_a_count_is_the_most_and_an_open_verdict_is_called_so():
    p = pf.run("t(y) ~ g | shuffle(100000)", SMALL, rng=1).pvalue
    result = pf.run(f't(y) ~ g | shuffle(700, until="sure") | test(alpha={p})', SMALL, rng=1)
    assert result.tidy().resamples[0] == 700
    assert "not sure" in str(result)


@pytest.mark.parametrize(
    "formula",
    [
        't(y) ~ g | shuffle(until="soon")',
        't(y) ~ g | shuffle(all, until="sure")',
        'mean(y) ~ g | shuffle(until="sure") | confint()',
        't(.) ~ g | shuffle(until="sure") | adjust("maxT")',
    ],
)
def test_refusals(formula):
    with pytest.raises(pf.FormulaError, match="until"):
        pf.compile(formula, SMALL)


def test_a_stop_says_what_it_leaves_open():
    capped = pf.run('t(v0) ~ g | shuffle(20, until="sure")', GENES, rng=1)
    assert "not sure: that takes more than 20 shuffles" in str(capped)
    many = pf.run(
        't(.) ~ g | shuffle(500, until="sure")', GENES.iloc[:, -1:].join(GENES.iloc[:, :30]), rng=1
    )
    assert "may be much too large" in " ".join(str(many).split())


@pytest.mark.parametrize("method", ["fdr", "cluster"])
def test_a_flat_column_costs_the_others_no_resamples(method):
    result = pf.run(f't(.) ~ g | adjust("{method}")', SMALL.assign(flat=1.0), rng=1)
    assert "left out" not in " ".join(str(result).split()) + result.report()
