"""Observations in, estimates out: usability, pairing, slicing and following, once for every design."""
