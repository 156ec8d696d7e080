"""A statistic that is ready to run, with what inference needs to know about it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from permformula.arrays import Array
from permformula.confidence.bootstrap import Widened
from permformula.confidence.method import Estimate, Method, Refused
from permformula.engine.graph import Node
from permformula.records import record

Classical = Callable[[], tuple[str, Array]]  # a test's name, and p-values for greater and less
_OF_A_SIZE = Refused(
    "Chance alone makes this statistic larger, and each resample adds more, so the resamples give "
    "no interval for it.",
    "To test it, use shuffle(). For intervals, ask for the effects themselves, as in "
    "pairwise(mean(y)) ~ g.",
)


class UnfitError(Exception):
    """The cause and the fix, where a statistic does not suit its data. The plan adds the place."""


class TooFewError(UnfitError):
    """These rows lack something that it needs. Among several analyses, that spoils only one."""


@record
class Quantity:
    node: Node  # resamples by items by columns
    per: Literal["group", "item", "whole"] = "whole"  # a value per group still has to be compared
    items: tuple[str, ...] = ("",)
    neutral: Array | float | None = None  # its value where there is no effect
    is_ratio: bool = False  # distances from `neutral` are on the log scale
    is_size: bool = False  # only large values speak against the null
    is_linear: bool = False  # in the resampled sums, so its null mean is known exactly
    is_location: bool = False  # adding a constant to the data (of the second group) adds it here
    spread: Array | float | None = None  # proportional to each column's null standard deviation
    relative: tuple[Node, Array] | None = None  # the two parts of `node`; a gap cancels the second
    error: Callable[[], Node] | None = None  # its standard error in each resample
    classical: Classical | None = None
    value: Array | None = None  # the observed value, where the unshuffled draw does not give it
    pivot: Callable[[], Node] | None = None  # bootstrapped about the estimate, as a null
    effect: Quantity | None = None  # what a t is the t of
    tested_effect: Array | float = 0.0  # the value of that at which the t is 0
    stands_alone: bool = False  # its resamples are a rescaled t, so no arithmetic holds for it
    # Its default interval under resample() and jackknife(), from `confidence/`. With none it is
    # `Widened`, or refused if it `is_size`. Arithmetic carries it along: see `carried.py`.
    interval: Callable[[], Method] | None = None
    separate: bool = False  # each item is of one group alone, as any value per group is

    def __post_init__(self) -> None:
        if self.per == "group":
            vars(self)["separate"] = True

    def estimate(self) -> Estimate:
        """The statistic with its default interval."""
        if self.interval:
            return Estimate(self.node, self.interval(), self.separate)
        return Estimate(self.node, _OF_A_SIZE if self.is_size else Widened(), self.separate)
