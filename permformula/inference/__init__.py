"""Distributions to p-values, intervals and adjustments. Sees arrays only."""
