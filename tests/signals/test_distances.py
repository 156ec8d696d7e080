"""PERMANOVA and Mantel's test, against vegan and against their definitions."""

import json
import shutil
import subprocess
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import permformula as pf

SCRIPT = Path(__file__).parents[1] / "r" / "distances.R"
STORED = json.loads(SCRIPT.with_suffix(".json").read_text())
SPECIES = pd.DataFrame(STORED["species"])
DATA = SPECIES.assign(**STORED["data"])
BRAY = squareform(pdist(SPECIES, "braycurtis"))


@pytest.fixture(scope="module", params=["stored", "dune"])
def vegan(request):
    if request.param == "stored":
        return STORED
    command = [shutil.which("Rscript"), SCRIPT, "dune"]
    if not command[0] or (done := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("the dune data comes from R, with vegan")
    return json.loads(done.stdout)


def test_permanova_as_in_vegan(vegan):
    species = pd.DataFrame(vegan["species"])
    data, names = species.assign(**vegan["data"]), ", ".join(species)

    def found(statistic, terms, distances='dist(., "bray")', data=data):
        result = pf.run(f"{statistic} ~ lm({distances} ~ {terms}) | shuffle(9)", data)
        return pytest.approx(np.ravel(result.statistic), rel=1e-9)

    for metric, wanted in vegan["metrics"].items():
        assert wanted == found("F(a)", "a", f'dist({names}, "{metric}")'), metric
    plus_one = (species + 1).assign(a=data.a)
    assert vegan["aitchison"] == found("F(a)", "a", 'dist(., "aitchison")', plus_one)
    assert vegan["binary"] == found("F(a)", "a", f'dist({names}, method="jaccard", binary=TRUE)')
    assert vegan["sequential"]["F"] == found("anova(., type=1)", "a + b + x + a:x")
    assert vegan["marginal"]["F"] == found("anova(.)", "a + b + x")
    assert vegan["whole"]["R2"] == found("rsquared(.)", "a + x", data=data.drop(columns="b"))
    result = pf.run(f'F(a) ~ lm(dist({names}, "bray") ~ a) | shuffle(20000)', data, rng=1)
    assert [result.pvalue] == pytest.approx(vegan["one_factor"]["p"], abs=0.012)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_mantel_as_in_vegan(vegan, method):
    data = pd.DataFrame(vegan["species"] | vegan["data"])
    result = pf.run(f'cor(dist(., "bray"), method="{method}") ~ dist(x)', data, rng=1)
    # vegan's ranks break the ties that rounding hides, as between 4.3 - 4.2 and 1.2 - 1.1.
    within = 1e-12 if method == "pearson" else 0.003
    assert result.statistic == pytest.approx(vegan[method]["statistic"], abs=within)
    assert result.pvalue == pytest.approx(vegan[method]["signif"], abs=0.012)


@pytest.mark.parametrize("method", ["smith", "freedman_lane", "ter_braak", "manly"])
@pytest.mark.parametrize("design", ["", ", within=b"])
@pytest.mark.parametrize("distances", ["dist(V1)", 'dist(V1, "manhattan")'])
def test_distances_on_one_column_give_its_f_in_every_shuffle(method, design, distances):
    ours, plain = (
        pf.run(f'anova(.) ~ lm({y} ~ a * x) | shuffle(50, method="{method}"{design})', DATA, rng=1)
        for y in (distances, "V1")
    )
    np.testing.assert_allclose(ours.statistic, plain.statistic)
    np.testing.assert_allclose(ours.replicates, plain.replicates, atol=1e-9)


def test_exact_permanova_counts_its_ties():
    squares = BRAY[:8, :8] ** 2
    second = [np.isin(range(8), chosen) for chosen in combinations(range(8), 4)]
    within = np.array([squares[s][:, s].sum() + squares[~s][:, ~s].sum() for s in second])
    result = pf.run('F(g) ~ lm(dist(., "bray") ~ g)', SPECIES[:8].assign(g=second[-1]))
    assert result.pvalue == pytest.approx(np.mean(within <= within[-1] + 1e-12))


@pytest.mark.parametrize("rows", [4, 5, 6, 7])
def test_exact_mantel(rows):
    line = pdist(np.arange(rows)[:, None])
    orders = map(list, permutations(range(rows)))
    null = np.array([np.corrcoef(squareform(BRAY[o][:, o]), line)[0, 1] for o in orders])
    result = pf.run('cor(dist(., "bray")) ~ dist(at)', SPECIES[:rows].assign(at=range(rows)))
    assert result.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-12))


