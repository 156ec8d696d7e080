"""The messages for the likeliest mistakes, and for the limits.

After changing one on purpose: python -m tests.language.test_messages > tests/language/messages.txt
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf

PLANTS = pf.dataset("PlantGrowth").assign(
    height=np.arange(30) * 1.5,
    tray=np.arange(30) // 5,
    side=["left", "right"] * 15,
    typed=["4.1", "n.d.", *["5"] * 28],
    mixed=["Control", "control ", "Treated"] * 10,
)
MISTAKES = """
mean(wieght) ~ group
mean(Weight) ~ group
meen(weight) ~ group
mean(weight) ~ group | shufle(1000)
mean(weight ~ group | shuffle(1000)
mean(weight)) ~ group
mean(weight) ~ group shuffle(1000)
mean(weight) ~ group + shuffle(1000)
mean(weight) ~ group | shuffle
mean(weight) ~ group | tray
mean(weight) ~
weight ~ group
mean(group) ~ side
mean(typed) ~ side
mean(weight) ~ mixed
mean(weight) ~ height
mean(plant weight) ~ group
mean(weight) | shuffle(1000)
mean(weight) ~ group | flip(1000)
mean(weight) ~ group | shuffle(1000) | resample(1000)
mean(weight) ~ group | shuffle(1000, replace=True)
mean(weight) ~ group | shuffle(1000, within=tray)
mean(weight) ~ side | shuffle(1000, cluster=tray)
mean(weight) ~ side | test(alternative="bigger")
mean(weight) | confint(95)
mean(weight) | test()
mean(weight) | where(group = "ctrl")
mean(weight) | where(group == ctrl)
mean(weight) | where(group == "Ctrl")
mean(weight) | where(height > 3 and height < 9)
mean(weight) | where(group == \u201cctrl\u201d)
mean(log(height))
prop(side) ~ group
t(weight) ~ group
each(mean(weight)) ~ group | shuffle()
sd(weight) ~ side | shuffle() | confint()
t(height | side) ~ lm(weight ~ height + side + group)
t(hieght) ~ lm(weight ~ height)
t(group) ~ lm(weight ~ group + factor(tray))
coef(height) - coef(tray) ~ lm(weight ~ height + tray) | shuffle()
null <- do(1000) * diffmean(weight ~ shuffle(side))
do(1000) diffmean(weight ~ shuffle(side))
prop(~ side == left)
prop(~ weight > obs)
set.seed(1)
do(1000) * diffmean(weight ~ side)
do(1000) * diffmean(weight ~ shuffle(group))
mean(weight ~ side) | shuffle(1000)
median(weight) ~ group | shuffle(all)
mean(weight) | resample(1e9)
""".strip().splitlines()


def messages():
    for formula in MISTAKES:
        with pytest.raises(pf.FormulaError) as caught:
            pf.run(formula, PLANTS)
        yield str(caught.value)


def test_the_likeliest_mistakes():
    stored = Path(__file__).with_name("messages.txt").read_text(encoding="utf-8")
    assert list(messages()) == stored.strip().split("\n\n")


WIDE = pd.DataFrame(np.ones((5, 40))).add_prefix("v")
LONG = {"y": np.arange(3000.0), "id": np.arange(3000).astype(str), "g": np.arange(3000) % 2}
PAST_LIMITS = {
    "characters": ("mean(y" + " + y" * 20_000 + ")", LONG),
    "nested": ("mean(" + "(" * 5000 + "y" + ")" * 5000 + ")", LONG),
    "2,000 terms": ("F(.) ~ lm(v0 ~ .^9)", WIDE),
    "2,000 columns": ("F(.) ~ lm(y ~ id * factor(g))", LONG),
    "100,000,000": ("mean(y) | resample(1e12)", LONG),
    "arrangements": ("sd(y) ~ g | shuffle(all)", LONG),
    "groups": ("mean(y) ~ id", LONG),
    "a row for each case": ("cor(y) ~ x | counts(k)", {"y": [1, 2], "x": [1, 2], "k": [10**9] * 2}),
    "sequence": ("mean(resample(1:1e12))", None),
}


@pytest.mark.parametrize("words", PAST_LIMITS)
def test_limits(words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(*PAST_LIMITS[words])


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd()", "I(open('x', 'w'))", "np.log(y)", "y.mean()", "(lambda: 1)()"],
)
def test_python_is_never_run(text):
    for formula in (f"mean({text})", f"t(g) ~ lm(y ~ g + {text})"):
        with pytest.raises(pf.FormulaError):
            pf.run(formula, LONG)


if __name__ == "__main__":
    print(*messages(), sep="\n\n")
