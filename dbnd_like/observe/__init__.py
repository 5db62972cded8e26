"""What a running task touches."""
