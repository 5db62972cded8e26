"""SQL on DuckDB, TileDB arrays, and the hooks of named connections."""
