"""Datasets that are plain rows, with or without images, for benchmarks that are files."""
