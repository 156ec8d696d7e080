"""The table of statistics on columns. A new one is a builder with `@statistic` above it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal

from permformula.arrays import Array
from permformula.records import cached_property, record
from permformula.schemes.blocks import Blocks
from permformula.schemes.sample import Sample
from permformula.statistics.centring import Centred, centred, centred_with_gaps
from permformula.statistics.quantity import Quantity

Reads = Literal["numbers", "successes", "labels", "ratings", "ranks", "pairs", "presence"]


@record
class Inputs:
    sample: Sample
    group_names: tuple[str, ...]
    y: Array  # columns by rows; for labels, their codes
    noise: float = 0.0  # rounding error that y inherited
    levels: tuple[str, ...] = ()
    x: Array | None = None  # the second column of a pair
    x_levels: tuple[str, ...] = ()
    weights: Array | None = None  # sampling weights, which travel with their rows

    @cached_property
    def blocks(self) -> Blocks | None:
        codes = self.sample.blocks
        return None if codes is None else Blocks(self.sample, codes)

    @cached_property
    def centred(self) -> Centred:
        sample = self.sample
        if sample.present is not None:
            return centred_with_gaps(self.y, self.noise, sample.present)
        return centred(self.y, self.noise, None if sample.mixes else (sample.labels, sample.groups))


@record
class Second:
    """Another column among a statistic's arguments, which its builder gets as `x`."""

    reads: Reads
    usage: str
    comes_first: bool = False  # and any number of responses may follow it
    can_group: bool = False  # with no other groups, a shuffle gets its values as groups, and no `x`


@record
class Statistic:
    build: Callable[..., Quantity]
    words: str  # names it in a sentence; {y} is the column
    reads: Reads
    options: dict[str, Any] = field(default_factory=dict)  # with defaults, which give the types
    unnamed: str = ""  # an option that may follow the column without its name
    sorts: bool = False  # it runs faster on rows in the order of their values
    weighs: bool = False  # it takes weights=
    second: Second | None = None
    aligned: Callable[[Inputs], Array] | None = None  # what is shuffled in place of `y`
    takes_fractions: bool = False  # a row may count any number of times, not just a whole one


STATISTICS: dict[str, Statistic] = {}


def statistic(name: str, words: str, reads: Reads = "numbers", **details: Any) -> Any:
    def register(build: Callable[..., Quantity]) -> Callable[..., Quantity]:
        STATISTICS[name] = Statistic(build, words, reads, **details)
        return build

    return register
