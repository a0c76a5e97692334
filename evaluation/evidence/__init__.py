"""Bundles, their signatures, and checking one without a server."""
