"""Planning a statistic on columns."""
