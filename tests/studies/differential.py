"""Valid formulas that combine features, held to the two rules of what a formula means.

    python -m tests.studies.differential [HOW MANY MUST RUN] [SEED]

- Each replicate is the statistic of its `sample(i)`, worked out afresh with nothing drawn.
- `counts` gives what the expanded table gives.
- Each level of `by` gives what `where` gives.
- A plan gives the same after it is pickled.
- An interval is refused, or its limits are in order; the default one agrees with its test.

To add a statistic or a scheme, add its text to a list below, or write a function that makes a `Case`.
"""

# ruff: noqa: E501
import pickle
import random
import re
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import permformula as pf
from permformula.compiled import scope_of
from permformula.language.formula import read
from permformula.language.parser import parse
from permformula.plan.planner import plan


def lag(values):
    return np.roll(values, 1)


def centred(values):
    return values - np.nanmean(values)


def spread(values):
    return np.max(values) - np.min(values)


def both(a, b):
    return np.sum(a * b)


def table(seed, rows, gaps):
    rng, at = np.random.default_rng(seed), np.arange(rows)
    school = at % 12
    data = pd.DataFrame({
        "y": rng.gamma(4, size=rows).round(seed % 3) + 1, "x": rng.normal(size=rows), "z": rng.normal(2, size=rows).round(1),
        "g": np.array(["b", "a"])[school % 2], "h": pd.Categorical.from_codes(school % 3, ["r", "p", "q"]),
        "school": school, "district": school // 6, "dose": school % 5 * 0.5, "block": rng.integers(0, 3, rows),
        "site": rng.permutation(np.array(["east", "west"])[at % 2]), "won": rng.random(rows) < 0.5,
        "kind": rng.choice(["u", "v", "w"], rows), "visits": rng.poisson(3, rows), "w": rng.integers(1, 5, rows) / 2,
        "k": rng.integers(0, 4, rows), "time": at // 12,
    })  # fmt: skip
    for name in ("y", "x", "z", "g", "kind", "block")[:gaps]:
        data[name] = data[name].mask(rng.random(rows) < 0.08)
    return data.sample(frac=1, random_state=seed).reset_index(drop=True)


TABLES = [
    table(seed, rows, gaps)
    for seed, (rows, gaps) in enumerate([(48, 0), (60, 0), (41, 0), (72, 2), (53, 6), (60, 6)])
]

