"""Decisions that a tool really made about people: an unmatched benchmark whose measures are columns."""
