"""Keys, backups, upkeep and diagnosis."""
