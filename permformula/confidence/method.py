"""What every default interval has in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.records import record

if TYPE_CHECKING:
    from permformula.confidence.resampling import Resampling


@record
class Limits:
    """The intervals of every level at once, so that a test can be read off them too.

    `at(z)` gives the lower and the upper limits that each miss as often as a normal value passes
    `z`, which is 0 or more: 1.96 for 95%. All three are levels by items by columns, or broadcast to
    that. A limit is infinite where the data cannot bound it, and NaN where too many resamples are
    undefined.
    """

    name: str  # the method, in words
    at: Callable[[Array], tuple[Array, Array]]
    grain: Array | float = 0.0  # of an estimate that moves in steps: one, in standard errors
    is_signed: bool = False  # z may be below 0 too, for a one-sided p-value over a half


class Method:
    is_linear = False  # it suits sums and differences of such statistics too

    @property
    def leaves_out(self) -> bool:
        """Whether it asks the jackknife."""
        return False

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        """The nodes whose resamples `limits` reads, so that one pass can work them all out."""
        return []

    def limits(self, estimate: Estimate, run: Resampling) -> Limits:
        raise NotImplementedError

    def score(self) -> Method | None:
        """A version with no steps and no slack, if it needs no resamples. Two of these combine."""
        return None


@record
class Estimate:
    node: Node  # resamples by items by columns
    method: Method
    separate: bool = False  # it has an item for each group, which depends on no other group

    def needs(self, run: Resampling) -> list[Node]:
        return self.method.needs(self, run)

    def limits(self, run: Resampling) -> Limits:
        return self.method.limits(self, run)


class NoIntervalError(Exception):
    """The cause and the fix, where no interval keeps its promise. The plan adds the place."""


@record
class Refused(Method):
    cause: str
    fix: str

    def needs(self, estimate: Estimate, run: Resampling) -> list[Node]:
        raise NoIntervalError(self.cause, self.fix)
