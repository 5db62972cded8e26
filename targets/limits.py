"""Bounds far above real use, past which a file is refused. Assign to one to raise it."""

NESTING = 200  # levels of JSON, YAML or folders
EXPANSION = 500  # times its size that a compressed file, or YAML through its aliases, may grow...
FREE_BYTES = 256 << 20  # ...once it is past this many bytes
FREE_NODES = 1_000_000  # ...or YAML values
RECORD_BYTES = 128 << 20  # one line or field of delimited text