@pytest.mark.parametrize("formula", ["F(a) ~ lm({} ~ a + x)", "cor({}) ~ dist(x)"])
@pytest.mark.parametrize("steps", ["", '| where(b == "u")', "| by(b)", "| counts(1 + (x > 3))"])
def test_a_matrix_follows_the_rows(formula, steps):
    data, columns = DATA.assign(x=DATA.x.mask(DATA.index == 3)), 'dist(., "bray")'
    worked_out, *given = (
        pf.run(f"{formula.format(d)} | shuffle(99) {steps}", data, env={"M": BRAY}, rng=1).tidy()
        for d in (columns, "dist(M)")
    )
    for table in given:
        pd.testing.assert_frame_equal(table.drop(columns="term"), worked_out.drop(columns="term"))


@pytest.mark.parametrize(
    "formula", ['F(a) ~ lm(dist(., "bray") ~ a)', "cor(dist(V1, V2)) ~ dist(x)"]
)
def test_a_replicate_is_the_statistic_of_its_sample(formula):
    result = pf.run(f"{formula} | shuffle(4000)", DATA, rng=1, workers=3)
    again = [pf.run(f"{formula} | shuffle(1)", result.sample(i)).statistic for i in range(3)]
    assert again == pytest.approx(result.null_distribution[:3])
    alone = pf.run(f"{formula} | shuffle(4000)", DATA, rng=1, workers=1)
    assert (alone.null_distribution == result.null_distribution).all()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("F(a) ~ lm(dist(skew) ~ a)", "not symmetric"),
        ("F(a) ~ lm(dist(similar) ~ a)", "diagonal"),
        ("F(a) ~ lm(dist(small) ~ a)", "30 rows"),
        ('F(a) ~ lm(dist(V1, V2, "bray") ~ a)', "is 0 throughout"),
        ('F(a) ~ lm(dist(V1 - 2, V2, "bray") ~ a)', "negative"),
        ('F(a) ~ lm(dist(., "brey") ~ a)', '"bray"'),
        ("F(a) ~ lm(dist(.) ~ a) | resample()", "shuffle"),
        ("F(a) ~ lm(dist(.) ~ a) | flip()", "shuffle"),
        ("coef(x) ~ lm(dist(.) ~ x)", "F"),
        ("F(a) ~ glm(dist(.) ~ a, family=poisson)", "lm"),
        ("F(a) ~ lm(dist(0 * x) ~ a)", "distances"),
        ("cor(dist(V1)) ~ x", "dist"),
        ("cor(dist(V1)) ~ dist(0 * x)", "equal"),
        ("mean(dist(V1)) ~ b", "dist"),
    ],
)
def test_refusals(formula, words):
    env = {"skew": np.triu(BRAY), "similar": 1 - BRAY, "small": BRAY[:5, :5]}
    with pytest.raises(pf.FormulaError, match=words):
        pf.compile(
            formula, DATA.assign(V1=DATA.V1 * (DATA.x > 2), V2=DATA.V2 * (DATA.x > 2)), env=env
        )


def test_a_long_table_is_refused_unless_its_distances_are_euclidean():
    y = np.random.default_rng(0).random((2, 30_000))
    data = {"u": y[0], "v": y[1], "g": y[0] > 0.5}
    assert pf.run("F(g) ~ lm(dist(u, v) ~ g) | shuffle(99)", data).pvalue == 0.01
    with pytest.raises(pf.FormulaError, match="limit"):
        pf.compile('F(g) ~ lm(dist(u, v, "bray") ~ g)', data)


SIX = pd.DataFrame({"x": [0, 1, 2, 9, 4, 7], "y": [5, 0, 9, 4, 1, 8], "site": list("fedcba")})


def test_mantel_takes_both_tails_when_asked():
    moved = [pdist(SIX[["y"]].iloc[list(order)]) for order in permutations(range(6))]
    null = np.corrcoef(pdist(SIX[["x"]]), moved)[0, 1:]
    result = pf.run('cor(dist(y)) ~ dist(x) | test("two-sided")', SIX)
    assert result.pvalue == pytest.approx(np.mean(np.abs(null) >= abs(null[0]) - 1e-12))
    blocked = "cor(dist(y)) ~ dist(x) | shuffle(within=x > 3) | test({!r})"
    up, down, both = (
        pf.run(blocked.format(s), SIX).pvalue for s in ("greater", "less", "two-sided")
    )
    assert both == pytest.approx(min(1, 2 * min(up, down)))


@pytest.mark.parametrize("table", [SIX, SIX.set_index("site")])
@pytest.mark.parametrize("response", ["M", 'dist(M, "euclidean")'])
def test_labels_in_another_order_are_refused(table, response):
    matrix = pd.DataFrame(squareform(pdist(SIX[["y"]])), SIX.site, SIX.site)
    formula = f"F(x) ~ lm({response} ~ x)"
    labelled, bare = (pf.run(formula, table, env={"M": own}) for own in (matrix, matrix.to_numpy()))
    assert labelled.statistic == bare.statistic
    with pytest.raises(pf.FormulaError, match="another order"):
        pf.run(formula, table, env={"M": matrix.sort_index().sort_index(axis=1)})
