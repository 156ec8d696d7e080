"""What a session does beyond plain R: mosaic's words, `do`, its output and its limits."""

import functools
import http.server
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import permformula as pf

RNG = np.random.default_rng(5)
D = pd.DataFrame(
    {
        "y": RNG.normal(10, 2, 24).round(1),
        "x": RNG.normal(size=24).round(2),
        "g": list("ab") * 12,
        "h": list("pqr") * 8,
        "won": RNG.random(24) < 0.6,
        "ans": RNG.choice(["no", "yes"], 24),
    }
)
A, B = (D.y[D.g == level] for level in "ab")


def run(script, **env):
    return pf.Session({"D": D} | env, rng=1).run(script)


def test_a_lesson(capsys):
    session = pf.Session({"D": D}, rng=1)
    share = session.run("""
        observed <- diffmean(y ~ g, data = D); observed
        null <- do(999) * diffmean(y ~ shuffle(g), data = D)
        head(null, 2)
        prop1(~ abs(diffmean) >= abs(observed), data = null)
    """)
    null = session["null"]
    assert session["observed"] == pytest.approx(B.mean() - A.mean())
    assert share == pytest.approx(null.pvalue)
    shown = capsys.readouterr().out.split()
    assert shown[:3] == ["diffmean", f"{session['observed']:.7g}", "diffmean"]
    assert shown[-2] == "prop_TRUE"
    assert session.run("nrow(null)") == 999


def test_an_error_gives_its_line_and_keeps_what_ran():
    session = pf.Session()
    with pytest.raises(pf.FormulaError) as caught:
        session.run("a <- 2\nf <- function(x) {\n  meen(x)\n}\nf(a)\nb <- 3")
    assert str(caught.value).splitlines() == [
        "Line 3: There is no function called meen.",
        "      meen(x)",
        "      ^^^^^^^",
        "Did you mean mean?",
    ]
    assert list(session) == ["a", "f"]


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("c(1.5, 10, NA)", "[1]  1.5 10.0   NA"),
        ("c(a = 1e-10, bb = 1)", "    a    bb\n1e-10 1e+00"),
        ("100000; 123456", "[1] 1e+05\n[1] 123456"),
        ('x <- "a"; (y = TRUE); invisible(3); if (FALSE) 1', "[1] TRUE"),
        ('for (i in 1:2) print(i); cat(1 / 3, "a\\x1b[2J\\n")', "[1] 1\n[1] 2\n0.3333333 a [2J"),
        ("tally(~ g, data = D)", "g\n a  b\n12 12"),
        ('data.frame(n = c(1, 20), s = c("u", NA))', "   n    s\n1  1    u\n2 20 <NA>"),
        (
            "stem(c(-1, -0.3, 0.2, 0.25, 2.1))",
            "Each leaf is a digit of 0.1s\n   -1 | 0\n   -0 | 3\n    0 | 22\n    1 | \n    2 | 1",
        ),
        ("?mean\n1 +\n2", "[1] 3"),
    ],
)
def test_what_is_printed(script, printed, capsys):
    run(script)
    assert capsys.readouterr().out == printed + "\n"


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("mean(y ~ g, data = D)", [A.mean(), B.mean()]),
        ("D %>% sd(~ y | g, data = .)", [A.std(), B.std()]),
        ("D |> filter(g == 'b') |> median(~ y, data = _)", B.median()),
        ("f <- y ~ g; with(D, mean(y ~ g))[2] - mean(f, D)[1]", B.mean() - A.mean()),
        ("half <- function(v) v / 2; max(~ half(y), data = D)", D.y.max() / 2),
        (
            "df_stats(y ~ g, data = D, mean, top = quantile(0.9))$top",
            [A.quantile(0.9), B.quantile(0.9)],
        ),
        ("mutate(D, y = y + 1, y = 2 * y)$y", 2 * D.y + 2),
        ("(do(9) * (rflip(10, 1) + 1))$result", [11] * 9),
        ("abs((do(5) * mean(y * sample(c(-1, 1), 1, TRUE), data = D))$mean)", [D.y.mean()] * 5),
        ("(do(2) * length(c(resample(D$x), resample(D$y))))$length", [48, 48]),
        ("mean(D$y, 0.25)", stats.trim_mean(D.y, 0.25)),
        ("favstats(D$y)$Q3", D.y.quantile(0.75)),
        ("cdata(0.5, D$y)$upper", D.y.quantile(0.75)),
        ("tally(~ g + h + won, data = D)['a', 'p', 'TRUE']", D.won[::6].sum()),
        ("chisq(rbind(c(9, 3), c(4, 8)))", stats.chi2_contingency([[9, 3], [4, 8]], False)[0]),
        ("relrisk(rbind(c(9, 3), c(4, 8)))", (4 / 12) / (9 / 12)),
        ("pval(binom.test(~ ans, data = D))", stats.binomtest((D.ans == "no").sum(), 24).pvalue),
        ("prop.test(won ~ g, data = D)$estimate", D.groupby("g").won.mean()),
        (
            "confint(t.test(~ y, data = D))$upper",
            stats.ttest_1samp(D.y, 0).confidence_interval()[1],
        ),
        (
            "f <- makeFun(lm(y ~ x, data = D)); f(x = 1:2)",
            np.polyval(np.polyfit(D.x, D.y, 1), [1, 2]),
        ),
        ("f <- makeFun(a * x^2 ~ x, a = 3); f(2)", 12),
        ("(do(1) * lm(y ~ x, data = D))$r.squared", D.x.corr(D.y) ** 2),
        ("sort(shuffle(D$y, groups = D$g)[D$g == 'a'])", np.sort(A)),
        ("with(swap(D, ~ x + y), x + y)", D.x + D.y),
        ("xpnorm(1, mean = 2, plot = FALSE)", stats.norm.cdf(-1)),
        ("`repeat` <- 2; D$`function` <- 1; sum(D$`function`) * `repeat`", 48),
    ],
)
def test_mosaics_words(script, value):
    assert np.ravel(run(script)) == pytest.approx(np.ravel(value))


