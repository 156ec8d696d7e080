"""What is asked of a distribution."""

from permformula.records import record

ADJUSTMENTS = ("maxT", "minP", "holm", "bonferroni", "fdr")
INTERVALS = ("auto", "percentile", "basic", "se", "bca", "studentized")


@record
class TestOptions:
    alternative: str = "two-sided"
    null: float | None = None
    alpha: float = 0.05
    two_sided: str = "abs"
    plus_one: bool = True
    adjustment: str = "maxT"
    adjusts_verdict: bool = False


@record
class IntervalOptions:
    level: float = 0.95
    method: str = "percentile"