# In a template, each word in capitals is a variable, taken from the list of that name.
VARIABLES = {
    "NUM": ["y"] * 6 + ["z", "log(y)", "y - z", "rank(y)", "scale(y)", "y / max(y)", "y - mean(z)", "y - fixed(mean(y))", "lag(y)", "centred(y)", "root(y)", "y * outside", "sqrt(rank(y))", "rank(y, within = block)", "y - median(y, within = school)", "ifelse(z > median(z), y, NA)", "y / length(y)", "scale(y) * (school > 5)"],
    "OTHER": ["x"] * 4 + ["dose", "scale(x)", "rank(x)", "abs(x)", "lag(x)", "outside"],
    "YES": ["won"] * 3 + ["y > 4", "y > median(y)", 'kind == "u"', "y > z + 2"],
    "LABEL": ["kind"] * 3 + ["won", "y > mean(y)"],
    "TWO": ["g"] * 5 + ["x > 0", "x > median(x)", "cut(x, 2)"],
    "MANY": ["h"] * 3 + ["g + district"],
    "Y": ["y"] * 5 + ["log(y)", "scale(y)", "rank(y)", "lag(y)", "I(y - mean(y))"],
    "X": ["x"] * 5 + ["dose", "scale(x)", "rank(x)", "centred(x)", "outside"],
    "Z": ["z", "z", "h", "kind", "scale(z)", "cut(z, 2)", "factor(school)", "I(z > median(z))"],
}  # fmt: skip
SUMMARIES = ["mean(NUM)"] * 3 + [
    "median(NUM)", "sd(NUM)", "var(NUM)", "IQR(NUM)", "sum(NUM)", "max(NUM)", "quantile(NUM, 0.3)", "mean(NUM, trim=0.2)",
    "prop(YES)", "count(YES)", "odds(YES)", "spread(NUM)", "both(NUM, OTHER)", "sd(NUM) / mean(y)", "sum(NUM) / length(y)",
    "mean(NUM, weights=w)", "sum(NUM, OTHER, weights=w)", "prop(YES, weights=w)", "quantile(NUM, 0.3, weights=w)",
    "mean(NUM, OTHER)", "median(NUM, OTHER)", "auc(YES, NUM)", "auc(won, NUM, OTHER)", "kappa(YES, visits > 2)", "cohens_d(NUM)", "t(NUM)",
]  # fmt: skip
COMPARISONS = [
    "t(NUM) ~ TWO", "t(NUM, OTHER, var.equal=TRUE) ~ TWO", "ks(NUM) ~ TWO", "ratio(mean(NUM)) ~ TWO", "F(NUM) ~ MANY", "F(NUM, var.equal=FALSE) ~ MANY",
    "chisq(LABEL) ~ MANY", "pairwise(mean(NUM)) ~ h", "max(abs(pairwise(t(NUM)))) ~ h", "cor(NUM) ~ OTHER", "slope(NUM) ~ OTHER",
    "hedges_g(NUM) ~ TWO", "cliffs_delta(NUM) ~ TWO", "levene(NUM) ~ MANY", "levene(NUM, OTHER) ~ TWO", "logrank(NUM, YES) ~ TWO", "logrank(NUM, YES) ~ MANY",
    "auc(YES, NUM)", "kappa(YES, visits > 2)",
    'cor(NUM, method="spearman") ~ OTHER', 'cor(NUM, method="kendall") ~ OTHER',
]  # fmt: skip
MEASURES = ["t(X)"] * 3 + ["t(X, robust=TRUE)", "F(X)", "F(Z)", "anova(.)", "anova(., type=1)"]
ESTIMATES = ["coef(X)", "rsquared(.)", "2 * coef(X)", "coef(.)"]
MODELS = ["lm(Y ~ X + Z)"] * 4 + [
    "lm(Y ~ X + Z, weights=w)",
    "lm(Y ~ X + Z | school)",
    "lm(Y ~ X + Z | block + school, weights=w)",
    "lm(Y ~ X + Z + offset(w))",
    "lm(cbind(y, visits) ~ X + Z)",
    "lm(Y ~ X + Z, subset = visits > 0)",
]
GLMS = [
    "glm(visits ~ X + z | school + block, family=poisson)",
    "glm(won ~ X | h, family=binomial)",
    "glm(won ~ X + z, family=binomial)",
    "glm(visits ~ X + Z + offset(log(w)), family=poisson)",
]
SEVERAL_MODELS = [
    "coef(lm(z ~ X))[2] * coef(lm(Y ~ z + X))[2]",
    "coef(lm(Y ~ X))[2] / mean(NUM)",
    "rsquared(lm(Y ~ X + z)) - rsquared(lm(Y ~ X))",
]
WEIGHABLE = [
    "mean(NUM{})", "mean(NUM{}) ~ TWO", "sum(NUM{}) ~ MANY", "prop(YES{}) ~ TWO", "coef(.) ~ lm(Y ~ X + Z{})",
    "coef(X) ~ lm(Y ~ X + Z | school{})", "rsquared(.) ~ lm(Y ~ X + Z{})", "coef(X) ~ glm(visits ~ X + z, family=poisson{})",
]  # fmt: skip
SHUFFLES = ["shuffle(6)"] * 3 + [
    "shuffle(6, replace=TRUE)",
    "shuffle(6, within=block)",
    "shuffle(6, cluster=school)",
    "shuffle(6, cluster=school, within=district)",
    "shuffle(6, replace=TRUE, cluster=school)",
]
BOOTSTRAPS = ["resample(6)"] * 3 + [
    "resample(6, within=block)",
    "resample(6, cluster=school)",
    "resample(6, block=3)",
    "resample(6, cluster=school, within=district)",
    "jackknife()",
    "jackknife(cluster=school)",
]
FLIPS = ["flip(6)", "flip(6, cluster=school)"]
MOVES = [
    f'shuffle(6, method="{m}"{more})'
    for m in ("smith", "freedman_lane", "manly", "draper_stoneman")
    for more in ("", ", within=block", ", replace=TRUE")
]
RESIDUALS = [
    f'resample(6, method="residuals"{more})'
    for more in ("", "", ", block=3", ", within=block", ", cluster=school")
] + ['resample(6, method="wild")'] * 2
LINES = [
    "mean(~ NUM, DATA)", "sd(NUM ~ TWO, DATA)", "diffmean(NUM ~ TWO, DATA)", "diff(median(NUM ~ TWO, DATA))", "diffprop(YES ~ TWO, DATA)",
    "cor(NUM ~ OTHER, DATA)", "chisq(LABEL ~ h, DATA)", "rsquared(lm(Y ~ X + Z, DATA))", "coef(lm(Y ~ X + Z, weights = w, DATA))[2]",
    "coef(lm(Y ~ X + offset(w), DATA))[2]", "coef(glm(won ~ X, family = binomial, DATA))[2]",
]  # fmt: skip
DRAWN_TABLES = [
    "resample(D)",
    "resample(D)",
    "sample(D, 30)",
    "resample(D, groups = block)",
    "swap(D, c('y', 'z'))",
]
INTERVALS = ["confint()"] * 8 + [f'confint(method="{m}")' for m in ("bca", "studentized", "basic", "se")]  # fmt: skip
CONDITIONS = ["visits > 1", "z > 1", "x < median(x) + 1", 'kind != "u"']  # fmt: skip
WORD = re.compile(rf"\b({'|'.join(VARIABLES)})\b")


