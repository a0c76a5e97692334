"""Models run by transformers, each in a process of its own."""
