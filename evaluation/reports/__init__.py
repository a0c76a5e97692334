"""Intervals, comparisons and output formats."""
