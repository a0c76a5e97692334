"""Finding and checking images and their metadata."""
