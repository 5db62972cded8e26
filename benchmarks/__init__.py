"""Races against peers and plain library calls. See docs/performance.md."""
