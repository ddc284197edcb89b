"""Slow, readable float64 versions of the statistics, which the fast ones must equal."""
