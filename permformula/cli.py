"""The `permformula` command."""

from __future__ import annotations

import argparse
import gc
import json
import math
import os
import sys
import warnings
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import permformula
from permformula.errors import FormulaError, printable, printable_lines

EXAMPLES = """examples:
  permformula "mean(weight) ~ group | shuffle(1000)" PlantGrowth
  permformula "t(wt | hp) ~ lm(mpg ~ wt + hp)" mtcars --seed 1 --plot wt.png
  permformula "median(len) ~ supp | resample(10000)" ToothGrowth --json
  permformula "prop(240, n=428) | simulate(all, p=0.5)"
  cat plants.csv | permformula "mean(weight) ~ group" -
"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"permformula {permformula.__version__}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="permformula",
        description="Permutation tests and bootstrap intervals, written as R-style formulas.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "formula", metavar="FORMULA", help="a formula, or a .R, .Rmd or .qmd file to run"
    )
    parser.add_argument(
        "data", metavar="DATA", nargs="?",
        help="a file of data, a bundled table's name, or - for standard input",
    )  # fmt: skip
    parser.add_argument("--seed", type=int, metavar="N", help="makes the run repeatable")
    parser.add_argument("--json", action="store_true", help="print the records of tidy() as JSON")
    parser.add_argument("--plot", metavar="FILE", help="save the plot, as .png, .pdf or .svg")
    parser.add_argument(
        "--html", metavar="FILE", nargs="?", const=True,
        help="save a script's output and plots as one page, by default beside the script",
    )  # fmt: skip
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    return parser


def command() -> int:
    """As a process of its own. Loading makes many objects and no garbage: do not look for any."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    warnings.showwarning = lambda message, *_, **__: print(
        f"permformula: {printable(str(message))}", file=sys.stderr
    )
    try:
        if _is_a_script(args.formula):
            return _run_document(args)
        if args.html:
            raise FormulaError("--html makes a page of a script: a .R, .Rmd or .qmd file.")
        result = _run(args)
        if args.plot:
            _save_plot(result, args.plot)
        if hasattr(sys.stdout, "reconfigure"):  # a label may not exist in the console's encoding
            sys.stdout.reconfigure(errors="replace")
        print(_as_json(result) if args.json else _as_text(result), flush=True)
    except FormulaError as error:
        print(f"permformula: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        sys.stdout = None  # whoever was reading has gone; do not flush to them again at exit
    return 0


def _is_a_script(text: str) -> bool:
    """A formula may end in a column such as `group.r`."""
    is_named_so = text.lower().endswith((".r", ".rmd", ".qmd"))
    return is_named_so and (os.path.exists(text) or "~" not in text)


def _run_document(args: argparse.Namespace) -> int:
    from permformula.session.documents import Page, run_document

    if args.json or args.plot:
        raise FormulaError("--json and --plot are for one formula.", "For a script, use --html.")
    path = Path(args.formula)
    page = Page() if args.html else None
    try:
        run_document(path, permformula.Session(rng=args.seed, data=args.data), page)
    finally:
        if page and page.parts:  # up to any error, which it shows
            target = path.with_suffix(".html") if args.html is True else Path(args.html)
            try:
                target.write_text(page.html(path.stem), encoding="utf-8")
            except OSError as error:
                raise FormulaError(f"The page cannot be saved as {target}: {error}") from None
    return 0


def _run(args: argparse.Namespace) -> Any:
    if args.data == "-":
        return _run_on_text(args, sys.stdin.buffer.read())
    try:
        return permformula.run(args.formula, args.data, rng=args.seed)
    except FormulaError as error:
        if not error.fix.startswith("No data"):
            raise
        if args.data or not (piped := _piped()):
            fix = "Give a file or a bundled table's name after the formula."
            raise FormulaError(error.cause, fix, error.span) from None
    return _run_on_text(args, piped)


def _run_on_text(args: argparse.Namespace, content: bytes) -> Any:
    from permformula.data.files import read_text

    return permformula.run(args.formula, read_text(content, "standard input"), rng=args.seed)


def _piped() -> bytes:
    """Only for a formula that needs a table: an open, silent pipe must not block any other."""
    return b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()


def _save_plot(result: Any, path: str) -> None:
    if not isinstance(result, permformula.Result | permformula.Power):
        raise FormulaError("There is nothing to plot: this line makes no resamples.")
    import matplotlib
    import numpy as np

    matplotlib.use("agg")
    try:
        np.ravel(result.plot())[0].figure.savefig(path, dpi=200)
    except (OSError, ValueError) as error:
        raise FormulaError(f"The plot cannot be saved as {path}: {error}") from None


def _as_text(result: Any) -> str:
    return printable_lines(result.to_string() if hasattr(result, "to_string") else str(result))


def _as_json(result: Any) -> str:
    import pandas as pd

    if isinstance(result, permformula.Result | permformula.Power):
        table = result.tidy()
    elif isinstance(result, pd.DataFrame):
        has_row_names = not isinstance(result.index, pd.RangeIndex)
        table = result.reset_index(allow_duplicates=True) if has_row_names else result
    elif isinstance(result, pd.Series):
        table = pd.DataFrame({"term": result.index, "value": result.array})
    else:
        table = pd.DataFrame({"value": [result]})
    records = [
        {str(name): _plain(value) for name, value in row.items()}
        for row in table.to_dict("records")
    ]
    return json.dumps(records, indent=2, default=str)


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return f"{value:e}" if isinstance(value, Decimal) else value
