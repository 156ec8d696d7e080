"""What is asked of a distribution."""

from typing import Any

from permformula import limits
from permformula.records import record

BY_FORMULA, ALONG_SIGNALS = ("holm", "bonferroni", "fdr"), ("cluster", "tfce")
ADJUSTMENTS = ("maxT", "minP", *BY_FORMULA, *ALONG_SIGNALS)
INTERVALS = ("auto", "percentile", "basic", "se", "bca", "studentized")


@record
class Stopping:
    """When a row has had enough resamples. The defaults suit a search among many rows."""

    most: int = limits.RESAMPLES
    enough: int = 100  # extreme resamples, which give a p-value within a tenth or so
    risk: float = 0.01  # that a confidence limit on a p-value is wrong
    overall: bool = False  # the risk is that of any limit, at any look


@record
class TestOptions:
    alternative: str = "two-sided"
    null: float | None = None
    alpha: float = 0.05
    two_sided: str = "abs"
    plus_one: bool = True
    method: str = "shift"  # after resample(); or "auto", to read it off the default interval
    adjustment: str = "maxT"
    adjusts_verdict: bool = False
    threshold: float | None = None  # of a cluster
    adjacency: Any = None  # of a signal's columns, as a sparse matrix; None if they form a line
    stopping: Stopping | None = None  # where more resamples are drawn as they are needed


@record
class IntervalOptions:
    level: float = 0.95
    method: str = "percentile"
