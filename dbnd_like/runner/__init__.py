"""The ready set, the run loop, and what executes a task."""
