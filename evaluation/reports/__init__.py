"""One run's report, its formats and its exports."""
