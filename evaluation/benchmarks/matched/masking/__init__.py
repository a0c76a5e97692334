"""Hiding from a judge whom a reply is about."""
