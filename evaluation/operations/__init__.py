"""Keys, backups, usage and diagnosis."""
