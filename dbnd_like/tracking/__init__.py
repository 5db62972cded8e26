"""What a running task logs."""
