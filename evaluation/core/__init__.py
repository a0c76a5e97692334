"""What every other part shares: requests, runs, manifests, configuration and errors."""
