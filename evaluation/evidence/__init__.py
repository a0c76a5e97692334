"""Bundles, and checking one without a server."""