@dataclass
class Case:
    template: str
    scheme: str = ""  # a step; with none, it is a course line
    drawn: dict = field(default_factory=dict)  # in a course line, how a word is wrapped
    steps: tuple = ()
    words: dict = field(default_factory=dict)
    interval: str = ""  # another one to try
    on_sample: str = ""  # the template for a resample, where that has a column of weights

    def formula(self, interval=None):
        body = WORD.sub(
            lambda m: self.drawn.get(m[0], "{}").format(self.words[m[0]]), self.template
        )
        body = body.replace("DATA", f"data = {self.drawn.get('DATA', 'D')}")
        # Every statistic has these intervals; the default ones are refused for some.
        named = {"resample": 'confint(method="percentile")', "jackknife": 'confint(method="se")'}
        steps = [self.scheme, interval or named.get(self.scheme.split("(")[0], ""), *self.steps]
        return " | ".join(filter(None, [body if self.scheme else f"do(6) * {body}", *steps]))

    def on(self, sample):
        """Its statistic, reading any column that the sample has in place of a variable."""

        def variable(found):
            text = self.words[found[0]]
            return f"`{label}`" if (label := parse(text).label) in sample else text

        return WORD.sub(variable, self.on_sample or self.template).replace("DATA", "data = D")


def on_groups(rng):
    template = rng.choice(
        [
            f"{rng.choice(SUMMARIES[:-1])} ~ {rng.choice(['TWO', 'TWO', 'MANY'])}",
            rng.choice(COMPARISONS),
        ]
    )
    return Case(template, rng.choice(SHUFFLES + BOOTSTRAPS))


def on_one_sample(rng):
    return Case(rng.choice([*SUMMARIES, "each(mean(NUM)) ~ MANY"]), rng.choice(BOOTSTRAPS + FLIPS))


def on_pairs(rng):
    template = rng.choice(
        [
            "median(y) - median(z)",
            "mean(NUM) / mean(z)",
            "t(NUM)",
            "prop(YES)",
            "both(y, z)",
            "auc(YES, y) - auc(YES, z)",
            "kappa(won, y > 4) - kappa(won, z > 4)",
        ]
    )
    return Case(
        template,
        rng.choice(["swap(y, z, n=6)", "swap(y, z, x, n=6)", "swap(y, z, n=6, cluster=school)"]),
    )


