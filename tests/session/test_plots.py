"""A script's plots, read back from their figures."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy import stats

import permformula as pf
from permformula.results.style import COUNTED

CARS = pf.dataset("mtcars")


def axes(line):
    session = pf.Session(rng=1)
    return session.run(f"picture <- {line}").figure().axes


def bars(ax):
    """The left, width, height and colour of each."""
    drawn = ax.collections[0]
    boxes = [path.get_extents() for path in drawn.get_paths()]
    colours = [to_hex(colour).upper() for colour in drawn.get_facecolor()]
    return (*np.array([(box.x0, box.width, box.height) for box in boxes]).T, np.array(colours))


def test_a_histogram_shades_its_own_cut_off():
    (ax,) = axes("""gf_histogram(~ mpg, fill = ~ (mpg >= 26), data = mtcars,
        binwidth = 5, boundary = 0) %>% gf_vline(xintercept = ~ 26)""")
    lefts, widths, heights, colours = bars(ax)
    assert (widths == 5).all()
    assert heights[colours == COUNTED].sum() == (CARS.mpg >= 26).sum()
    assert heights[lefts == 10].sum() == (CARS.mpg <= 15).sum()  # a bin holds its right end
    assert ax.collections[1].get_segments()[0][0, 0] == 26


@pytest.mark.parametrize(
    "line",
    [
        "histogram(~ mpg, groups = mpg > 26, data = mtcars)",
        "gf_dhistogram(~ mpg, fill = ~ abs(mpg - 20) > 6, data = mtcars)",
        "ggplot(mtcars, aes(mpg)) + geom_histogram(aes(y = after_stat(density)))",
    ],
)
def test_a_density_has_an_area_of_one(line):
    _, widths, heights, _ = bars(axes(line)[0])
    assert widths @ heights == pytest.approx(1)


def test_a_dot_for_each_value_in_each_panel():
    panels = axes("dotPlot(~ mpg | am, data = mtcars, width = 2)")
    assert [len(np.unique(ax.collections[0].get_offsets(), axis=0)) for ax in panels] == [19, 13]


def test_curves():
    x, y = axes("gf_dist('t', params = list(df = 3))")[0].lines[0].get_xydata().T
    assert y == pytest.approx(stats.t.pdf(x, 3))
    x, y = axes("gf_point(mpg ~ wt, data = mtcars) |> gf_lm()")[0].lines[0].get_xydata().T
    assert y == pytest.approx(np.polyval(np.polyfit(CARS.wt, CARS.mpg, 1), x))


def test_a_prediction_band():
    (ax,) = axes("gf_point(dist ~ speed, data = cars) %>% gf_lm(interval = 'prediction')")
    heights = ax.collections[1].get_paths()[0].vertices[:, 1]
    ends = pf.run("range(predict(lm(dist ~ speed, data = cars), interval = 'prediction'))")
    assert [heights.min(), heights.max()] == pytest.approx(ends.tolist())


@pytest.mark.parametrize(
    "line",
    [
        "bwplot(feed ~ weight, data = chickwts)",
        "gf_props(~ factor(cyl), fill = ~ factor(am), data = mtcars) %>% gf_facet_grid(vs ~ .)",
        "xqqmath(~ mpg, data = mtcars, dist = qunif)",
        "freqpolygon(~ mpg, groups = am, data = mtcars)",
        "densityplot(~ mpg, data = mtcars); plotDist('norm', mean = 20, sd = 6, add = TRUE)",
        "plot(dist ~ speed, data = cars); abline(lm(dist ~ speed, data = cars)); title('$x^$')",
        "barplot(table(mtcars$am, mtcars$gear), beside = TRUE)",
        "mosaicplot(cyl ~ am, data = mtcars)",
        "xpbinom(3, 10, 0.5)",
        "barchart(table(mtcars$am, mtcars$gear))",
        "gf_dist('norm', fill = ~ abs(x) > 2, geom = 'area')",
        "plotModel(lm(mpg ~ wt + factor(am), data = mtcars))",
        "gf_ecdf(~ mpg, data = mtcars)",
        "statTally(c(30, 20, 10), rmultinom(50, 60, c(1, 1, 1)), max)",
        "plot(do(50) * cor(dist ~ shuffle(speed), data = cars))",
    ],
)
def test_each_line_draws_one_picture(line):
    plt.close("all")
    pf.Session(rng=1).run(line)
    assert len(plt.get_fignums()) == 1
    plt.gcf().canvas.draw()
    ax = plt.gcf().axes[0]
    assert ax.collections or ax.lines or ax.patches
    plt.close("all")
