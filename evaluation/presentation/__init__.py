"""Charts and documents as data."""
