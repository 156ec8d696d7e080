"""The plots and displays that a class looks at."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgba
from scipy import stats

import permformula as pf
from permformula.results.style import COUNTED

CARS = pf.dataset("mtcars")


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def shaded(ax):
    return sum(bar.get_height() for bar in ax.patches if bar.get_facecolor() == to_rgba(COUNTED))


def test_a_cut_off_and_a_bin_width():
    null = pf.run("do(1000) * rflip(40)", rng=1)
    heads = null["heads"]
    assert shaded(null.plot(kind="histogram", cutoff=0.6)) == (heads >= 24).sum()
    assert shaded(null.plot(kind="histogram", cutoff=0.4)) == (heads <= 16).sum()
    ax = null.plot(cutoff=(0.35, 0.65), binwidth=0.05)
    assert shaded(ax) == (abs(heads - 20) >= 6).sum()
    assert ax.get_title("left").startswith(f"{shaded(ax):.0f} of 1,000 are at most 0.35")
    assert np.median([bar.get_width() for bar in ax.patches]) == pytest.approx(0.05)
    with pytest.raises(ValueError, match="binwidth"):
        null.plot(binwidth=1e-9)


@pytest.mark.parametrize(
    ("formula", "law"),
    [
        ("F(mpg) ~ factor(cyl)", stats.f(2, 29)),
        ("chisq(gear) ~ cyl", stats.chi2(4)),
        ("t(qsec, var.equal=TRUE) ~ am", stats.t(30)),
        ("t(hp) ~ lm(mpg ~ wt + hp)", stats.t(29)),
        ("mean(qsec) ~ am", None),
    ],
)
def test_the_curve_has_the_area_of_the_bars(formula, law):
    result = pf.run(f"{formula} | shuffle(2000)", CARS, rng=1)
    ax = result.plot(kind="histogram", curve=True)
    (x, y), width = ax.lines[0].get_data(), np.median([bar.get_width() for bar in ax.patches])
    law = law or stats.norm(result.null_distribution.mean(), result.null_distribution.std())
    assert y == pytest.approx(2000 * width * law.pdf(x))


def test_many_dots_stay_visible():
    dots = pf.run("do(1000) * rflip(16)", rng=1).plot(kind="dots").collections[0]
    assert len(np.unique(dots.get_offsets(), axis=0)) == 1000
    assert dots.get_sizes()[0] >= 9


@pytest.mark.parametrize("size", range(150, 450, 50))
def test_no_bar_is_a_sliver(size):
    result = pf.run(f'prop(100, n={size}) | resample(5000) | confint(method="percentile")', rng=1)
    widths = [bar.get_width() for bar in result.plot().patches]
    assert min(widths) > 0.7 * max(widths)


def test_resamples_are_marked_with_their_means_or_line():
    result = pf.run("mean(mpg) ~ am | shuffle(50)", CARS, rng=1)
    marks = result.plot_resamples(1).axes[1].collections[1:]
    means = result.sample(0).groupby("am").mpg.mean()
    assert [mark.get_segments()[0][0, 1] for mark in marks] == pytest.approx(means.tolist())
    x, y = pf.run("cor(mpg) ~ wt", CARS).plot_resamples(1).axes[0].lines[0].get_data()
    assert np.diff(y) / np.diff(x) == pytest.approx(np.polyfit(CARS.wt, CARS.mpg, 1)[0])


def test_an_animation_needs_nothing_from_outside():
    page = pf.run("mean(mpg) ~ am | shuffle(3)", CARS, rng=1).animate()._repr_html_()
    assert page.count("data:image/png") == 4  # the data, and each shuffle
    assert "http" not in page.replace("http://www.w3.org", "")
    assert not plt.get_fignums()


def test_a_few_rounds_show_as_a_table():
    few = pf.run("do(3) * diffmean(mpg ~ shuffle(am))", CARS, rng=1)
    assert str(few) == few.replicates.to_string()
    assert few.head(2)["diffmean"].tolist() == few["diffmean"][:2].tolist()
    assert 0 < few.pvalue <= 1
