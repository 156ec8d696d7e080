from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf
from permformula.inference import testing

RNG = np.random.default_rng(4)
Y = (RNG.normal(size=(20, 7)) + RNG.normal(size=(20, 1))) * 10.0 ** np.arange(-3, 4)
Y[10:, :2] += 1.5 * Y[:, :2].std(axis=0)
DATA = pd.DataFrame(Y).add_prefix("v").assign(g=["a"] * 10 + ["b"] * 10)
DRAWS = np.array([RNG.permutation(20) for _ in range(400)])
EVERY = Y[np.vstack([DRAWS, np.arange(20)])]  # the observed comes last
GAPS = EVERY[:, 10:].mean(axis=1) - EVERY[:, :10].mean(axis=1)


def step_down(scores):
    adjusted, remaining, floor = np.empty(7), list(np.argsort(-scores[-1])), 0
    while remaining:
        floor = max(
            floor, np.mean(scores[:, remaining].max(axis=1) >= scores[-1, remaining[0]] - 1e-12)
        )
        adjusted[remaining.pop(0)] = floor
    return adjusted


@pytest.mark.parametrize(
    ("side", "turn"), [("two-sided", np.abs), ("greater", np.positive), ("less", np.negative)]
)
@pytest.mark.parametrize("kept", [10**6, 0])
def test_max_t_and_min_p(side, turn, kept, monkeypatch):
    monkeypatch.setattr(testing, "KEPT", kept)
    scores = {"maxT": turn(GAPS) / Y.std(axis=0), "minP": stats.rankdata(turn(GAPS), "min", axis=0)}
    for method, own in scores.items():
        result = pf.run(f'mean(.) ~ g | test("{side}") | adjust("{method}")', DATA, draws=DRAWS)
        assert result.pvalue_adjusted.tolist() == pytest.approx(step_down(own))
        assert result.reject.tolist() == (step_down(own) < 0.05).tolist()
        np.testing.assert_allclose(result.replicates, GAPS[:-1])


def test_by_formula():
    tables = {
        m: pf.run(f'mean(.) ~ g | adjust("{m}")', DATA, draws=DRAWS).tidy()
        for m in ("holm", "bonferroni", "fdr")
    }
    p = tables["holm"].pvalue.to_numpy()
    holm = [min(1, max(u * (p >= u).sum() for u in p[p <= v])) for v in p]
    assert tables["holm"].pvalue_adjusted.tolist() == pytest.approx(holm)
    assert tables["bonferroni"].pvalue_adjusted.tolist() == pytest.approx(np.minimum(7 * p, 1))
    assert tables["fdr"].pvalue_adjusted.tolist() == pytest.approx(stats.false_discovery_control(p))


def test_each_column_has_its_own_rows_and_keeps_its_dependence():
    data = DATA.assign(v0=DATA.v1.mask(DATA.index == 4), empty=np.nan, flat=1.0)
    table = pf.run("t(v0, v1, empty, flat) ~ g | shuffle(400000)", data, rng=1).tidy()
    assert table.n.tolist() == [19, 20, 0, 20]
    assert table.pvalue.isna().tolist() == [False, False, True, True]
    assert table.pvalue[0] == pytest.approx(
        pf.run("t(v0) ~ g | shuffle(all)", data).pvalue, abs=0.015
    )
    least = table.pvalue.min()
    assert least <= table.pvalue_adjusted.min() < 0.9 * (1 - (1 - least) ** 2)


def test_order_statistics_of_columns_with_different_rows():
    data = DATA.assign(v0=DATA.v0.mask(DATA.index % 3 == 0))
    both, alone = (
        pf.run(f"median({y}) ~ g | shuffle(20000)", data, rng=1) for y in ("v0, v1", "v0")
    )
    assert both.pvalue["v0"] == pytest.approx(alone.pvalue, abs=0.015)


def test_by_repeats_the_analysis_for_each_level():
    teeth = pf.dataset("ToothGrowth")
    each = [
        pf.run(f"mean(rank(len)) ~ supp | where(dose == {d}) | shuffle(all)", teeth)
        for d in (0.5, 1, 2)
    ]
    together = pf.run("mean(rank(len)) ~ supp | by(dose) | shuffle(all)", teeth, rng=1)
    assert together.pvalue.to_dict() == dict(
        zip(["0.5", "1", "2"], [r.pvalue for r in each], strict=True)
    )
    assert together.statistic.tolist() == [r.statistic for r in each]


@pytest.mark.parametrize(
    ("side", "turn"), [("two-sided", np.abs), ("greater", np.positive), ("less", np.negative)]
)
@pytest.mark.parametrize("seed", range(4))
def test_exact_min_p_counts_the_observed_arrangement_once(side, turn, seed):
    y = np.random.default_rng(seed).integers(0, 30, (8, 7)) + 12 * (np.arange(8) > 3)[:, None]
    second = [np.isin(range(8), chosen) for chosen in combinations(range(8), 4)]  # observed last
    gaps = (2 * np.array(second) - 1) @ y
    data = pd.DataFrame(y).add_prefix("v").assign(g=second[-1])
    result = pf.run(f'mean(.) ~ g | shuffle(all) | test("{side}") | adjust("minP")', data)
    wanted = step_down(stats.rankdata(turn(gaps), "min", axis=0))
    assert result.pvalue_adjusted.tolist() == pytest.approx(wanted)