ON_KERNELS = [
    "diffmean(y ~ shuffle(g), data = D)",
    "diffprop(ans ~ shuffle(won), data = D)",
    "mean(resample(D$y)) - k",
    "D %>% filter(x > -k) %>% resample() %>% sd(~ y, data = .)",
    "mean(~ y, data = sample(D, 2 * k))",
    "mean(resample(v) - resample(v))",
    "sum(sample(1:6, k, replace = TRUE))",
    "cor(resample(v), v)",
    "coef(relm(model))[2]",
    "rsquared(lm(saved, data = resample(D)))",
    "nflip(10, 1 / k)",
]


@pytest.mark.parametrize("body", ON_KERNELS)
def test_the_kernels_and_the_loop_draw_from_one_law(body):
    session = pf.Session({"D": D, "k": 3, "v": D.x.to_numpy()}, rng=2)
    session.run(f"""saved <- y ~ x; model <- lm(saved, data = D)
        quick <- do(4000) * {body}; slow <- do(250) * {{ {body} }}""")
    assert isinstance(session["quick"], pf.Result)
    quick, slow = session["quick"].replicates.iloc[:, 0], session["slow"].iloc[:, 0]
    assert stats.ks_2samp(quick.round(9), slow.round(9)).pvalue > 0.001


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ("sqrt(runif(1))", ["sqrt"]),
        ("{ v <- rexp(3); mean(v) }", ["result"]),
        ("c(low = min(rnorm(2)), n = 2)", ["low", "n"]),
        ("sample(6, 2)", ["V1", "V2"]),
        ("{ rflip(3) }", ["n", "heads", "tails", "prop"]),
        ("pval(t.test(rnorm(5)))", ["p.value"]),
        ("data.frame(a = runif(1), b = 'u')", ["a", "b", ".row", ".index"]),
        (
            "lm(y ~ rnorm(24), D)",
            ["Intercept", "rnorm.24.", "sigma", "r.squared", "F", "numdf", "dendf"],
        ),
    ],
)
def test_the_columns_of_a_loop(body, columns):
    assert list(run(f"do(3) * {body}")) == columns


def test_a_round_depends_on_the_seed_and_its_number_alone():
    few = run("set.seed(4); do(3) * rnorm(1)").rnorm
    many = run("set.seed(4); do(9) * { first <- rnorm(1); runif(5); first }").result
    assert few.tolist() == many[:3].tolist()
    assert many.nunique() == 9