def on_a_model(rng):
    if rng.random() < 0.15:
        return Case(
            f"{rng.choice(['deviance(X)', 't(X)'])} ~ {rng.choice(GLMS)}",
            rng.choice(BOOTSTRAPS + MOVES[:3] + MOVES[6:]),
        )
    if rng.random() < 0.1:
        return Case(rng.choice(SEVERAL_MODELS), rng.choice(BOOTSTRAPS))
    if rng.random() < 0.3:
        return Case(
            f"{rng.choice(ESTIMATES)} ~ {rng.choice(MODELS)}", rng.choice(BOOTSTRAPS + RESIDUALS)
        )
    measure, scheme = rng.choice(MEASURES), rng.choice(MOVES + FLIPS + BOOTSTRAPS + RESIDUALS)
    if re.search("smith|draper", scheme):  # a moved term is numbers, tested beside all the others
        measure = measure.replace(", type=1", "").replace("Z", "X")
    return Case(f"{measure} ~ {rng.choice(MODELS)}", scheme)


def on_an_experiment(rng):
    """Each school has a row at each time, but for the tables with gaps or odd lengths."""
    model, robust = rng.choice(MODELS), rng.choice(["", ", robust=TRUE", ', robust="CR1"'])
    if rng.random() < 0.3:
        error = rng.choice(
            ["school", "school / factor(time)", "district / school", "school / time"]
        )
        terms = rng.choice(["g * factor(time)", "X + time + h"])
        return Case(f"anova(.) ~ aov(Y ~ {terms} + Error({error}))", "shuffle(6)")
    schemes = [
        "shuffle(6, cluster=school, along=time)",
        'flip(6, cluster=school, weights="webb")',
        'resample(6, cluster=school, method="wild", weights="webb")',
        "resample(6, cluster=school)",
        "flip(6, cluster=school)",
    ]
    return Case(f"{rng.choice('tF')}(X{robust}) ~ {model}", rng.choice(schemes))


def on_distances(rng):
    distances = rng.choice(["dist(NUM, w)", 'dist(NUM, w, "manhattan")', "dist(NUM)"])
    if rng.random() < 0.4:
        method = rng.choice(["pearson", "spearman"])
        template = f'cor({distances}, method="{method}") ~ dist(dose, visits)'
        return Case(template, rng.choice(["shuffle(6)", "shuffle(6, within=block)"]))
    measure, method = rng.choice(["F(X)", "anova(.)"]), rng.choice(["smith", "manly"])
    return Case(f"{measure} ~ lm({distances} ~ X + h + visits)", f'shuffle(6, method="{method}")')


def on_several(rng):
    """With steps that change which resamples are drawn, or what is made of them."""
    template = rng.choice(["t(NUM, OTHER, w) ~ TWO", "t(X) ~ lm(cbind(y, visits, w) ~ X + Z)"])
    steps = ['shuffle(6) | adjust("cluster")', 'shuffle(6) | adjust("tfce")']
    return Case(template, rng.choice([*steps, 'shuffle(6, until="sure")']))


def with_random_weights(rng):
    template = rng.choice(WEIGHABLE)
    design = rng.choice(["", "", ", cluster=school", ", within=block"])
    scheme = f'resample(6, method="bayesian"{design})'
    return Case(template.format(""), scheme, on_sample=template.format(", weights=.weight"))


def course_line(rng):
    template = rng.choice(LINES)
    if rng.random() < 0.5:
        return Case(template, drawn={"DATA": rng.choice(DRAWN_TABLES)})
    words = sorted(set(WORD.findall(template)))
    wrapper = rng.choice(
        ["shuffle({})", "shuffle({})", "shuffle({}, groups = block)", "resample({})"]
    )
    return Case(
        template, drawn=dict.fromkeys(rng.sample(words, rng.choice([1, 1, len(words)])), wrapper)
    )


KINDS = [on_groups, on_groups, on_one_sample, on_pairs, on_a_model, on_a_model, course_line]
KINDS = [*KINDS * 3, on_distances, on_several, with_random_weights, *[on_an_experiment] * 2]


def generated(rng):
    """A case, its table and its `env`."""
    case, data = rng.choice(KINDS)(rng), rng.choice(TABLES)
    steps = {f"where({rng.choice(CONDITIONS)})": 0.25, "by(site)": 0.2, "counts(k)": 0.2}
    interval = rng.choice(INTERVALS) if case.scheme.startswith("resample") else "confint()"
    case = replace(
        case,
        words={word: rng.choice(choices) for word, choices in VARIABLES.items()},
        steps=tuple(step for step, chance in steps.items() if rng.random() < chance),
        interval=interval if rng.random() < 0.3 else "",
    )
    return case, data, {"outside": np.cos(np.arange(len(data))) + 2}


