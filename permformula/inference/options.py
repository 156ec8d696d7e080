"""What is asked of a distribution."""

from dataclasses import dataclass

ADJUSTMENTS = ("maxT", "minP", "holm", "bonferroni", "fdr")
INTERVALS = ("percentile", "basic", "se", "bca", "studentized")


@dataclass(frozen=True)
class TestOptions:
    alternative: str = "two-sided"
    null: float | None = None
    alpha: float = 0.05
    two_sided: str = "abs"
    plus_one: bool = True
    adjustment: str = "maxT"
    adjusts_verdict: bool = False


@dataclass(frozen=True)
class IntervalOptions:
    level: float = 0.95
    method: str = "percentile"
