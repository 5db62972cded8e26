"""Digests of values, files and code."""
