"""Statistics of linear and generalised linear models."""
