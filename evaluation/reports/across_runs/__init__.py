"""Comparisons, drift, trends and leaderboards."""
