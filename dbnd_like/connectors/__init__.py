"""SQL, named connections, and functions found by name."""
