"""The vendors' batch APIs, behind one interface."""
