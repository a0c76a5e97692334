"""The work: benchmarks, datasets, runs and reports."""
