"""Audits: several runs that are planned, paid for and reported together."""