def test_the_interval_of_a_loop():
    session = pf.Session({"D": D}, rng=1)
    table = session.run("boot <- do(200) * with(resample(D), mean(y)); confint(boot, level = 0.8)")
    assert table.estimate[0] == pytest.approx(D.y.mean())
    assert [table.lower[0], table.upper[0]] == pytest.approx(
        session["boot"]["with"].quantile([0.1, 0.9]).tolist()
    )
    with pytest.raises(pf.FormulaError, match="null hypothesis"):
        session.run("confint(do(5) * stat(t.test(y ~ shuffle(g), data = D)))")


def test_intervals_cover_as_often_as_they_say():
    table = run(
        "CIsim(8, 400, rdist = rnorm, args = list(mean = 3), estimand = 3, conf.level = 0.8)"
    )
    assert (table.cover == "Yes").equals((table.lower <= 3) & (table.upper >= 3))
    assert (table.cover == "Yes").mean() == pytest.approx(0.8, abs=0.06)


def test_a_product_of_coefficients_is_refitted_in_a_script():
    formula = 'coef(lm(wt ~ hp))["hp"] * coef(lm(mpg ~ hp + wt))["wt"] | jackknife()'
    ours = pf.Session(data=pf.dataset("mtcars")).run(f"found <- {formula}")
    assert ours.tidy().equals(pf.run(formula, "mtcars").tidy())


def test_the_short_form_in_a_script():
    exact = pf.run("mean(y) ~ g | shuffle(all)", D).pvalue
    assert run("mean(y) ~ g\n  | shuffle(all)").pvalue == exact
    assert run("r <- with(E, mean(y) ~ g | shuffle(all)); r$pvalue", E=D) == exact
    with pytest.raises(pf.FormulaError, match="D or E"):
        run("mean(y) ~ g", E=D)


def test_one_line_has_the_same_vocabulary():
    assert (
        pf.run("pval(t.test(y ~ g,\n data = Mine))", D) == stats.ttest_ind(A, B, equal_var=False)[1]
    )
    assert pf.run("Mine %>% filter(g == 'a') %>%\n nrow()", D) == 12
    assert pf.run("Mine %>% pull(y) %>% max", D) == D.y.max()
    assert len(pf.run("do(5) * {\n v <- resample(y)\n mean(v) }", D)) == 5
    assert pf.run("mean(pmax(y, 10)) ~ g", D).statistic == pytest.approx(
        B.clip(10).mean() - A.clip(10).mean()
    )
    assert pf.run("confint(lm(y ~ x))", D).shape == (2, 2)
    assert pf.run("nrow(head(df, 3))", D) == 3
    with pytest.raises(pf.FormulaError, match="called wno"):
        pf.run("sort(wno)", D)
    with pytest.raises(pf.FormulaError, match="cannot both"):
        pf.run("rbind(head(One), head(Two))", D)
    with pytest.raises(pf.FormulaError, match="Only a session"):
        pf.run("head(read.csv('a.csv'))")


def test_no_word_is_reserved():
    table = {"repeat": [1.0, 2, 4, 7], "function": list("aabb"), "in": [1, 1, 1, 1]}
    assert pf.run("mean(repeat * in) ~ function", table).statistic == 4


def test_packages_bring_their_tables():
    assert run("library(mosaic); nrow(KidsFeet) + nrow(faithful)") == 39 + 272
    assert run("data(Day1Survey, package = 'Stat2Data'); nrow(openintro::ames)") == 2930
    with pytest.raises(pf.FormulaError, match=r"library\(mosaicData\)"):
        run("head(KidsFeet)")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("permformula.session.libraries.find_spec", lambda name: None)
    with pytest.raises(pf.FormulaError, match=r"(?s)plotnine.*permformula\[course\]"):
        run("gf_histogram(~ y, data = D)")


