"""Making a run's calls through a vendor's batch API."""
