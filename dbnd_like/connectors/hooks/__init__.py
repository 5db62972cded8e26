"""Hooks: the ways to the databases and file stores that connections.yml names."""
