"""`%%pf` cells in a real kernel, and documents from the command line."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from permformula.cli import main

LESSON = Path(__file__).parents[2] / "examples" / "lesson.ipynb"
SHARING = [
    "import os, pandas as pd\nfrom os import getcwd\nD, k = pd.DataFrame({'y': [1, 2]}), 10\n"
    "def twice(v): return 2 * v",
    "%%pf\nE <- mutate(D, z = twice(y) + k)\nk <- sum(E$z)",
    "assert k == 26\nk = 1\nE['z'] = 0",
    "%%pf\nk + sum(E$z)",
    "%%pf\nk <- 5\ngetcwd()",
    "print(k)\nnull.plot_resamples(2)",
]


def test_the_lesson_runs_in_a_notebook():
    notebook = nbformat.read(LESSON, 4)
    own = len(notebook.cells)
    notebook.cells += map(nbformat.v4.new_code_cell, ["%matplotlib inline", *SHARING])
    NotebookClient(notebook, timeout=600, allow_errors=True).execute()

    def kinds(cell):
        outputs = cell.get("outputs", [])
        found = (out.get("name") or out.get("ename") or min(out.data) for out in outputs)
        return [kind for kind in found if kind != "stderr"]  # a slow run shows its progress there

    def merged(cell):
        return list(dict.fromkeys(kinds(cell)))

    assert [merged(cell) for cell in notebook.cells[:own] if kinds(cell)] == [
        ["stdout", "image/png"],
        ["stdout"],
        ["image/png", "stdout"],
        ["text/html"],
        ["stdout", "image/png"],
        ["stdout", "image/png"],
    ]
    *quiet, added, barred, resamples = notebook.cells[own:]
    assert not any(map(kinds, quiet))
    assert added.outputs[0].text == "[1] 1\n"
    assert "Line 2: There is no function called getcwd" in barred.outputs[0].evalue
    assert kinds(resamples) == ["stdout", "image/png"]
    assert resamples.outputs[0].text == "5.0\n"


DOCUMENT = """---
title: "A <b>lesson</b>"
---

```{r setup, include=FALSE}
knitr::opts_chunk$set(fig.width = 5)
D <- read.csv("d.csv"); "hidden"
```

Some *prose* <script>alert(1)</script>

```{r}
tally(~ g, data = D)
hist(D$y); abline(v = 2)
```

```{r}
#| eval: false
stop("not run")
```

```{r, error=TRUE}
unknown
```

```{python}
print("not run")
```

```{r, echo=FALSE}
mean(y) ~ g | shuffle(all)
```
"""


@pytest.fixture
def document(tmp_path):
    (tmp_path / "d.csv").write_text("y,g\n1,<i>\n2,<i>\n4,b\n7,b\n")
    (tmp_path / "lesson.Rmd").write_text(DOCUMENT)
    return tmp_path / "lesson.Rmd"


def test_a_document_becomes_one_page(document, capsys):
    assert main([str(document), "--html"]) == 0
    page = document.with_suffix(".html").read_text()
    assert not capsys.readouterr().out
    assert [page.count(part) for part in ("<img", '"code"', "<em>prose", "Line 23: ")] == [
        1,
        3,
        1,
        1,
    ]
    assert not any(part in page for part in ("<script", "<i>", "<b>lesson", "hidden", "#|"))
    assert "p-value" in page


def test_a_script_prints_up_to_its_error(tmp_path, capsys):
    (script := tmp_path / "lesson.R").write_text("nrow(cars)\nrunif(1)\nmeen(1)\n2")
    assert main([str(script), "--seed", "1"]) == main([str(script), "--seed", "1"]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines()[::2] == ["[1] 50"] * 2
    assert len(set(out.splitlines())) == 2
    assert err.startswith("permformula: Line 3: There is no function called meen")
    assert main([str(tmp_path / "absent.R")]) == 1
