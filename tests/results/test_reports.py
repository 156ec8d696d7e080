"""The sentence for a paper, and the estimation plot."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import permformula as pf

TEETH, CARS = pf.dataset("ToothGrowth"), pf.dataset("mtcars")


@pytest.fixture(autouse=True)
def _no_open_figures():
    yield
    plt.close("all")


def test_a_whole_sentence():
    data = {"y": [1, 2, 3, 7, 8, 9], "g": list("aaabbb")}
    assert pf.run("mean(y) ~ g", data).report() == (
        "The mean of y, b minus a, was 6 (p = 0.1; two-sided exact permutation test; all 20 "
        "arrangements), from 6 rows (a: 3, b: 3)."
    )


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("cohens_d(mpg) ~ am | resample(999) | confint(0.9)", ["Cohen's d", "90% CI", "999 res"]),
        ('mean(mpg) ~ am | shuffle(99) | test(alternative="less")', ["lower-tailed"]),
        ("mean(mpg) ~ am | shuffle(99, within=cyl) | where(hp > 60)", ["each cyl", "hp > 60"]),
        ("t(mpg) ~ am | shuffle(99) | confint()", ["effect estimated", "7.24", "inverting"]),
        ("mean(mpg) | resample(999) | test(null=25)", ["the mean of mpg is 25"]),
        ("prop(am) | simulate(all, p=0.3)", ["exact", "is 0.3"]),
        ("mean(mpg) | jackknife()", ["left out in turn"]),
        ("pairwise(mean(mpg)) ~ cyl | shuffle(99)", ["for 8 - 6", "adjusted p", "Holm"]),
        ("mean(.) ~ am | shuffle(99)", ["over 10 results", "maxT"]),
        ('t(mpg, drat, gear) ~ am | shuffle(99) | adjust("cluster")', ["mpg to gear (p = 0.01)"]),
        ('t(wt) ~ lm(mpg ~ wt + hp) | shuffle(99, method="freedman_lane")', ["without wt"]),
        ("do(99) * mean(~ mpg, data = sample(D, 10))", ["sampling distribution", "middle 95%"]),
        ("mean(mpg) ~ am | shuffle(99) | power(effect=50, n=20, runs=9)", ["100% at an effect"]),
    ],
)
def test_a_report_says_what_was_done(formula, words):
    text = pf.run(formula, CARS, rng=1).report()
    assert [word for word in words if word not in text] == []
    assert text[0].isupper() and text.endswith(".") and ". " not in text


def test_the_estimation_plot_shows_every_case_and_the_interval():
    data = TEETH.assign(k=np.arange(60) % 3)
    result = pf.run("cohens_d(len) ~ supp | resample(999) | counts(k)", data, rng=1)
    cases, effect = result.plot(kind="estimation")
    for points, line, (_, own) in zip(
        cases.collections, cases.lines, data.groupby("supp"), strict=True
    ):
        values = own.len.repeat(own.k)
        assert points.get_offsets()[:, 1].tolist() == sorted(values)
        assert line.get_ydata()[0] == pytest.approx(values.mean())
    assert tuple(effect.collections[-1].get_segments()[0][:, 1]) == result.confidence_interval


def test_several_effects_share_their_groups():
    result = pf.run("pairwise(hedges_g(len), ref=0.5) ~ dose | resample(199)", TEETH, rng=1)
    cases, effects = result.plot(plt.subplots()[1], kind="estimation")
    assert len(cases.collections) == 3
    assert [label.get_text() for label in effects.get_xticklabels()] == ["1 - 0.5", "2 - 0.5"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("cohens_d(mpg) ~ am | shuffle(99)", "resample"),
        ("cor(mpg) ~ wt | resample(99)", "one column of numbers"),
        ("coef(wt) ~ lm(mpg ~ wt) | resample(99)", "one column of numbers"),
        ("mean(mpg, wt) ~ am | resample(99)", "term='mpg'"),
    ],
)
def test_results_with_no_estimation_plot(formula, words):
    with pytest.raises(ValueError, match=words):
        pf.run(formula, CARS, rng=1).plot(kind="estimation")
