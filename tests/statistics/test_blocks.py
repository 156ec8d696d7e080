"""Under `shuffle(within=)`, the effect that is shown and tested is the one inside the blocks."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf

R = json.loads((Path(__file__).parents[1] / "r" / "blocks.json").read_text())
DATA = pd.DataFrame(R["data"])
# From Bickel, Hammel and O'Connell (1975). Women lead in both departments, and trail in the total.
ADMISSIONS = pd.DataFrame({
    "dept": list("AAAAFFFF"), "gender": ["male", "male", "female", "female"] * 2,
    "admitted": [True, False] * 4, "k": [512, 313, 89, 19, 22, 351, 24, 317],
})  # fmt: skip


def run(statistic, data=DATA, scheme="shuffle(4, within=block)"):
    return pf.run(f"{statistic} | {scheme}", data, rng=1)


@pytest.mark.parametrize("statistic", R["answers"])
def test_it_is_rs_given_the_blocks(statistic):
    assert run(statistic).statistic == pytest.approx(R["answers"][statistic], rel=1e-9)


@pytest.mark.parametrize(
    "statistic",
    [
        *("mean(y) ~ g", "F(y) ~ g", "chisq(won) ~ g", "slope(y) ~ dose", "median(y) ~ g"),
        *("sd(y) ~ g", "ratio(odds(won)) ~ g", "mean(y, trim=0.1) ~ g"),
    ],
)
def test_clusters_of_different_sizes_change_each_blocks_mix(statistic):
    data = DATA.assign(id=DATA.block + DATA.g + DATA.h)
    data = data.assign(dose=data.groupby("id").x.transform("first"))
    found = run(statistic, data, "shuffle(4, within=block, cluster=id)")
    each = [run(statistic, found.sample(i)).statistic for i in range(4)]
    assert found.null_distribution == pytest.approx(each)


@pytest.mark.parametrize(
    "statistic", ["ratio(prop(won)) ~ g", "ratio(odds(won)) ~ g", "median(y) ~ g", "sd(y) ~ g"]
)
def test_clusters_change_the_draw_and_not_the_effect(statistic):
    data = DATA.assign(id=DATA.block + DATA.g + DATA.h)
    found = run(statistic, data, "shuffle(4, within=block, cluster=id)")
    assert found.statistic == pytest.approx(run(statistic).statistic)


def test_pairs_of_uneven_clusters_do_not_reverse_a_median():
    sizes = [9, 2, 2, 9]
    data = pd.DataFrame({"block": list("AABB"), "g": list("abab"), "y": [10, 11, 0, 1]})
    data = data.assign(id=range(4)).loc[data.index.repeat(sizes)]
    found = run("median(y) ~ g", data, "shuffle(all, within=block, cluster=id)")
    assert found.statistic == pytest.approx(1)


def test_blocks_do_not_reverse_the_effect():
    scheme = "counts(k) | shuffle(2000, within=dept)"
    assert run("prop(admitted) ~ gender", ADMISSIONS, scheme).statistic < 0
    assert run("ratio(odds(admitted)) ~ gender", ADMISSIONS, scheme).statistic < 1
    assert run("chisq(admitted) ~ gender", ADMISSIONS, scheme).pvalue < 0.005


def test_a_ratio_of_proportions_is_mantel_and_haenszels():
    yes, n = (
        DATA.groupby(["block", "g"]).won.agg(how).unstack(fill_value=0) for how in ("sum", "size")
    )
    wanted = (yes.b * n.a / (n.a + n.b)).sum() / (yes.a * n.b / (n.a + n.b)).sum()
    assert run("ratio(prop(won)) ~ g").statistic == pytest.approx(wanted)


def test_in_pairs_t_is_the_paired_t():
    sleep = pf.dataset("sleep")
    wanted = stats.ttest_rel(sleep.extra[10:], sleep.extra[:10]).statistic
    assert run("t(extra) ~ group", sleep, "shuffle(within=ID)").statistic == pytest.approx(wanted)


@pytest.mark.parametrize(
    "summary", ["median(y)", "quantile(y, 0.8)", "mean(y, trim=0.2)", "IQR(y)", "sd(y)"]
)
def test_the_rest_give_each_group_the_same_mix_of_blocks(summary):
    values = np.array([1.0, 2, 4, 8, 9, 11])
    cells = [(0, "a", 1), (0, "b", 3), (100, "a", 3), (100, "b", 1)]
    data = pd.concat(
        pd.DataFrame({"block": b, "g": g, "y": values.repeat(k) + b}) for b, g, k in cells
    )
    assert run(f"{summary} ~ g", data).statistic == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("statistic", ["mean(y)", "t(y)", "F(y)", "median(y)", "chisq(y > 3)"])
def test_exact_pvalues_keep_their_ties(statistic):
    data = pd.DataFrame(
        {
            "block": list("ppppqqqqq"),
            "g": list("abbbaaabb"),
            "y": [1.1, 3.3, 3.3, 2.2, 5.5, 2.2, 4.4, 4.4, 6.6],
        }
    )
    values = []
    for one, three in product(range(4), combinations(range(4, 9), 3)):
        own = data.assign(g=np.where(data.index.isin([one, *three]), "a", "b"))
        values.append(abs(run(f"{statistic} ~ g", own).statistic))
    found = run(f"{statistic} ~ g", data, "shuffle(all, within=block)")
    assert found.pvalue == pytest.approx(np.mean(np.array(values) >= values[0] - 1e-9))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("ks(y) ~ g | shuffle(within=block)", "different mixes"),
        ("sum(y) ~ g | shuffle(within=block)", "different mixes"),
        ("cor(y, method='kendall') ~ x | shuffle(within=block)", "rank"),
        ("mean(y) ~ g | shuffle(99, within=block, replace=TRUE)", "Remove replace"),
        ("F(y) ~ g + block | shuffle(within=block)", "share no block"),
    ],
)
def test_what_would_mix_up_the_blocks_is_refused(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(formula, DATA)


@pytest.mark.parametrize("name", ["cohens_d", "sum"])
def test_clusters_of_other_sizes_make_the_blocks_uneven(name):
    """Each block has two clusters of each group, but most of its rows are in one."""
    cluster = np.arange(8).repeat([2, 2, 8, 8, 8, 8, 2, 2])
    data = {"id": cluster, "block": cluster // 4, "g": cluster // 2 % 2, "y": np.sin(np.arange(40))}
    with pytest.raises(pf.FormulaError, match="different mixes"):
        pf.run(f"{name}(y) ~ g | shuffle(within=block, cluster=id)", data)
