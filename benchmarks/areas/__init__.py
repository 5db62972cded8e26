"""One module for each area that is timed."""
