"""Evaluates a statistic on seeded blocks of resamples. Sees arrays only."""
