import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba

import permformula as pf
from permformula.results.numbers import shown, shown_p
from permformula.results.style import COUNTED

CARS = pf.dataset("mtcars")
HOSTILE = pd.DataFrame(
    {"$y^$": np.arange(8.0), "z": np.arange(8) % 3, "g": ["<b>a</b>"] * 4 + ["$\\bad{$\x1b[2J"] * 4}
)


def words(result):
    return " ".join(str(result).split())


def test_a_test_says_all_that_a_student_needs():
    data = CARS.assign(
        mpg=CARS.mpg.mask(CARS.index < 2), gears=np.where(CARS.am, "manual", "automatic")
    )
    result = pf.run("mean(mpg) ~ gears | shuffle(1000)", data, rng=1)
    extreme, welch = (
        result.tidy().extreme[0],
        pf.run("t(mpg) ~ gears | shuffle(1000)", data, rng=1).pvalue,
    )
    for phrase in (
        "the groups are interchangeable",
        "manual minus automatic",
        "2 rows left out",
        "seed 1",
        f"{extreme} of 1000 shuffles were at least as extreme",
        f"({extreme} + 1) / (1000 + 1)",
        "Monte Carlo error",
        f"Welch's t p = {shown_p(welch)} from the same shuffles",
        "Welch t test",
        "reject the null hypothesis at the 5% level",
    ):
        assert phrase in words(result)
        assert phrase.removeprefix("Welch's t ") in result._repr_html_()


def test_the_success_is_named():
    assert "cyl = 6" in words(pf.run("prop(cyl, success=6) ~ am", CARS))
    assert "cyl = 4" in words(pf.run("do(99) * diffprop(cyl ~ shuffle(am))", CARS))


def test_a_plan_explains_itself():
    plan = pf.compile("t(wt | hp) ~ lm(mpg ~ wt + hp)", CARS)
    assert "wt has no bearing on mpg, given hp" in words(plan)
    assert "what is left of wt after regressing it on the other terms is shuffled" in words(plan)
    assert plan.run(rng=1).pvalue == pf.run(plan.formula, CARS, rng=1).pvalue


def test_many_rows_print_as_a_summary():
    data = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(20, 5000)))
        .add_prefix("v")
        .assign(g=[0, 1] * 10)
    )
    result = pf.run("mean(.) ~ g | shuffle(200)", data, rng=1)
    assert len(str(result).splitlines()) < 32
    assert f"{result.reject.sum()} of 5,000 differ" in words(result)
    assert len(result.plot().get_yticks()) == 40


@pytest.mark.parametrize(
    "formula", ["mean(`$y^$`) ~ g", "mean(.) ~ g", "each(mean(z)) ~ g", "t(g) ~ lm(z ~ g)"]
)
def test_labels_stay_text(formula):
    result = pf.run(formula, HOSTILE, rng=1)
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in str(result)
    for figure in (
        np.ravel(result.plot())[0].figure,
        result.plot(kind="forest").figure,
        result.plot_resamples(2),
    ):
        figure.canvas.draw()  # read as mathematics, these labels would raise


def test_digits():
    assert [shown(v) for v in (1.1, 79.8006, 123456.7, 2e-9)] == [
        "1.1",
        "79.80",
        "123,457",
        "2e-09",
    ]
    assert shown(1e9 + 0.25, beside=0.5) == "1,000,000,000.25"
    assert shown_p(1 / 1001, 0.05) == "0.0010"
    assert shown_p(0.049996, 0.05) == "0.049996"


@pytest.mark.parametrize(
    "formula",
    [
        "mean(qsec) ~ am",
        "mean(qsec) ~ am | test('less')",
        "median(qsec) ~ am",
        "prop(vs) ~ am",
        "F(qsec) ~ gear",
        "ratio(sd(qsec)) ~ am",
        "mean(qsec) ~ am | test(two_sided='double')",
        "mean(qsec) | test(null=17.5, method='shift')",
        "ratio(odds(carb > 3)) ~ gear == 5",
        "mean(0 * mpg) ~ am",
        "coef(qsec) ~ lm(mpg ~ qsec + hp)",
    ],
)
def test_filled_bars_are_exactly_the_counted_resamples(formula):
    result, (_, ax) = pf.run(formula, CARS, rng=1), plt.subplots()
    assert result.plot(ax, kind="histogram") is ax
    filled = [bar.get_height() for bar in ax.patches if bar.get_facecolor() == to_rgba(COUNTED)]
    assert sum(filled) == result.tidy().extreme[0]
    assert sum(bar.get_height() for bar in ax.patches) == result.tidy().resamples[0]
    spans = np.array(sorted((bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches))
    assert (spans[1:, 0] >= spans[:-1, 1] - 1e-9).all()
    assert shown_p(result.pvalue, 0.05) in ax.get_title("left")


def test_other_kinds_of_plot():
    few = pf.run("mean(qsec) ~ am | shuffle(60)", CARS, rng=1)
    assert len(few.plot().collections[0].get_offsets()) == 60
    boot = pf.run("mean(qsec)", CARS, rng=1)
    assert [line.get_xdata()[0] for line in boot.plot().lines] == [
        *boot.confidence_interval,
        boot.statistic,
    ]
    several = pf.run("mean(qsec, hp, wt) ~ am", CARS, rng=1)
    assert len(several.plot()) == 3
    assert several.plot(term="hp").get_title("left").startswith("hp")
    assert pf.run("mean(rank(qsec)) ~ am | shuffle(all)", CARS).plot().get_ylabel() == "Probability"
