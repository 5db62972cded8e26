"""Bounds on what a file may ask of memory. Assign to one to change it."""

# Far above real use. Past one, a file is refused.
NESTING = 200  # levels of JSON, YAML or folders
EXPANSION = 500  # times its size that a compressed file, or YAML through its aliases, may grow...
FREE_BYTES = 256 << 20  # ...once it is past this many bytes
FREE_NODES = 1_000_000  # ...or YAML values
RECORD_BYTES = 128 << 20  # one line or field of delimited text

BLOCK_BYTES = 4 << 20  # of delimited text that a thread parses at a time; the size of chunks follows it
QUERY_BYTES = 512 << 20  # of delimited text that a SQL query holds in memory; more goes where it can spill to disk
