"""The shape of the package."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from lark import Lark

import permformula
from permformula.language.parser import grammar

ROOT = Path(permformula.__file__).parent
LAYERS = [
    "engine",
    "schemes",
    "confidence",
    "statistics",
    "inference",
    "language",
    "data",
    "plan",
    "course",
    "results",
]


def imports(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (
                    (prefix + alias.name).removeprefix("permformula.").split(".")[0]
                    for alias in node.names
                )


@pytest.mark.parametrize("layer", LAYERS[:5])
def test_the_array_layers_see_arrays_only(layer):
    assert not {"lark", "formulaic", "pandas", "narwhals", "matplotlib"} & set(imports(layer))


@pytest.mark.parametrize("layer", LAYERS)
def test_data_flows_one_way(layer):
    assert not {*LAYERS[LAYERS.index(layer) + 1 :], "api", "compiled", "session"} & set(
        imports(layer)
    )


def test_nothing_calls_eval():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.rglob("*.py"))
    assert not {"eval", "exec"} & {
        getattr(node, "id", "") for tree in trees for node in ast.walk(tree)
    }


def test_the_grammar_has_no_conflicts():
    tree = Lark(grammar(), parser="lalr", lexer="basic", strict=True).parse("a ~ b | c")
    assert tree.children[0].data == "binary"


def run(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout


def test_a_simple_test_loads_no_heavy_library():
    script = """import sys, permformula as pf
print("numba" in sys.modules)
str(pf.run("mean(weight) ~ group", "PlantGrowth"))
print({"formulaic", "matplotlib", "scipy.stats", "permformula.session"} & set(sys.modules))"""
    assert run(script).split() == ["False", "set()"]


def test_kept_kernels_load_without_the_compiler():
    script = """import sys, permformula as pf
print(pf.run("mean(len) ~ supp", "ToothGrowth", rng=1).pvalue, "numba.np.linalg" in sys.modules)"""
    (first, _), (second, compiled) = run(script).split(), run(script).split()
    assert (second, compiled) == (first, "False")


def test_it_runs_where_no_cache_can_be_written():
    script = """import tempfile
def refuse(*args, **keywords): raise PermissionError("read-only")
tempfile.TemporaryFile = refuse  # how numba tries a folder
import permformula as pf
from permformula import rounding
print(pf.run("mean(~ y)", {"y": [1, 2]}), rounding._fill_places.stats.cache_path)"""
    assert run(script).split() == ["1.5", "None"]
