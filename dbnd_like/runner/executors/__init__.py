"""Where work is done: `placement` chooses a pool, and the pool a worker, which is a thread or a process."""
