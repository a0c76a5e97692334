"""The report on a matched benchmark."""
