"""Log-rank tests and ranks inside blocks, against the answers that scores.R stored."""

import json
from pathlib import Path

import pytest

import permformula as pf

R = json.loads(Path(__file__).with_name("scores.json").read_text())
TABLES = R["tables"]


def test_the_exact_log_rank_test():
    result = pf.run("logrank(time, status) ~ x | shuffle(all)", TABLES["aml"])
    found = result.statistic, result.pvalue, result.classical_pvalue
    assert found == pytest.approx([R["aml"][key] for key in ("statistic", "pvalue", "classical")])


def test_the_log_rank_test_of_four_groups():
    result = pf.run("logrank(time, status) ~ celltype | shuffle(999)", TABLES["veteran"], rng=1)
    assert result.statistic == pytest.approx(R["cells"]["statistic"])
    assert result.classical_pvalue == pytest.approx(R["cells"]["classical"])
    assert result.pvalue == 0.001


def test_the_stratified_log_rank_test():
    result = pf.run(
        "logrank(time, status) ~ trt | shuffle(within=celltype)", TABLES["veteran"], rng=1
    )
    assert result.statistic == pytest.approx(R["stratified"]["statistic"])
    assert result.pvalue == pytest.approx(R["stratified"]["pvalue"], abs=0.015)
    result = pf.run("logrank(time, status) ~ celltype | shuffle(9, within=trt)", TABLES["veteran"])
    assert result.statistic == pytest.approx(R["stratified_cells"]["statistic"])


def test_friedman():
    result = pf.run("F(rank(y, within=id)) ~ h | shuffle(all, within=id)", TABLES["blocks"])
    assert result.pvalue == pytest.approx(R["friedman"]["pvalue"], abs=0.002)


def test_ranks_inside_blocks_are_not_passed_off_as_wilcoxons():
    assert pf.run("mean(rank(y, within=site)) ~ g", TABLES["sites"]).classical_pvalue is None


def test_a_shift_is_taken_out_before_the_ranks_inside_blocks():
    formula, table = "mean(rank(y, within=site)) ~ g | shuffle(all, within=site)", TABLES["sites"]
    moved = [round(y - 0.5 * (g == "b"), 1) for y, g in zip(table["y"], table["g"], strict=True)]
    wanted = pf.run(formula, table | {"y": moved}).pvalue
    assert pf.run(f"{formula} | test(null=0.5)", table).pvalue == pytest.approx(wanted)


def test_van_elteren():
    scores = "rank(y, within=site) / (length(y, within=site) + 1)"
    result = pf.run(f"mean({scores}) ~ g | shuffle(all, within=site)", TABLES["sites"])
    assert result.pvalue == pytest.approx(R["van_elteren"]["pvalue"], abs=0.002)
