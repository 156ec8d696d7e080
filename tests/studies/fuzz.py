"""Generated and mutated formulas against odd tables. Only a result or a FormulaError may come out.

python -m tests.studies.fuzz [COUNT] [SEED]
"""

# ruff: noqa: E501
import random
import re
import sys
import traceback
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import permformula as pf

RNG = np.random.default_rng(0)
USUAL = pd.DataFrame({
    "y": RNG.normal(5, 2, 12).round(1), "x": RNG.normal(size=12), "g": list("ab") * 6, "h": list("pqr") * 4,
    "id": np.arange(12) // 2, "won": [True, False, False, True] * 3, "k": RNG.integers(0, 4, 12),
})  # fmt: skip
TABLES = [
    *[USUAL] * 8, USUAL[:0], USUAL[:1], USUAL[:3], None, USUAL.mask(RNG.random(USUAL.shape) < 0.2),
    USUAL.assign(y=np.nan, g=None), USUAL.assign(y=[np.inf, -np.inf, *range(10)], x=1e300),
    USUAL.assign(y=pd.date_range("2020-01-01", periods=12), g=pd.to_timedelta([1, 2] * 6, "D")),
    USUAL.set_axis(["y", "y", "g", "g", "id", 0, ""], axis=1), USUAL.assign(y=1.0, x=0, h="p", won=True),
    USUAL.assign(y=USUAL.y * 1e-300, x=[[1]] * 12, h=1j), USUAL.convert_dtypes().astype({"g": "category"}),
    USUAL.assign(k=USUAL.k * 10**9, y=USUAL.k),
]  # fmt: skip
ENV = {"f": np.ptp, "two": lambda a, b: a @ b, "bad": lambda v: "text", "mu": 2, "v": [1, 2, 3]}

RULES = {
    "FORMULA": ["SHORT", "SHORT", "MODELLED", "COURSE"],
    "SHORT": ["STAT ~ GROUPS STEPS", "STAT STEPS", "cor(NUM, method=METHOD) ~ NUM STEPS", "slope(NUM) ~ NUM STEPS", "prop(N, n=N) STEPS", "chisq(c(N, N, N)) STEPS"],
    "STAT": ["SUMMARY"] * 5 + ["WRAP(STAT)", "STAT OP STAT", "STAT OP N", "c(STAT, STAT)"],
    "SUMMARY": ["NAME(NUM)"] * 5 + ["NAME(NUM, NUM)", "NAME(.)", "mean(NUM, trim=P)", "quantile(NUM, P)", "prop(COND)", "odds(won)", "prop(LABEL, success=WORD)", "chisq(LABEL)", "two(NUM, NUM)"],
    "NAME": ["mean"] * 4 + ["median", "sd", "var", "IQR", "sum", "min", "max", "t", "F", "ks", "f", "bad", "length", "MAD"],
    "WRAP": ["diff", "ratio", "each", "pairwise", "abs", "mean", "max", "sd", "log", "sqrt", "exp", "range", "-"],
    "NUM": ["y"] * 6 + ["x", "x", "k", "ANY", "FUN(NUM)", "NUM OP NUM", "ifelse(COND, NUM, ANY)", "poly(NUM, N)", "round(NUM, N)"],
    "FUN": ["log", "exp", "sqrt", "abs", "sign", "rank", "scale", "I", "as.numeric", "factor", "is.na", "mean", "f", "shuffle"],
    "LABEL": ["g"] * 4 + ["h", "h", "id", "won", "ANY", "factor(ANY)", "cut(NUM, N)", "interaction(LABEL, LABEL)", "relevel(LABEL, WORD)", "(COND)"],
    "COND": ["NUM > N", "LABEL == WORD", "!COND", "(COND | COND)", "ANY %in% c(ANY, ANY)", "won", "ANY < ANY"],
    "ANY": ["y", "x", "g", "h", "id", "won", "k", ".", "mu", "v", "NA", "TRUE", "Inf", "N", "WORD", "D$y", "N:N", "rep(v,N)", "nrow(D)"],
    "GROUPS": ["LABEL"] * 5 + ["LABEL + LABEL"],
    "STEPS": ["", "| SCHEME", "| SCHEME", "| SCHEME | STEP", "| SCHEME | STEP | STEP"],
    "SCHEME": ["shuffle(COUNT OPTION)"] * 3 + ["resample(COUNT OPTION)"] * 2 + ["flip(COUNT OPTION)", "simulate(COUNT, p=P)", "simulate(COUNT)", "jackknife()"],
    "COUNT": ["20"] * 6 + ["1", "all", "N"],
    "OPTION": [""] * 5 + [", within=LABEL", ", cluster=LABEL", ", replace=TRUE", ", block=N", ", method=MOVE", ", cluster=id, within=won"],
    "STEP": ["test(SIDE)", "test(null=N)", "test(two_sided='double', plus_one=FALSE)", "confint(P)", "confint(method=CI)", "adjust(ADJUST)", "where(COND)", "by(LABEL)", "counts(k)"],
    "MODELLED": ["MEASURE ~ MODEL STEPS"],
    "MEASURE": ["ON(TERM)"] * 5 + ["t(x | TERMS)", "ON(., robust=TRUE)", "anova(., type=N)", "predict(x=ANY)", "predict(x=1, g=WORD)", "MEASURE OP MEASURE", "WRAP(MEASURE)"],
    "ON": ["t", "coef", "F", "anova", "rsquared", "deviance"],
    "TERM": [".", ".", "x", "x", "g", "h", "x:g", "Intercept"],
    "MODEL": ["lm(NUM ~ TERMS)"] * 3 + ["lm(cbind(y, k) ~ TERMS)", "lm(. ~ TERMS)", "lm(y ~ TERMS, weights=NUM)", "glm(LABEL ~ TERMS, family=binomial)", "glm(k ~ TERMS, poisson)"],
    "TERMS": ["x", "x + g", "x + LABEL", "NUM", "TERMS JOIN TERMS", "(TERMS)^N", ".", "0 + TERMS", "1", "TERMS + offset(NUM)"],
    "JOIN": ["+", "+", "-", "*", ":", "/", "%in%"],
    "COURSE": ["LINE", "do(COUNT) * LINE", "do(20) * LINE", "do(20) * LINE | STEP"],
    "LINE": ["CALL"] * 5 + ["WRAP(CALL)", "(CALL OP CALL)", "CALL[N]", "MAD(CALL)"],
    "CALL": ["TEMPLATE(SLOTS DATA)"] * 6 + ["NAME(DRAW(ANY))", "rflip(N, P)", "nflip(N)", "OFFIT(FIT)", "FIT", "OFTABLE(tally(SLOTS DATA))", "DRAW(ANY, N)", "confint(ANY)"],
    "TEMPLATE": ["mean", "sd", "median", "favstats", "tally", "prop", "prop1", "perc", "count", "diffmean", "diffprop", "cor", "chisq", "cdata", "qdata", "quantile", "range", "f"],
    "SLOTS": ["SLOT ~ SLOT", "y ~ shuffle(LABEL)", "~ SLOT", "~ SLOT | LABEL", "~ SLOT + SLOT", "SLOT ~ LABEL | LABEL"],
    "SLOT": ["NUM", "LABEL", "DRAW(NUM)", "DRAW(LABEL, groups=LABEL)", "DRAW(NUM) OP NUM"],
    "DRAW": ["shuffle", "resample", "sample"],
    "DATA": ["", "", ", data=D", ", data=DRAW(D)", ", data=DRAW(D, N)", ", data=resample(D, groups=LABEL)", ", data=swap(D, c('x', 'y'))", ", data=filter(D, COND)"],
    "FIT": ["lm(SLOT ~ TERMS DATA)", "lm(y ~ shuffle(x) JOIN SLOT)", "glm(won ~ SLOT, family=binomial DATA)"],
    "OFFIT": ["coef", "rsquared", "anova", "relm", "summary"],
    "OFTABLE": ["chisq", "relrisk", "oddsRatio"],
    "OP": ["+", "-", "*", "/", "^", "%%"],
    "N": ["0", "1", "2", "2", "3", "3", "5", "-1", "0.5", "1e308"],
    "P": ["0", "0.1", "0.5", "0.9", "0.9", "1", "2", "c(0.2,0.8)"],
    "WORD": ["'a'", "'p'", "'A'", "''"],
    "METHOD": ["'pearson'", "'spearman'", "'kendall'"],
    "MOVE": ["smith", "freedman_lane", "ter_braak", "manly", "draper_stoneman", "residuals", "wild"],
    "SIDE": ["greater", "less"],
    "CI": ["basic", "se", "bca", "studentized"],
    "ADJUST": ["maxT", "minP", "holm", "fdr"],
}  # fmt: skip
SYMBOL = re.compile(rf"\b({'|'.join(RULES)})\b")
TOKEN = re.compile(r"[\w.]+|\S")
STRAYS = [*"()~|,=$`'\"{};:[]#\\.é\n", "<-", "%>%", "all", "NA", "y", "mean", "do", "data"]