FUNCTIONS = {"lag": lag, "centred": centred, "spread": spread, "both": both, "root": np.sqrt}


def close(found, wanted):
    found, wanted = np.asarray(found, float), np.asarray(wanted, float)
    is_huge = (np.abs(found) > 1e6) & (np.abs(wanted) > 1e6)  # a division by mere rounding
    return (
        found.shape == wanted.shape
        and (np.isclose(found, wanted, 1e-6, 1e-8, equal_nan=True) | is_huge).all()
    )


def plain(formula, data, env):
    """The statistic by name, with nothing drawn."""
    spec = replace(read(formula), infers=False)
    if (
        "shuffle(" not in formula and "cluster=" not in formula
    ):  # blocks and clusters are part of the statistic
        spec = replace(spec, scheme=None)
    with np.errstate(all="ignore"):
        analyses = plan(spec, scope_of(data, env))
        return [own.trial.observed for own in analyses if not own.problem], analyses


def check_replicates(case, result, env):
    outcome = result._outcome
    first, rows = outcome.live[0], outcome.live[0].size
    if first.question.statistic.measures and first.question.scheme.makes_null and case.scheme:
        rows = 1  # each term has resamples of its own
    values = outcome.collect(first, first.trial.node)
    for i in range(min(3, len(values))):
        sample = outcome.table(first, outcome.draw(first, i))
        placing = [name for own in first.question.scheme.variables for name in own.expr.names]
        if sample[placing].isna().any(axis=None):
            continue  # those rows are drawn and then left out, which only the scheme knows
        formula = case.on(sample) + (" | jackknife()" if case.template in SEVERAL_MODELS else "")
        if case.scheme.startswith("shuffle") and "within=" in case.scheme:
            formula += f" | {case.scheme}"
        elif "robust" in formula and "cluster=" in case.scheme:
            formula += " | jackknife(cluster=school)"
        try:
            _, analyses = plain(formula, sample, env)
        except pf.FormulaError:
            continue  # this resample lacks a level or a rank, which its own tests cover
        alike = [
            a
            for a in analyses
            if not a.problem
            and a.place.pair == first.place.pair
            and a.columns[0] == first.columns[0]
        ]
        if not alike:
            continue
        if has_new_level(first, alike[0]):
            assert np.isnan(values[i]).all(), f"replicate {i} has a level that the data lacks"
            continue
        wanted = alike[0].trial.observed
        own, other = shared_rows(first, alike[0], rows)
        assert close(values[i, own], wanted[other]), (
            f"replicate {i} is {values[i]}, but {formula} gives {wanted}"
        )


def has_new_level(analysis, again):
    """Of a model's factor. Only rows that the data leaves out have it, and so no column."""

    def levels(own):
        fittings = own.question.statistic.fittings
        factors = [v for one in fittings for v in (*one.predictors.values(), *one.effects)]
        return [set(own.frame[v].levels) for v in factors]

    pool = analysis.arrangement.data
    if not analysis.redone or pool.length == analysis.frame.length:
        return False
    known = set().union(*(column.levels for column in pool.values.values()))
    return any((b & known) - a for a, b in zip(levels(analysis), levels(again), strict=True))


def shared_rows(analysis, again, most):
    """Those that mean the same in both. A resample may lack a level, or have a new one."""

    def levels(own):
        statistic = own.question.statistic
        factors = [v for fitting in statistic.fittings for v in fitting.predictors.values()]
        return [own.frame[v].levels for v in filter(None, [statistic.groups, *factors])]

    mine, theirs = levels(analysis), levels(again)
    if analysis.question.statistic.measures and analysis.items != again.items:
        names = [name for name in analysis.items[:most] if name in again.items]
        if any(a[:1] != b[:1] or not set(a) >= set(b) for a, b in zip(mine, theirs, strict=True)):
            names = []  # the coefficients count from another level
        return [analysis.items.index(n) for n in names], [again.items.index(n) for n in names]
    if again.question.statistic.groups and len(mine[0]) != len(theirs[0]):
        most = 0
    if len(analysis.items) != len(again.items):
        most = 0
    return [slice(min(most, len(again.trial.observed)))] * 2


