import io
import json
import subprocess
import sys

import pytest

import permformula as pf
from permformula.cli import main

FORMULA = "mean(weight) ~ group | shuffle(1000)"


def test_the_command_prints_the_result():
    command = [sys.executable, "-m", "permformula", FORMULA, "PlantGrowth", "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (f"{pf.run(FORMULA, 'PlantGrowth', rng=1)}\n", "")


@pytest.mark.parametrize("dash", [["-"], []])
def test_standard_input_and_json_with_undefined_values(dash, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b,g\n1,1,u\n2,1,u\n4,1,v\n7,1,v\n"))
    )
    assert main(["t(a, b) ~ g", *dash, "--json"]) == 0
    records = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [(r["term"], r["pvalue"]) for r in records] == [("a", 1 / 3), ("b", None)]


@pytest.mark.parametrize(
    "line", ["favstats(len ~ supp)", "mean(~ len)", "tally(dose ~ supp)", "sd(len ~ supp)"]
)
def test_plain_values_as_json(line, capsys):
    assert main([line, "ToothGrowth", "--json"]) == 0
    assert isinstance(json.loads(capsys.readouterr().out)[0], dict)


def test_plot(tmp_path):
    assert main([FORMULA, "PlantGrowth", "--plot", str(tmp_path / "p.png")]) == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mean(wieght) ~ group", "PlantGrowth"], "Did you mean weight?"),
        ([FORMULA, "nowhere.csv"], "nowhere.csv"),
        ([FORMULA, "plantgrowth"], "Did you mean PlantGrowth?"),
        ([FORMULA, "PlantGrowth", "--plot", "no/such/folder.png"], "cannot be saved"),
        ([FORMULA, "PlantGrowth", "--seed", "-1"], "0 or more"),
    ],
)
def test_errors_go_to_standard_error(arguments, words, capsys):
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert not out
    assert words in err


@pytest.mark.parametrize(
    ("option", "words"), [("--help", "examples:"), ("--version", pf.__version__)]
)
def test_help_and_version(option, words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([option])
    assert words in capsys.readouterr().out
