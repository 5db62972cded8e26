"""Typed tables: an attrs class or a dataclass says which columns a table has, and their types."""