def test_files_and_addresses_are_read(tmp_path, monkeypatch):
    (tmp_path / "d.csv").write_text("plot size;g\n1,5;a\n2,5;b\n")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert run("sum(read.csv(url)$plot.size)", url=f"{url}/d.csv") == 4
            with pytest.raises(pf.FormulaError, match="404"):
                run("read.csv(url)", url=f"{url}/other.csv")
            monkeypatch.setattr("permformula.limits.DOWNLOAD", 5)
            with pytest.raises(pf.FormulaError, match="limit"):
                run("read.csv(url)", url=f"{url}/d.csv")
        finally:
            server.shutdown()
    assert run("read_csv(path)$`plot size`", path=str(tmp_path / "d.csv")).tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "script",
    [
        "f <- function(n) f(n + 1); f(1)",
        "f <- function(n) sapply(n, f); f(1)",
        "1:1e12",
        "rnorm(1e9)",
        "rep(1:1e4, 1e4)",
        "seq(0, 1, by = 1e-12)",
        "matrix(0, 1e5, 1e5)",
        "x <- 1; x[1e10] <- 2",
        "s <- 'ab'; for (i in 1:99) s <- paste(s, s)",
        "x <- 1:1e6; for (i in 1:99) x <- c(x, x)",
        "lapply(1:1e3, function(i) numeric(1e7))",
        "expand.grid(a = 1:1e4, b = 1:1e4)",
        "table(1:1e4, 1:1e4)",
        "l <- list(1); for (i in 1:99) l <- list(l, l); l",
        "l <- list(1); for (i in 1:2e4) l <- list(l); l <- unlist(l)",
        "do(1e7) * rnorm(1)",
        "for (i in 1:2e6) 1",
        "(" * 200 + "1" + ")" * 200,
        " " * 1_000_001,
    ],
    ids=lambda script: script[:40],
)
def test_limits(script):
    with pytest.raises(pf.FormulaError, match="limit"):
        run(script)


def test_an_endless_loop_meets_the_limit(monkeypatch):
    monkeypatch.setattr("permformula.limits.ROUNDS", 50)
    with pytest.raises(pf.FormulaError, match="limit is 50 rounds"):
        run("while (TRUE) {}")


def test_an_interrupt_stops_a_loop():
    session = pf.Session({"press": lambda: signal.raise_signal(signal.SIGINT)})
    with pytest.raises(KeyboardInterrupt):
        session.run("n <- 0; do(9) * { n <<- n + 1; if (n == 3) press(); n }")
    assert session.run("n") == 3


@pytest.mark.parametrize(
    "script",
    [
        "system('touch made')",
        "write.csv(D, 'made')",
        "cat(1, file = 'made')",
        "do.call('system', list('touch made'))",
        "eval(parse(text = '1'))",
        "`__import__`('os')",
        "D$to_csv('made')",
        "gf_point(y ~ `open('made', 'w')`, data = D)",
    ],
)
def test_a_script_reaches_nothing_outside(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pf.FormulaError):
        run(script)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("body", ["cor(rnorm(9) ~ rnorm(9))", "cor(rnorm(9), rnorm(9))"])
def test_each_side_of_a_correlation_is_its_own_draw(body):
    assert abs(run(f"mean(replicate(30, {body}))")) < 0.3


GAPS = D.assign(g=D.g.mask(D.x > 1), ans=D.ans.mask(D.x < -1))


@pytest.mark.parametrize("word", ["chisq", "relrisk", "oddsRatio"])
def test_a_statistic_of_a_tally_leaves_missing_values_out_as_its_shuffles_do(word):
    with pytest.warns(UserWarning, match="Left out"):
        observed = run(f"{word}(tally(ans ~ g, data = D))", D=GAPS)
    assert observed == pytest.approx(run(f"{word}(tally(ans ~ g, data = na.omit(D)))", D=GAPS))


def test_a_tally_without_missing_values():
    shares = run('tally(~ g, data = D, useNA = "no", format = "proportion")', D=GAPS)
    assert list(shares) == pytest.approx(list(GAPS.g.value_counts(normalize=True).sort_index()))


