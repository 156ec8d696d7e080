"""What is measured. Sees arrays only. Importing a module here adds its rows to the table."""

from permformula.statistics import association, comparisons, order, shares, summaries
from permformula.statistics.table import STATISTICS

__all__ = ["STATISTICS", "association", "comparisons", "order", "shares", "summaries"]
