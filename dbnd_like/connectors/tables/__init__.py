"""Tables at `db://` addresses: reading them, and writing them so that a repeat replaces its own rows."""
