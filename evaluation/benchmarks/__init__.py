"""What to ask, and how to read an answer: pure functions and data files."""
