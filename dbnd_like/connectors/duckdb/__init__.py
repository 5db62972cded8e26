"""SQL on DuckDB as a task, whose result is reused until a file that the query read changes."""
