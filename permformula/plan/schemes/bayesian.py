"""`resample(method="bayesian")`: every row stays, and gets a random weight."""

from __future__ import annotations

from permformula.data.column import numbers
from permformula.data.frame import Frame
from permformula.data.variables import Variable
from permformula.inference.options import IntervalOptions
from permformula.language.syntax import Expr
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.bootstrap import Bootstrap
from permformula.plan.schemes.words import Words
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.schemes.samplers import Dirichlet, Sampler
from permformula.schemes.units import Units

WEIGHT = ".weight"  # the column that a resample adds to the table
_WHOLE_ROWS = 'Remove method="bayesian", to draw whole rows.'


@record
class Bayesian(Bootstrap):
    """Rubin's (1981) bootstrap, with flat Dirichlet weights."""

    title, test_name = "Bayesian bootstrap interval", "Bayesian bootstrap"
    draws_are = ""

    def check(self) -> None:
        if self.block:
            raise self.step.args["block"].error(
                "The Bayesian bootstrap weighs each row on its own.", _WHOLE_ROWS
            )
        for own in self.statistic.summaries:
            if not own.takes_fractions:
                raise own.call.error(f"{own.call.text} cannot weigh its rows.", _WHOLE_ROWS)

    def check_method(self, wanted: IntervalOptions, place: Expr) -> None:
        if wanted.method in ("bca", "studentized"):
            raise place.error("This method needs whole rows to be drawn.", _WHOLE_ROWS)

    def needs_cases(self) -> bool:
        return True

    def redone(self, frame: Frame) -> list[Variable]:
        if found := self.reading_other_rows(frame.scope):
            raise found[0].expr.error(
                "This reads other rows too, so it cannot be worked out again under weights.",
                f"{_WHOLE_ROWS} Or hold it as it is: fixed({found[0].expr.text}).",
            )
        return []

    def sampler(self, units: Units, stream: int, in_order: bool) -> Sampler:
        self.refuse_lone_units(units)
        return Dirichlet(units, stream)

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        (weights,) = draws[0].taken()
        weights = weights if arrangement.clusters is None else weights[arrangement.clusters]
        return arrangement.data.changed({WEIGHT: numbers(arrangement.in_table_order(weights))})

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        if self.within and not self.cluster and arrangement.clusters is not None:
            return (
                f"each {self.within.label} gets one random weight, as some are too small to split"
            )
        return f"rows get random weights that average 1{self.restrictions}"
