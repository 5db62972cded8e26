"""Delimited text: bytes are cut into blocks of text columns, and a column gets one type from all of its values."""
