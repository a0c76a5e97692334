"""Making a fresh set of paired images by the benchmark's method."""