def generated(rng, symbol="FORMULA", depth=0):
    choices = RULES[symbol] if depth < 7 else RULES[symbol][:1]
    return SYMBOL.sub(lambda found: generated(rng, found[0], depth + 1), rng.choice(choices))


def mutated(rng, formula):
    start, end = rng.choice([found.span() for found in TOKEN.finditer(formula)])
    other = rng.choice([rng.choice(STRAYS), rng.choice(TOKEN.findall(formula)), ""])
    return formula[:start] + other + formula[rng.choice([start, end, end]) :]


def attempt(formula, table):
    try:
        result = pf.run(formula, table, rng=1, env=ENV)
        if isinstance(result, pf.Result):
            assert str(result) and result._repr_html_() and str(pf.compile(formula, table, env=ENV))
            tidy = result.tidy()
            assert "pvalue" not in tidy or not ((tidy.pvalue < 0) | (tidy.pvalue > 1)).any()
            assert len(result.replicates) and result.sample(0) is not None
    except pf.FormulaError as error:
        assert str(error)
        return "refused"
    return "ran"


def fuzz(count, seed):
    """How many ran and were refused, and an example of each kind of crash."""
    rng, outcomes, crashes = random.Random(seed), Counter(), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        for _ in range(count):
            formula, table = generated(rng), rng.randrange(len(TABLES))
            formula = mutated(rng, formula) if rng.random() < 0.25 else formula
            try:
                outcomes[attempt(formula, TABLES[table])] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                place = next(
                    f for f in frames[::-1] if "permformula" in f.filename or f is frames[0]
                )
                outcomes["crashed"] += 1
                crashes[f"{place.filename}:{place.lineno}"] = (
                    f"{formula!r} on table {table}: {error!r}"
                )
    return outcomes, crashes


if __name__ == "__main__":
    totals, found = fuzz(*map(int, [*sys.argv[1:], *("200000", "0")[len(sys.argv) - 1 :]]))
    print(dict(totals), *(f"{place}\n    {example}" for place, example in found.items()), sep="\n")
    sys.exit(bool(found))