def test_ntiles_gives_a_factor():
    assert list(run("names(coef(lm(y ~ t, mutate(D, t = ntiles(x)))))"))[1:] == ["t2nd", "t3rd"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("summarise(D, m = mean(y), .by = g)", "no argument called .by"),
        ('factor(D$h, exclude = "p")', "no argument called exclude"),
        ('table(D$h, exclude = "p")', "only exclude = NULL"),
        ("df_stats(y + x ~ g, data = D)", "one response"),
        ("tapply(D$y, D$g[1:4], mean)", "a group for each"),
        ("counts <- NULL; sum(counts$n)", "has NULL"),
        ("confint(do(20) * mean(resample(D$y)), 0.9)", "Write level"),
        ("f <- function() cor(shuffle(D$x), D$y); confint(do(9) * f())", "null hypothesis"),
        ("D['none', ]", "no row called none"),
        ("cor(matrix(1:2e5, 2))", "the limit is"),
        ("diff(cbind(1:3, 4:6))", "takes a vector"),
        ('cov(D$x, D$y, method = "spearman")', "no argument called method"),
    ],
)
def test_what_would_change_a_number_is_never_passed_over(line, message):
    with pytest.raises(pf.FormulaError, match=message):
        run(line)


def test_an_interval_is_of_the_data_that_was_resampled():
    session = pf.Session({"D": D}, rng=1)
    ends = session.run("""
        rounds <- 0
        average <- function() { rounds <<- rounds + 1; mean(resample(D$y)) }
        boot <- do(50) * average()
        D$y <- D$y + 100
        confint(boot, method = "se")
    """)
    assert ends.estimate[0] == pytest.approx(D.y.mean())
    assert session["rounds"] == 50
    assert session["D"].y.mean() == pytest.approx(D.y.mean() + 100)


@pytest.mark.parametrize("body", ["{ mean(DRAW) }", "mean(DRAW)", "{ sum(DRAW) / 40 }"])
def test_an_interval_of_simulated_samples_ignores_the_size_of_the_urn(body):
    body = body.replace("DRAW", "resample(c(0, 1), 40, prob = c(0.2, 0.8))")
    ends = run(f"confint(do(400) * {body}, method = 'se')")
    expected = stats.norm.interval(0.95, 0.8, np.sqrt(0.16 / 40))
    assert [ends.lower[0], ends.upper[0]] == pytest.approx(expected, abs=0.02)


def test_true_comes_first_in_a_formula_of_counts():
    shares = [(D.ans[D.won == won] == "no").mean() for won in (True, False)]
    assert list(run("prop.test(ans ~ won, data = D)$estimate")) == pytest.approx(shares)
    expected = stats.chisquare([D.won.sum(), (~D.won).sum()], [7.2, 16.8]).pvalue
    assert run("chisq.test(~ won, data = D, p = c(0.3, 0.7))$p.value") == pytest.approx(expected)


def test_the_shares_below_several_values():
    shares = [(D.y <= q).mean() for q in (9, 11)]
    assert list(run("pdata(~ y, c(9, 11), data = D)")) == pytest.approx(shares)
    assert list(run("pdata(c(9, 11), D$y)")) == pytest.approx(shares)


def test_first_and_last_can_skip_missing_values():
    script = "v <- c(NA, 2, 3, NA); c(first(v, na_rm = TRUE), last(v, na_rm = TRUE), last(v))"
    np.testing.assert_array_equal(run(script), [2, 3, np.nan])


def test_a_shifted_statistic_answers_to_its_name():
    assert len(run("(do(20) * (mean(~ y, data = resample(D)) + 1))$mean")) == 20


@pytest.mark.parametrize(
    "script",
    [
        "D %>% df_stats(y ~ g, sd, top = quantile(0.9))",
        "df_stats(y ~ g, D, sd, top = quantile(0.9), long_names = FALSE)",
        "df_stats(y ~ g, data = D, 'sd', top = quantile(0.9))",
    ],
)
def test_df_stats_gives_the_statistics_that_are_named(script):
    table = run(script)
    assert list(table) == ["response", "g", "sd", "top"]
    assert list(table.sd) == pytest.approx([A.std(), B.std()])


def test_a_tally_of_three_keeps_missing_values_and_takes_margins():
    counts = "tally(~ g + h + ifelse(won, 'yes', NA), data = D, margins = TRUE)"
    assert run(f"{counts}['Sum', 'Sum', c('<NA>', 'Sum')]").tolist() == [(~D.won).sum(), 24]
