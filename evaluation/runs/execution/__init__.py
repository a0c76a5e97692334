"""Making a stored run's calls."""
