"""An analysis in words: the parts that every display is made from."""

from __future__ import annotations

from permformula.language.syntax import Expr
from permformula.plan.analysis import Analysis
from permformula.records import record


@record
class Story:
    measured: str  # "mean of weight, trt minus ctrl"
    redrawn: str  # what happens in one resample
    null: str
    finding: str  # what a small p-value is evidence of
    groups: tuple[tuple[str, int], ...]
    notes: tuple[str, ...]
    picture: tuple[Expr | None, Expr | None]  # the columns to draw the data by: across, and up


def tested_side(analysis: Analysis) -> str:
    test = analysis.question.test
    return test.alternative if test and test.alternative != "two-sided" else ""
