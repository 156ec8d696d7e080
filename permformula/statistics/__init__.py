"""What is measured. Sees arrays only. Importing a module here adds its rows to the table."""

from permformula.statistics import (
    agreement,
    association,
    comparisons,
    concordance,
    effects,
    order,
    shares,
    spreads,
    summaries,
    survival,
)
from permformula.statistics.table import STATISTICS

__all__ = [
    "STATISTICS", "agreement", "association", "comparisons", "concordance", "effects", "order",
    "shares", "spreads", "summaries", "survival",
]  # fmt: skip
