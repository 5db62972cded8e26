"""What the commands about past runs print. Each module makes plain data, for `--json`, and text from that."""
