"""Intervals for scores on held-out data, whose consecutive snapshots are not independent."""
