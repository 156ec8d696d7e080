"""What is read from files, beside filters, predictions, resamples, scripts and the command."""

import datetime as dt

import pandas as pd
import pyreadstat
import pytest

import permformula as pf
from permformula.cli import main

LONG = 9_007_199_254_740_993_000
VISITS = f"""y,ok,id,day,wait
1,T,{LONG},2024-03-01,01:00:00
2,F,{LONG},2024-03-05,02:00:00
4,T,{LONG + 1},2024-03-02,03:00:00
8,F,{LONG + 1},2024-03-09,04:00:00
16,F,{LONG + 2},2024-03-04,05:00:00
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "visits.csv").write_text(VISITS)
    (tmp_path / "early.csv").write_text(VISITS.replace("2024", "2023"))
    answers = pd.DataFrame({"q": [1.0, 2, 5, 5, 9, 1, 2], "y": [1.0, 2, 5, 5, 0, 1, 2]})
    pyreadstat.write_sav(
        answers.assign(g=list("aaabbbb")),
        "answers.sav",
        variable_value_labels={"q": {1: "low", 2: "mid", 5: "high", 9: "refused"}},
        missing_ranges={"q": [9]},
    )


SLIPS = {
    "y": [3.0, 1, 4, 1, 5, 9, 2, 6],
    "x": ["1", "2", "3", "4", "5", "6", "n.d.", "8"],
    "marks": ["1", "2", "3", "4", "1.5", "6", "2,5", "8"],
    "day": [*(f"2024-01-0{i}" for i in range(1, 7)), "soon", "2024-01-08"],
    "site": list("aaaabbbb"),
    "n": [3, 0, 2, 1, 1, 1, 1, 1],
}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ('mean(x) | where(site == "b")', 'row 7 has "n.d."'),
        ('mean(x) | where(site == "a")', 'row 7 has "n.d."'),
        ("mean(x - mean(x)) | by(site)", 'row 7 has "n.d."'),
        ("mean(x > quantile(y, 0.5)) | counts(n)", 'row 7 has "n.d."'),
        ('t(x) ~ lm(y ~ x) | where(x != "n.d.")', r'row 7 has "n.d."(.|\n)*as.numeric\(x\)'),
        ('mean(as.numeric(marks)) | where(site == "b")', 'row 7 has "2,5" and row 5 has "1.5"'),
        ('slope(y) ~ day | where(site == "b")', 'row 7 has "soon"'),
    ],
)
def test_row_numbers_are_those_of_the_users_table(formula, message):
    with pytest.raises(pf.FormulaError, match=message):
        pf.run(formula, SLIPS)


@pytest.mark.parametrize(
    ("formula", "file", "value"),
    [
        ('sum(y) | where(ok != "TRUE")', "visits.csv", 26),
        ('sum(y) | where(ok %in% c("TRUE"))', "visits.csv", 5),
        ("predict(ok=TRUE) ~ lm(y ~ ok)", "visits.csv", 2.5),
        ('predict(q="high") ~ lm(y ~ as.numeric(q))', "answers.sav", 5),
        ("predict(q=5) ~ lm(y ~ as.numeric(q))", "answers.sav", 5),
        ('sum(as.numeric(factor(q, levels=c("high", "mid", "low"))))', "answers.sav", 12),
    ],
)
def test_labels_stand_for_their_truth_or_code(formula, file, value):
    result = pf.run(f'{formula} | resample(50) | confint(method="percentile")', file, rng=1)
    assert result.statistic == pytest.approx(value)


@pytest.mark.parametrize("by", ["", " | by(g)"])
def test_a_resample_keeps_the_codes_of_value_labels(by):
    sample = pf.run(f"mean(as.numeric(q)) | resample(20){by}", "answers.sav", rng=1).sample(3)
    assert (sample.y == 5).any()
    assert pf.run("sum(~as.numeric(q), data=D)", sample) == sample.y.sum()


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("sum(D[D$ok, ]$y)", 5),
        ("sum(D$y[D$ok])", 5),
        ("sum(filter(D, ok)$y)", 5),
        ("sum(subset(D, ok)$y)", 5),
        ("if (D$ok[2]) 1 else 2", 2),
        ("k <- D$id[3]; with(D, sum(y) | where(id == k) | resample(5))$statistic", 12),
        ("k <- D$id[1]; sum((do(30) * sum(~(id == k), data = resample(D)))$sum) > 30", True),
        ('with(D[2:5, ], sum(y) | where(wait > "03:30") | resample(5))$statistic', 24),
        ("w <- D$wait[3]; with(D, sum(y) | where(wait > w) | resample(5))$statistic", 24),
        ("sum(which(D$ok))", 4),
        ("sum(ifelse(D$ok, D$y, 0))", 5),
        ('table(D$ok)[["F"]]', 3),
        ("length(unique(rbind(D, E)$id))", 3),
        ("length(unique(c(D$id, NA)))", 4),
        ("length(unique(summarise(group_by(D, id), m = mean(y))$id))", 3),
        ('min(rbind(D, E)$day) == "2023-03-01"', True),
        ("sort(c(D$day, E$day))[1] == E$day[1]", True),
        ("sum(as.numeric(rbind(S, S)$q), na.rm = TRUE)", 32),
        ("with(na.omit(S), sum(as.numeric(q)) | resample(5))$statistic", 16),
    ],
)
def test_a_script_keeps_what_the_file_held(line, value):
    session = pf.Session(rng=1)
    session.run('D <- read.csv("visits.csv"); E <- read.csv("early.csv")')
    session.run('S <- read_sav("answers.sav")')
    assert session.run(line) == value


def test_a_script_prints_identifiers_in_full(capsys):
    pf.Session().run('read.csv("visits.csv")')
    assert str(LONG + 2) in capsys.readouterr().out


def test_a_script_names_a_sheet():
    with pd.ExcelWriter("book.xlsx") as book:
        for name, y in {"old": [1, 2], "new": [10, 20]}.items():
            pd.DataFrame({"y": y}).to_excel(book, sheet_name=name, index=False)
    for sheet in ('"new"', "2"):
        assert pf.Session().run(f'sum(read_excel("book.xlsx", sheet = {sheet})$y)') == 30
    with pytest.raises(pf.FormulaError, match="sheets are old and new"):
        pf.Session().run('read_excel("book.xlsx", sheet = 3)')


@pytest.mark.parametrize(
    "line",
    [
        "mean(y ~ g, data=D)",
        "tally(g ~ y, data=D)",
        "head(D)",
        "do(2) * mean(y ~ g, data=resample(D))",
    ],
)
def test_the_command_sends_no_control_codes_to_the_terminal(line, tmp_path, capsys):
    text = "y,g,h\x1b[2J\n1,a\x1b[31m,1\n2,a\x1b[31m,2\n3,b\x9b\x07,4\n5,b\x9b\x07,3\n"
    (tmp_path / "codes.csv").write_text(text, "utf-8")
    assert main([line, "codes.csv", "--seed", "1"]) == 0
    printed = "".join(capsys.readouterr())
    assert "[31m" in printed
    assert printed.replace("\n", "").isprintable()


ANSWERS = [["yes", "tea"], ["no", "tea"], ["yes", "coffee"], ["no", "coffee"]] * 2


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "wording", [["Do you smoke?", "Drink"], ["I smoke every day", "What I drink most"]]
)
def test_a_row_of_questions_is_no_case(wording, ending):
    table = pd.DataFrame([wording, *ANSWERS], columns=["Q1", "Q2"])
    (table.to_csv if ending == "csv" else table.to_excel)(f"survey.{ending}", index=False)
    with pytest.raises(pf.FormulaError, match="second header"):
        pf.run("chisq(Q1) ~ Q2", f"survey.{ending}")


@pytest.mark.parametrize("first", [["Prefer not to say", "water"], ["Do you smoke?", "tea"]])
def test_a_rare_first_answer_is_a_case(first):
    pd.DataFrame([first, *ANSWERS], columns=["Q1", "Q2"]).to_csv("survey.csv", index=False)
    assert pf.run("tally(~Q1, data=D)", "survey.csv").sum() == 9


def test_statas_floats_are_the_decimals_that_were_typed():
    table = pd.DataFrame({"heat": [36.4, 36.4, 37.1, None], "q": [1, 2, 2, 1]}, dtype="float32")
    table.to_stata("heat.dta", write_index=False, value_labels={"q": {1: "no", 2: "yes"}})
    assert pf.run("sum(~(heat > 36.4), data=D, na.rm=TRUE)", "heat.dta") == 1
    assert pf.run('sum(~as.numeric(q), data=filter(D, q == "yes"))', "heat.dta") == 4


def test_durations_of_spss_may_pass_a_day():
    table = pd.DataFrame({"stay": [108_000.0, 21_600, None], "lag": [-21_600.0, 43_200, 0]})
    pyreadstat.write_sav(table, "stay.sav", variable_format={"stay": "DTIME11", "lag": "TIME8"})
    assert pf.run("sum(~stay, data=D, na.rm=TRUE)", "stay.sav") == 1.5
    assert pf.run("sum(~lag, data=D)", "stay.sav") == 0.25


@pytest.mark.parametrize(
    ("column", "limit", "total"),
    [
        ("day", dt.date(2024, 3, 4), 10),
        ("day", pd.Timestamp("2024-03-03 12:00"), 26),
        ("wait", dt.timedelta(hours=3), 24),
        ("wait", dt.time(2, 30), 28),
    ],
)
def test_a_date_or_duration_may_come_from_env(column, limit, total):
    line = f"sum(~y, data=filter(D, {column} > limit))"
    assert pf.run(line, "visits.csv", env={"limit": limit}) == total
    assert pf.Session(env={"limit": limit}).run(f'D <- read.csv("visits.csv"); {line}') == total


def test_a_users_function_gets_whole_identifiers_and_missing_truths():
    env = {"odd": lambda x: x % 2, "twice": lambda x: 2 * x}
    assert pf.run("sum(~odd(id), data=D)", "visits.csv", env=env) == 2
    data = {"won": [True, None, True, False]}
    assert pf.run("mean(~twice(won), data=D, na.rm=TRUE)", data, env=env) == pytest.approx(4 / 3)


@pytest.mark.parametrize("formula", ["mean(.) ~ g", "mean(y) ~ g"])
def test_numbers_that_differ_by_a_leading_zero_are_named(formula, tmp_path):
    (path := tmp_path / "d.csv").write_text("g,y,x\na,05,1\nb,5,2\na,6,4\nb,7,3\n")
    with pytest.raises(pf.FormulaError, match='both "05" and "5"'):
        pf.run(formula, path)
