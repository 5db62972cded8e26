"""The SQLite catalogue and the content-addressed files beside it."""
