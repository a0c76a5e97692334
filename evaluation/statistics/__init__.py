"""Intervals, multiple testing and betting, as pure functions."""