def check_counts(case, data, env, result):
    rows = np.arange(len(data)).repeat(data.k)
    steps = tuple(step for step in case.steps if step != "counts(k)")
    expanded = pf.run(
        replace(case, steps=steps).formula(),
        data.iloc[rows],
        rng=1,
        env=env | {"outside": env["outside"][rows]},
    )
    assert list(result.tidy().term) == list(expanded.tidy().term), "counts names other rows"
    assert close(result.tidy().statistic, expanded.tidy().statistic), (
        "counts gives another statistic"
    )
    assert close(result.replicates, expanded.replicates), "counts gives other replicates"


def on_the_data(result):
    """Its table, where a sampling distribution's statistic would be the mean of its own draws."""
    outcome = result._outcome
    observed = np.concatenate([trial.observed for trial in outcome.trials])
    return result.tidy().assign(statistic=outcome.by_row(observed))


def check_by(case, data, env, result):
    """A condition on whole columns looks at all the rows, so it is applied first."""
    steps, tidy = tuple(step for step in case.steps if step != "by(site)"), on_the_data(result)
    for level in ("east", "west"):
        own = tidy[tidy.term.str.startswith(level)]
        if not (np.isfinite(own.statistic) & (own.resamples > 2)).all():
            continue
        alone = pf.run(
            replace(case, steps=(*steps, f'where(site == "{level}")')).formula(),
            data,
            rng=1,
            env=env,
        )
        assert close(own[["statistic", "n"]], on_the_data(alone)[["statistic", "n"]]), (
            f"by differs from where at {level}"
        )


def check_interval(case, data, env):
    case = replace(case, scheme=case.scheme.replace("(6", "(99"))
    try:
        found = pf.run(case.formula(case.interval), data, rng=1, env=env).tidy()
        assert not (found.low > found.high).any(), "the limits are reversed"
        limits = found[np.isfinite(found.high - found.low) & (found.low < found.high)]
        if limits.empty or case.interval != "confint()":
            return
        null = float(limits.high.iloc[0] + 1e-4 * (limits.high - limits.low).iloc[0])
        tested = pf.run(case.formula(f"test(null={null!r})"), data, rng=1, env=env).tidy()
    except pf.FormulaError:
        return
    if not re.match(r"t\(|.*\bt\(", case.template):  # the null value of a t is that of its effect
        assert tested.reject[limits.index[0]], f"{null} is outside the interval, but not rejected"


def check(case, data, env):
    """Whether the formula runs. A disagreement raises AssertionError."""
    env = env | FUNCTIONS
    try:
        compiled = pf.compile(case.formula(), data, env=env)
        result = compiled.run(rng=1)
    except pf.FormulaError:
        return False
    assert str(result) and result.report() and len(result.sample(0))
    check_replicates(case, result, env)
    if "counts(k)" in case.steps:
        check_counts(case, data, env, result)
    if "by(site)" in case.steps:
        check_by(case, data, env, result)
    if case.interval and case.scheme and "adjust" not in case.scheme:
        check_interval(case, data, env)
    if not case.steps:
        assert close(pickle.loads(pickle.dumps(compiled)).run(rng=1).replicates, result.replicates)
    return True


def fuzz(count, seed):
    """Until `count` have run: how many ran and were refused, and the disagreements."""
    rng, outcomes, found = random.Random(seed), Counter(), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        while outcomes["ran"] + len(found) < count:
            case, data, env = generated(rng)
            try:
                outcomes["ran" if check(case, data, env) else "refused"] += 1
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                number = [own is data for own in TABLES].index(True)
                found.append(
                    f"{case.formula()} on table {number}\n    {error!r:.300} at {place.name}:{place.lineno}"
                )
    return outcomes, found


if __name__ == "__main__":
    totals, disagreements = fuzz(*map(int, [*sys.argv[1:], *("50000", "0")[len(sys.argv) - 1 :]]))
    print(*disagreements, dict(totals), sep="\n")
    sys.exit(bool(disagreements))
